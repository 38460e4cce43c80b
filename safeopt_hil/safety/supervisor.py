"""The one judge of whether a train may fire. It learns of the run from its records alone, and has no clock or port.

So a replay of the journal comes to the same state, and a crash just after a result cannot lose a halt.
docs/guarantee.md, "What withdraws a certificate", gives the effect of each event.
"""

import math
from collections.abc import Collection
from typing import Literal, NamedTuple

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import CLIPPED, Delivery
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import JournalError, SettingError
from safeopt_hil.domain.observation import Observation, usable
from safeopt_hil.domain.stimulus import Trial, train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.certificate import Certificate
from safeopt_hil.safety.gp_certificate import GpCertificate
from safeopt_hil.safety.limits import REST_MARGIN_S, Usage, require_pulse, require_totals
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.signal_quality import SignalQuality
from safeopt_hil.safety.snapshot import GpBounds, Snapshot
from safeopt_hil.safety.witness import Witness
from safeopt_hil.study.reference import reference_index

CLOCK_SLACK_S = 5.0
"""If the wall clock slips this far against the run's own between two records, it cannot time a gap."""


class Permit(NamedTuple):
    trial: Trial
    witnesses: tuple[Witness, ...]


class Finding(NamedTuple):
    """What a record showed: the new status of some trials and why; or, with no trials, what else was withdrawn."""

    status: Literal["valid", "invalid", "void", "withdrawn"]
    trials: tuple[int, ...]
    why: str


class Supervisor:
    """Refuses everything until it has been told of a header or a resume.

    Attributes:
        halt: Why the readings say that it is not safe to go on. It stands until a `cleared` record.
        fault: Why the sensors or the delivery cannot be trusted. It stands until a resume.
        placed: The electrode in place, if a person moves it.
        owed: The trial whose intent has no result yet.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.certificate = Certificate(study)
        self.quality = SignalQuality(study)
        self.usage = self._usage_before = Usage()
        self.halt: str | None = None
        self.fault: str | None = None
        self.placed: str | None = None
        self.owed: Trial | None = None
        self._running = self._clock_jumped = self._withdrew = False
        self._format = r.FORMAT
        self._delivered = 0
        self._valid: set[int] = set()
        self._vetoed: list[int] = []
        self._oldest_s = math.inf  # when the oldest trial that has an age started
        self._quiet_since_s = -math.inf
        self._last: r.Record | None = None
        self._snapshot: Snapshot | None = None

    @property
    def rested_s(self) -> float:
        """When the rest is over. One follows each start too, since another run may have fired a moment before."""
        return max(self._quiet_since_s, self.usage.ended_s) + (self.study.limits.rest_s if self.study.limits else 0.0)

    @property
    def lapses_s(self) -> float:
        """When the oldest reading that certifies becomes too old."""
        return self._oldest_s + self.study.valid_for_s

    @property
    def reference_index(self) -> int:
        """The setting that the next reference check delivers."""
        return reference_index(self.study, self.placed or self.quality.in_doubt)

    def next_start_s(self, now_s: float) -> float:
        return max(now_s, self.rested_s + REST_MARGIN_S)

    def check(self, proposal: object, purpose: r.Purpose, now_s: float) -> Trial:
        """The trial that a proposal would be, once the rest is over and its electrode is in place; or Refused."""
        trial = self._trial(proposal, purpose, self.next_start_s(now_s))
        self._require(trial)
        return trial

    def permit(self, proposal: object, purpose: r.Purpose, now_s: float) -> Permit:
        """Leave to fire at this moment; or Refused."""
        trial = self._trial(proposal, purpose, now_s)
        self._require(trial)
        if not now_s >= self.rested_s:
            raise Refused(Reason.RESTING, "The rest is not over.")
        if self.study.block_trials is not None and self.study.space.electrode_of(trial.index) != self.placed:
            raise Refused(Reason.NOT_PLACED, "The electrode has not been moved there.")
        if (witnesses := self.certificate.witnesses(trial.index)) is None:
            raise Refused(Reason.NOT_CERTIFIED, "Its certificate failed when it was worked out again.")
        return Permit(trial, witnesses)

    def snapshot(self) -> Snapshot:
        if self._snapshot is None:
            certificate, observations, proof = self.certificate, self.certificate.observations, self.certificate.proof
            gp = (
                GpBounds(proof.members, tuple(proof.passed), proof.beliefs)
                if isinstance(proof, GpCertificate)
                else None
            )
            self._snapshot = Snapshot(
                version=(observations.version, certificate.resumed_after),
                entries=tuple(observations.entries),
                noises=tuple(monitor.noise for monitor in observations.monitors),
                opening_shares=observations.opening_shares,
                resumed_after=certificate.resumed_after,
                barred=tuple(certificate.barred),
                vetoed=tuple(self._vetoed),
                placed=self.placed,
                failures=len(certificate.barred) + observations.refutations,
                gp=gp,
            )
        return self._snapshot

    def apply(self, record: r.Record) -> list[Finding]:
        """Raises JournalError if the record cannot follow those before it."""
        findings = self._apply(record)
        if self._withdrew and self._format == 1:  # so that such a journal reads back as it was run
            for monitor in self.certificate.observations.monitors:
                monitor.cusums.clear()
        self._withdrew = False
        return findings

    def _apply(self, record: r.Record) -> list[Finding]:
        last, self._last, self._snapshot = self._last or record, record, None
        self._clock_jumped |= abs((record.wall - last.wall) - (record.t - last.t)) > CLOCK_SLACK_S
        match record:
            case r.Header():
                self.quality.caller_delivers = record.backend == "optimizer"
                self._open(record)
            case r.Resume():
                return self._resume(record)
            case r.Intent():
                self._intent(record)
            case r.Cancel():
                self._answer(record)
                self._delivered -= 1
                self.usage = self._usage_before
            case r.Result():
                return self._result(self._answer(record), record)
            case r.Refusal(reason=Reason.VETOED, setting=dict(setting)):
                self._vetoed.append(self.index_of(setting))
            case r.Placed():
                self._place(record.electrode)
            case r.Lapse():
                aged = record.reason == "age"
                return self._lapse_all("The oldest reading has passed valid_for" if aged else "A lapse was asked for")
            case r.Halt():
                self.halt = self.halt or record.reason
            case r.Cleared():
                self.halt = None
            case r.End():
                self._running = False
        return []

    def void_unchecked(self) -> list[Finding]:
        """The first step of a resume. The leads may have been handled, so no later reference can vouch for them."""
        return self._void(self.quality.restart(), "the run stopped before a reference check could vouch for them")

    def index_of(self, setting: r.Values) -> int:
        try:
            return self.study.space.index(setting)
        except SettingError as error:
            raise JournalError(f"The journal holds a setting that is not the study's: {error}") from error

    def _trial(self, proposal: object, purpose: r.Purpose, start_s: float) -> Trial:
        try:
            index = self.study.space.index(proposal)
        except Exception as error:  # a proposal may be any object at all
            raise Refused(Reason.NOT_A_SETTING, str(error)) from error
        try:
            train = train_for(self.study, index) if self.study.limits else None
        except TrainError as error:
            raise Refused(Reason.DEVICE, str(error)) from error
        return Trial(self._delivered + 1, index, purpose, train, start_s)

    def _require(self, trial: Trial) -> None:
        if not self._running or self.owed is not None:
            raise Refused(Reason.CLOSED, "The run is not going on, or the last train has no result yet.")
        for stop in (self.halt, self.fault):
            if stop is not None:
                raise Refused(Reason.HALTED, stop)
        if self.study.limits and trial.train:
            require_pulse(self.study.limits, trial.train)
        if self.certificate.no_milder(trial.index, self._vetoed):
            raise Refused(Reason.VETOED, "The operator has vetoed it, or a setting that is no stronger.")
        if not self.certificate.holds(trial.index):
            raise Refused(Reason.NOT_CERTIFIED, "It is not in the certified safe set.")
        if not trial.start_s <= self.lapses_s:
            raise Refused(Reason.LAPSED, "Its certificate is older than valid_for.")
        if trial.purpose == "reference":
            if self.study.reference is None or trial.index != self.reference_index:
                raise Refused(Reason.REFERENCE, "It is not the reference check that it claims to be.")
        elif self.quality.reference_due and self.quality.unchecked:
            raise Refused(Reason.REFERENCE, "A reference check is due first.")
        if self.study.limits and trial.train:
            require_totals(self.study.limits, trial.train, self.usage, trial.start_s)

    def _open(self, opening: r.Opening) -> None:
        self._running, self._format, self._quiet_since_s = True, opening.format, opening.t

    def _intent(self, intent: r.Intent) -> None:
        if intent.trial != self._delivered + 1:
            raise JournalError(f"The journal has trial {intent.trial} where trial {self._delivered + 1} should be.")
        try:
            self.owed = self._trial(intent.setting, intent.purpose, intent.t)
        except Refused as error:
            raise JournalError(f"Trial {intent.trial} of the journal is not one of the study's: {error}") from error
        self._delivered += 1
        self._usage_before = self.usage
        if self.owed.train:
            self.usage = self.usage.after(self.owed.train, intent.t)

    def _answer(self, record: r.Result | r.Cancel) -> Trial:
        trial, self.owed = self.owed, None
        if trial is None or trial.number != record.trial:
            raise JournalError(f"The journal has a {record.type} for trial {record.trial} with no intent before it.")
        return trial

    def _result(self, trial: Trial, result: r.Result) -> list[Finding]:
        self._quiet_since_s = result.train_ended
        observation = Observation(trial.number, trial.index, usable(result.readings), trial.start_s)
        verdict = self.quality.judge(trial, observation.readings, Delivery(result.pulses, result.current_ua))
        if verdict is None:
            return [Finding("valid", (trial.number,), ""), *self._take(observation)]
        self._look_for_harm(observation)
        self.fault = self.fault or verdict.fault
        return [Finding("invalid", (trial.number,), verdict.invalid), *self._void(verdict.void, verdict.invalid)]

    def _take(self, observation: Observation) -> list[Finding]:
        self._valid.add(observation.number)
        self._oldest_s = min(self._oldest_s, observation.time_s)
        before = [(monitor, monitor.noise) for monitor in self.certificate.observations.monitors]
        if (alarm := self.certificate.add(observation)) is not None:
            self._halt_at(observation, alarm)
        refuted = (
            f"By trial {observation.number} the readings of {monitor.constraint.signal} had refuted its noise "
            f"({noise}). What rested on it was withdrawn. The run went on with {monitor.noise}."
            for monitor, noise in before
            if monitor.noise is not noise
        )
        return [Finding("withdrawn", (), why) for why in refuted]

    def _look_for_harm(self, observation: Observation) -> None:
        """An invalid trial can still halt the run. A clipped response was at least as large as what is left of it."""
        for monitor in self.certificate.observations.monitors:
            signal = monitor.constraint.signal
            only_capped = all(each.sign > 0 for each in self.study.constraints if each.signal == signal)
            clipped = observation.readings.get(signal + CLIPPED) if only_capped else None
            reading = observation.readings.get(signal, clipped)
            if reading is not None and (alarm := monitor.past_limit(reading)) is not None:
                self._halt_at(observation, alarm)

    def _halt_at(self, observation: Observation, alarm: str) -> None:
        """An assumption has failed at this setting, so nothing that was certified on its electrode stands."""
        where = self.study.space.describe(observation.index)
        self.halt = self.halt or f"At trial {observation.number} ({where}), {alarm}. That setting is barred."
        self.certificate.barred.append(observation.index)
        self._lapse(self.study.space.electrode_of(observation.index))

    def _place(self, electrode: str | None) -> None:
        """Someone moves the electrode. Its last position can never be found again exactly."""
        if electrode != self.placed:
            if self.placed is not None:
                self._lapse(self.placed)
            self.quality.restart()
            self.placed, self._oldest_s = electrode, math.inf

    def _resume(self, resume: r.Resume) -> list[Finding]:
        self._open(resume)
        self.fault = self.owed = None
        findings = self.void_unchecked()
        if self._clock_jumped and math.isfinite(self._oldest_s):
            findings += self._lapse_all("The computer's clock has jumped and the readings' age is unknown")
        self._clock_jumped = False
        self._place(None)
        self.certificate.resumed_after = self._delivered
        return findings

    def _lapse_all(self, why: str) -> list[Finding]:
        self._lapse(None)
        self._oldest_s = math.inf
        return [Finding("withdrawn", (), f"{why}, so the safe set starts again from its seeds.")]

    def _lapse(self, electrode: str | None) -> None:
        self.certificate.observations.lapse(electrode)
        self._after_withdrawal()

    def _void(self, numbers: Collection[int], why: str) -> list[Finding]:
        if not (voided := tuple(sorted(self._valid.intersection(numbers)))):
            return []
        self._valid.difference_update(voided)
        self.certificate.observations.void(voided)
        self._after_withdrawal()
        return [Finding("void", voided, why)]

    def _after_withdrawal(self) -> None:
        self._snapshot, self._withdrew = None, True
