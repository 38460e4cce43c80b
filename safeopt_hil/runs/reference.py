"""Which setting a reference check delivers."""

from safeopt_hil.errors import StudyError
from safeopt_hil.study.resolved import Study


def reference_index(study: Study, placed: str | None) -> int:
    """An electrode that is moved by hand is checked where it is: moving it away would prove nothing about it."""
    assert study.reference is not None
    if not placed:
        return study.reference.index
    return study.space.index({**study.space.setting(study.reference.index), "electrode": placed})


def check_reference(study: Study) -> None:
    """Refuse a reference that could not be delivered at every position of an electrode that is moved by hand."""
    if study.reference is None or study.block_trials is None or "electrode" not in study.space.names:
        return
    for name in study.space.axis("electrode").values:
        if (index := reference_index(study, str(name))) not in study.seeds:
            raise StudyError(
                "With a manual router the reference is delivered wherever the electrode is, and "
                f"{study.space.describe(index)} is not a seed. Make it one, or use a contact check instead."
            )
