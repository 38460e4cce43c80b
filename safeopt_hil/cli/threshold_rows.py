"""The thresholds in what `run` says after the last pulse."""

from safeopt_hil.api import Outcome
from safeopt_hil.domain.formatting import current
from safeopt_hil.engine.thresholds import Threshold, thresholds_of
from safeopt_hil.runs.thresholds import THRESHOLDS

MOST_LINES = 36


def threshold_rows(outcome: Outcome) -> list[tuple[str, str]]:
    """Those that the objective asks for, each on a line; of any others, only where to find them."""
    study, thresholds = outcome.state.study, thresholds_of(outcome.state)
    sought = [each for each in thresholds if each.signal in study.objective.thresholds]
    if outcome.summary["verdict"] == "in_doubt" or not (sought or any(each.amplitude for each in thresholds)):
        return []
    names = [
        " ".join([each.electrode, *(study.space.axis(k).label(v) for k, v in each.others.items()), each.signal]).strip()
        for each in sought[:MOST_LINES]
    ]
    width = max(map(len, names), default=0)
    lines = [f"{name:<{width}}  {_words(each)}" for name, each in zip(names, sought, strict=False)]
    lines.append(f"{'all are ' * bool(lines)}in {outcome.folder / THRESHOLDS}")
    return [("Thresholds", lines[0]), *(("", line) for line in lines[1:])]


def _words(threshold: Threshold) -> str:
    tried = threshold.readings.amplitudes
    if threshold.amplitude and threshold.lower and threshold.upper:
        amplitude, lower, upper = (
            current(float(f"{each:.4g}")) for each in (threshold.amplitude, threshold.lower, threshold.upper)
        )
        return f"{amplitude} ({lower} to {upper})"
    if threshold.status == "not_tried":
        return "not tried"
    return f"below {current(tried[0])}" if threshold.status == "below_range" else f"not reached by {current(tried[-1])}"
