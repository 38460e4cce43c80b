"""`python -m safeopt_hil` is the `safeopt-hil` command."""

from safeopt_hil.cli import main

if __name__ == "__main__":
    main(prog_name="safeopt-hil")
