"""Whether a reading can ever come under the name that a study gives a signal."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from safeopt_devices.line.codec import check_signal
from safeopt_devices.line.config import LineSensorConfig
from safeopt_hil.domain.study import Study
from safeopt_hil.study.problems import Keys, Problem, at

_FORMULA = re.compile(
    r"""
    [\w)] \s* [+*/^×÷−]+ \s* [-\w(.]                                 # ta/sol, ta + sol, 2*ta
    | [\w)] \s+ - \s* [\w(] | \) - | - \( | ^ -                      # ta - sol, -ta; but not left-trunk
    | \b (abs|exp|ln|log|log2|log10|max|mean|min|sqrt|sum) \(        # max(ta, sol)
    """,
    re.VERBOSE,
)
_any_names = ContextVar("any_names", default=False)


@contextmanager
def any_signal_names() -> Iterator[None]:
    """For loading the study of a past run, whose record must open whatever its signals were called."""
    token = _any_names.set(True)
    try:
        yield
    finally:
        _any_names.reset(token)


def is_past_run() -> bool:
    return _any_names.get()


def check_signal_names(study: Study) -> None:
    """Refuse a name under which no reading will ever come: a formula, or one that the sensors cannot send."""
    places: dict[str, Keys] = dict.fromkeys(study.objective.signals, ("objective",))
    places |= {each.signal: ("constraints", each.signal) for each in study.constraints}
    checks = {"contact": study.contact, "reference": study.reference}
    places |= {check.signal: (key, "signal") for key, check in checks.items() if check}
    declared = {name for sensor in study.sensors for name in sensor.signal_names() or ()}
    undeclared = [sensor for sensor in study.sensors if sensor.signal_names() is None]
    only_lines = bool(undeclared) and all(isinstance(sensor, LineSensorConfig) for sensor in undeclared)
    for name, keys in places.items():
        is_difference = "-" in name and all(part in places or part in declared for part in name.split("-"))
        if is_difference or _FORMULA.search(name):
            raise Problem(
                keys,
                f"{name!r} looks like a formula, and a signal is only the name under which a sensor gives a reading. "
                "For a sum or a difference in the objective, use weights: {ta: 1, sol: -1}. Have the sensor work out "
                "anything else, and give it a plain name such as ta_share",
            )
        if only_lines and name not in declared:
            with at(*keys):
                check_signal(name)
