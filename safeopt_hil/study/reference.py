"""Which setting a reference check delivers."""

from safeopt_hil.domain.errors import StudyError
from safeopt_hil.domain.study import Study


def reference_index(study: Study, electrode: str | None) -> int:
    """The study's reference, at this electrode if one is given: a check of one lead says nothing of another."""
    assert study.reference is not None
    if not electrode:
        return study.reference.index
    return study.space.index({**study.space.setting(study.reference.index), "electrode": electrode})


def check_reference(study: Study) -> None:
    """Refuse a reference that may be needed at every electrode, and could not be delivered at one of them."""
    if study.reference is None or "electrode" not in study.space.names:
        return
    measured = study.stimulator is None or study.stimulator.capabilities().measures_current
    if study.block_trials is None and (measured or study.contact is not None):
        return
    for name in study.space.electrodes:
        if (index := reference_index(study, name)) not in study.seeds:
            raise StudyError(
                "The reference is delivered at whichever electrode has to be checked, and "
                f"{study.space.describe(index)} is not a seed. Make it one, or use a contact check instead."
            )
