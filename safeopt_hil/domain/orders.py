"""The records of what the operator has ordered, in words."""

from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Space

MOST_NAMED = 4
OWN_VETO = "The operator vetoed it."
"""The detail of a veto itself, as against that of a proposal which an earlier veto refuses."""


def is_order(record: r.Record) -> bool:
    if isinstance(record, r.Refusal):
        return record.detail == OWN_VETO
    if isinstance(record, r.Lapse):
        return record.reason == "moved"
    return isinstance(record, r.Ceiling | r.Range | r.Unveto | r.Comment)


def describe(record: r.Record, space: Space) -> str | None:
    """One sentence; None if the record is no order."""
    match record:
        case r.Ceiling(amplitude=None):
            return f"Lifted the ceiling of {_electrodes(record, space)}."
        case r.Ceiling(amplitude=float(amplitude)):
            return f"Lowered the ceiling of {_electrodes(record, space)} to {space.axis('amplitude').label(amplitude)}."
        case r.Range():
            return f"Approved up to {space.axis('amplitude').label(record.up_to)}."
        case r.Refusal(setting=dict(setting)) if record.detail == OWN_VETO:
            return f"Vetoed {space.describe(space.index(setting))}."
        case r.Unveto():
            return f"Undid the veto of {space.describe(space.index(record.setting))}."
        case r.Comment():
            return f"Noted: {record.text}"
        case r.Lapse(reason="moved"):
            return "The subject moved."
    return None


def _electrodes(ceiling: r.Ceiling, space: Space) -> str:
    named = ceiling.electrodes
    if len(named) == len(space.electrodes):
        return "every electrode"
    more = f" and {len(named) - MOST_NAMED} more" if len(named) > MOST_NAMED else ""
    return ", ".join(named[:MOST_NAMED]) + more
