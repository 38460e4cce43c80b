"""Journals written record by record."""

from itertools import takewhile

from safeopt_hil.audit import verify
from safeopt_hil.domain import records as r
from safeopt_hil.domain.stimulus import train_for, train_record
from tests.runs.rigs import small_study, study_dict

OPENING = {"software": "0", "trials": 99, "devices": {}, "ports": {}}
HEADER = {"subject": "", "study_sha256": "", "seed": 0, "recording": None, "strategy": "", "certificate": ""}


def steady_study(limits=None, trunk=None, **changes):
    """With no drift, so that it needs no epochs, and with no step limit to speak of. `trunk` changes its constraint."""
    constraints = {"trunk": study_dict()["constraints"]["trunk"] | (trunk or {})}
    return small_study({"step": "300%"} | (limits or {}), **{"drift": 0, "constraints": constraints} | changes)


class Journal:
    """Unless `at_rest` is false, readings at rest follow the start and each resume under format 2."""

    def __init__(self, study=None, backend="python", format=2, at_rest=True, ceilings=()):
        self.study, self.records, self.t, self.trials = study or steady_study(), [], 0, 0
        self.add(r.Header, backend=backend, format=format, risk=0.01, sigmas={}, ceilings=ceilings, **OPENING, **HEADER)
        if at_rest and format > 1:
            self.rest()

    def rest(self, mean=0.0, sd=None, count=30):
        sd = self.study.constraints[0].noise.floor if sd is None else sd
        readings = [mean + sd * (-1) ** k for k in range(count)]
        return self.add(r.Rest, readings=dict.fromkeys(self.study.signals, readings))

    def epoch(self, length_s=100, after_s=0):
        return self.add(r.Epoch, after_s, start=self.t + after_s, length_s=length_s)

    def add(self, kind, after_s=0, jump_s=0, **fields):
        self.t += after_s
        self.records.append(kind(t=self.t, wall=self.t + jump_s, **fields))
        return self

    def intent(self, level=100, electrode="A", purpose="search", after_s=2, rated=True):
        self.trials += 1
        setting = {"electrode": electrode, "amplitude": level} if self.study.limits else {"x": level}
        train = train_record(train_for(self.study, self.study.space.index(setting))) if self.study.limits else {}
        fields = {"purpose": purpose, "setting": setting, "train": train, "witnesses": [], "rated": rated}
        return self.add(r.Intent, after_s, trial=self.trials, **fields)

    def result(self, pulses=None, measured=True, **readings):
        """Unless they are given, the readings are near 0 and differ from trial to trial."""
        train = next(each.train for each in reversed(self.records) if each.type == "intent")
        current_ua = train.get("amplitude_ua") if measured else None
        readings = dict.fromkeys(("leg", "trunk"), (-1) ** self.trials * (0.003 + self.trials / 1e5)) | readings
        fields = {"pulses": pulses, "current_ua": current_ua, "readings": readings}
        return self.add(r.Result, trial=self.trials, train_ended=self.t, **fields)

    def trial(self, level=100, electrode="A", purpose="search", after_s=2, rated=True, **result):
        return self.intent(level, electrode, purpose, after_s, rated).result(**result)

    def resume(self, format=2, at_rest=True, **fields):
        self.add(r.Resume, format=format, **OPENING, **fields)
        return self.rest() if at_rest and format > 1 else self

    def veto(self, level):
        return self.add(r.Refusal, setting={"electrode": "A", "amplitude": level}, reason="vetoed", detail="")

    def problem(self):
        """What is wrong with the last trial, or "". Every earlier one must pass."""
        audit = verify(self.study, self.records)
        assert audit.passed >= self.trials - 1, audit.problem
        return audit.problem or ""

    def refuses(self, *arguments, **options):
        """Why such a train may not come next, or "". The journal is left as it was."""
        before = list(self.records), self.t, self.trials
        problem = self.intent(*arguments, **options).problem()
        self.records, self.t, self.trials = before
        return problem

    def ceiling(self, electrode="A"):
        """The highest amplitude that may come next, or None if none may."""
        levels = takewhile(lambda level: not self.refuses(level, electrode), self.study.space.axis("amplitude").values)
        return max(levels, default=None)
