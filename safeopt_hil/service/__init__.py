"""`serve`: the run for a lab's own rig, which asks over HTTP what to deliver. docs/serve.md has the protocol."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from safeopt_devices.host import Host
from safeopt_hil.api import Outcome, run_study
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.study import Study
from safeopt_hil.runs.folder import stored_study
from safeopt_hil.runs.paths import Place
from safeopt_hil.service.listener import listening
from safeopt_hil.service.outside_rig import OutsideRig
from safeopt_hil.study.loader import load_study

TOLD_AT_THE_END = ("ended", "reason", "trials", "verdict", "verdict_reason", "best")


@contextmanager
def serving(
    study: Study | Place | Mapping[str, Any] | None,
    announce: Callable[[str], None],
    *,
    result_within_s: float = 60.0,
    abort: Event | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """Entering this runs the study, with `run_study`'s options. Leaving it tells the rig how the run ended.

    `announce` is called with the address, once the study and the options have been accepted.
    """
    if not 0 < result_within_s < float("inf"):
        raise InputError("The time for a result must be above zero.")
    if study is None and options.get("resume") is None:
        raise InputError("Give a study to serve, or a folder to resume.")
    given = study if study is None or isinstance(study, Study) else load_study(study)
    host = Host(abort=abort or Event())
    rig = OutsideRig(given or stored_study(Path(options["resume"])), host, result_within_s, lambda: announce(address))
    with listening(rig.submit) as address:
        try:
            outcome = run_study(given, stimulator=rig, sensors=[rig], router=rig, host=host, **options)
            yield outcome
            rig.tell_end({name: outcome.summary[name] for name in TOLD_AT_THE_END})
        finally:
            rig.shut()
