"""Judges a whole journal, each part by the rules of its format: "Verifying a run" in docs/journal.md."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from safeopt_hil.audit.format_1 import Format1Replay
from safeopt_hil.audit.replay import Replay
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.study import Study

MAX_REPLAYS = 8  # see Format1Replay.alternatives


@dataclass(frozen=True)
class Audit:
    """`passed` counts the trains found sound. `trial` is the first that is not, and `problem` says why."""

    passed: int
    trial: int | None = None
    problem: str | None = None

    @property
    def ok(self) -> bool:
        return self.problem is None


def verify(study: Study, records: Sequence[r.Record]) -> Audit:
    """The first record is the header. The witnesses and notes are not read."""
    header = records[0]
    assert isinstance(header, r.Header)
    for index in study.carried:
        if not _is_carried_over(study, header, index):
            seed = study.space.describe(index)
            return Audit(0, 1, f"Trial 1 cannot be accounted for. No ceiling in the header makes {seed} a seed.")
    replays: Sequence[Replay] = [Format1Replay(study, header) if header.format == 1 else Replay(study, header)]
    for at, record in enumerate(records[1:], 1):
        if isinstance(record, r.Resume) and isinstance(replays[0], Format1Replay):
            old = [each for each in replays if isinstance(each, Format1Replay)]
            if record.format == 1:
                replays = [each for replay in old for each in replay.alternatives()][:MAX_REPLAYS]
            else:
                replays = [old[0].successor(study, header, records[1:at])]
        passed = replays[0].trials
        problems = [replay.take(record) for replay in replays]
        if all(problems):
            return Audit(passed, passed + 1, f"Trial {passed + 1} {problems[0]}")
        replays = [replay for replay, problem in zip(replays, problems, strict=True) if problem is None]
    return Audit(replays[0].trials)


def _is_carried_over(study: Study, header: r.Header, index: int) -> bool:
    """Whether a setting differs from one of the ceilings only in having at most `carry_over` of its amplitude."""
    amplitude = study.space.setting(index)["amplitude"]
    for ceiling in header.ceilings:
        with suppress(SettingError):
            if study.space.index(ceiling | {"amplitude": amplitude}) == index and (
                float(amplitude) <= (study.carry_over or 0) * float(ceiling["amplitude"])
            ):
                return True
    return False
