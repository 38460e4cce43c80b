"""Two quick ways to the `safeopt-hil` command. Starting Python and drawing the report take longer than most runs."""

from click.testing import CliRunner

from safeopt_hil.cli import main

WITHOUT_REPORT = ("-c", "from safeopt_hil import api, cli; api._report = lambda *_: None; cli.main()")
"""In place of `-m safeopt_hil`, for a test that needs a process of its own and never opens the report."""


def command(*words, typed=None):
    """In the test's own process. What would have been a traceback is raised."""
    return CliRunner().invoke(main, [str(word) for word in words], input=typed, catch_exceptions=False)
