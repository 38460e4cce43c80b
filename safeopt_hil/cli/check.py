"""`safeopt-hil check`: validate and explain a study."""

from pathlib import Path

import click

from safeopt_hil.cli.options import PATH
from safeopt_hil.domain.errors import StudyError


@click.command("check")
@click.argument("path", metavar="[STUDY]", default="study.yaml", type=PATH)
def command(path: Path) -> None:
    """Validate STUDY (default: study.yaml) and explain what it may deliver. No port is opened.

    The exit status is 2 if the study is not valid, or if its safe set could never grow.
    """
    from safeopt_hil.analysis.explain import explain, warnings
    from safeopt_hil.search.feasibility import growth_problems
    from safeopt_hil.study.loader import load_study
    from safeopt_hil.study.reference import check_reference

    study = load_study(path)
    check_reference(study)
    click.echo("\n".join(explain(study)))
    if problems := growth_problems(study):
        raise StudyError("\n".join(problems))
    click.echo(f"\n{path} is valid{', but see the warning at the top' if warnings(study) else ''}.")
