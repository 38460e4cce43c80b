"""The one judge of whether a train may fire. It learns of the run from its records alone, and has no clock or port.

So a replay of the journal comes to the same state, and a crash just after a result cannot lose a halt.
docs/guarantee.md, "What withdraws a certificate", gives the effect of each event.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import CLIPPED, Delivery
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import JournalError, SettingError
from safeopt_hil.domain.observation import Observation, usable
from safeopt_hil.domain.stimulus import Trial, train_for
from safeopt_hil.domain.study import Study
from safeopt_hil.safety.blindness import KnownResponse
from safeopt_hil.safety.certificate import Certificate
from safeopt_hil.safety.doublets import Scales, completed, scales_at_rest
from safeopt_hil.safety.gp_certificate import GpCertificate
from safeopt_hil.safety.limits import REST_MARGIN_S, StepLimit, Usage, require_pulse, require_totals
from safeopt_hil.safety.orders import Orders
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.rest import Samples
from safeopt_hil.safety.signal_quality import SignalQuality
from safeopt_hil.safety.snapshot import GpBounds, Place, Snapshot, news_since
from safeopt_hil.safety.witness import Witness
from safeopt_hil.study.reference import reference_index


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
        scales: What the ratios of doublets are counted from, once rest has been measured.
        owed: The trial whose intent has no result yet.
        silent: Whether the last trial was valid, raised no doubt, and left every signal at rest.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.certificate = Certificate(study)
        self.observations = self.certificate.observations
        self.quality = SignalQuality(study, self.observations.chains)
        self.orders = Orders(study, self.certificate)
        self.usage = self._usage_before = Usage()
        self.halt: str | None = None
        self.fault: str | None = None
        self.placed: str | None = None
        self.owed: Trial | None = None
        self.silent = self._running = False
        self._steps = StepLimit(study, study.limits.step) if study.limits and study.limits.step else None
        self._delivered = self._failures = 0
        self.scales: Scales = {}
        self._valid: set[int] = set()
        self._latest: dict[str, float] = {}  # each signal's last reading
        self._oldest_s = math.inf  # when the oldest trial that has an age started
        self._quiet_since_s = -math.inf

    @property
    def rested_s(self) -> float:
        """When the rest is over. One follows each start too, since another run may have fired a moment before."""
        limits, since_s = self.study.limits, max(self._quiet_since_s, self.usage.ended_s)
        if limits is None:
            return since_s
        short_s = limits.rest_after_silence_s
        return since_s + (short_s if self.silent and short_s is not None else limits.rest_s)

    @property
    def lapses_s(self) -> float:
        """When the oldest reading that certifies becomes too old."""
        return self._oldest_s + self.study.valid_for_s

    @property
    def reference_index(self) -> int:
        """The setting that the next reference check delivers."""
        return reference_index(self.study, self.placed or self.quality.in_doubt)

    @property
    def repeat_due(self) -> int | None:
        """The setting whose known response must be evoked again. Until then, only it and those below it may fire."""
        return next((known.setting for known in self.repeatable() if known.due), None)

    def repeatable(self) -> Iterator[KnownResponse]:
        """The known responses whose setting is certified, or can be climbed back to."""
        can_climb_back = self.study.certificate == "measured"
        for known in self.quality.known.values():
            if known.setting is not None and known.unvouched:
                start = self.observations.chains.foot(known.setting) if can_climb_back else known.setting
                barred = self.certificate.no_milder(known.setting, self.certificate.barred)
                if not barred and self.orders.refusal(known.setting) is None and self.certificate.holds(start):
                    yield known

    def next_start_s(self, now_s: float) -> float:
        return max(now_s, self.rested_s + REST_MARGIN_S)

    def check(self, proposal: object, purpose: r.Purpose, now_s: float) -> Trial:
        """The trial that a proposal would be, once the rest is over and its electrode is in place; or Refused."""
        return self._judged(self._trial(proposal, purpose, self.next_start_s(now_s)))

    def permit(self, proposal: object, purpose: r.Purpose, now_s: float) -> Permit:
        """Leave to fire at this moment; or Refused."""
        trial = self._judged(self._trial(proposal, purpose, now_s))
        if not now_s >= self.rested_s:
            raise Refused(Reason.RESTING, "The rest is not over.")
        if self.study.block_trials is not None and self.study.space.electrode_of(trial.index) != self.placed:
            raise Refused(Reason.NOT_PLACED, "The electrode has not been moved there.")
        if self.orders.needs_approval and not self.orders.is_approved(trial):
            raise Refused(Reason.UNAPPROVED, "It goes further than the operator has approved.")
        if (witnesses := self.certificate.witnesses(trial.index)) is None:
            raise Refused(Reason.NOT_CERTIFIED, "Its certificate failed when it was worked out again.")
        return Permit(trial, witnesses)

    def snapshot(self, since: Place) -> Snapshot:
        observations, batches, proof = self.observations, self.observations.batches, self.certificate.proof
        return Snapshot(
            place=Place(observations.lapses, len(batches), len(batches[-1].entries) if batches else 0),
            news=news_since(batches, since if since.lapses == observations.lapses else Place()),
            noises=tuple([monitor.noise for monitor in observations.monitors]),
            independences=tuple([monitor.independence for monitor in observations.monitors]),
            barred=tuple(self.certificate.barred),
            vetoed=tuple(self.orders.vetoed),
            ceilings=tuple(self.orders.ceilings.items()),
            highest=tuple(self._steps.highest.values()) if self._steps else None,
            placed=self.placed,
            failures=self._failures,
            gp=GpBounds(proof.members, tuple(proof.passed), proof.beliefs)
            if isinstance(proof, GpCertificate)
            else None,
        )

    def completed(self, record: r.Record) -> r.Record:
        """The record as it is to be journalled and applied: with the signals that doublets add."""
        return completed(self.study, self.scales, record)

    def apply(self, record: r.Record) -> list[Finding]:
        """Raises JournalError if the record cannot follow those before it."""
        match record:
            case r.Intent():
                self._intent(record)
            case r.Result():
                return self._result(self._answer(record), record)
            case r.Cancel():
                self._answer(record)
                self._delivered -= 1
                self.usage = self._usage_before
            case r.Header():
                self.quality.caller_delivers = record.backend == "optimizer"
                self._open(record)
            case r.Resume():
                return self._resume(record)
            case r.Rest():
                self.scales = scales_at_rest(self.study, record.readings)
                self._rest(record.readings)
            case r.Epoch():
                self.observations.begin_epoch(record.start, record.length_s)
            case r.Placed():
                self._place(record.electrode)
            case r.Lapse(reason="moved"):
                return self._moved()
            case r.Lapse():
                self._lapse()
                self.quality.watch_anew()
                why = "The oldest reading has passed valid_for" if record.reason == "age" else "A lapse was asked for"
                return [Finding("withdrawn", (), f"{why}, so the safe set starts again from its seeds.")]
            case r.Halt() if self.halt is None:  # else it only tells of the halt that a result has caused
                self.halt = record.reason or "The run was halted."
                self._lapse()
            case r.Cleared():
                self.halt = None
            case r.End():
                self._running = False
            case _:
                self.orders.apply(record, self.index_of)
        return []

    def index_of(self, setting: r.Values) -> int:
        try:
            return self.study.space.index(setting)
        except SettingError as error:
            raise JournalError(f"The journal holds a setting that is not the study's: {error}") from error

    def _trial(self, proposal: object, purpose: r.Purpose, start_s: float, rated: bool = True) -> Trial:
        try:
            index = self.study.space.index(proposal)
        except Exception as error:  # a proposal may be any object at all
            raise Refused(Reason.NOT_A_SETTING, str(error)) from error
        try:
            train = train_for(self.study, index) if self.study.limits else None
        except TrainError as error:
            raise Refused(Reason.DEVICE, str(error)) from error
        return Trial(self._delivered + 1, index, purpose, train, start_s, rated)

    def _judged(self, trial: Trial) -> Trial:
        if not self._running or self.owed is not None:
            raise Refused(Reason.CLOSED, "The run is not going on, or the last train has no result yet.")
        if (stop := self.halt or self.fault) is not None:
            raise Refused(Reason.HALTED, stop)
        if self.study.limits and trial.train:
            require_pulse(self.study.limits, trial.train, self.study.space.electrode_of(trial.index))
        if (refusal := self.orders.refusal(trial.index)) is not None:
            raise refusal
        if not self.certificate.holds(trial.index):
            raise Refused(Reason.NOT_CERTIFIED, "It is not in the certified safe set.")
        if self._steps:
            self._steps.require(trial.index)
        if not trial.start_s <= min(self.lapses_s, self.observations.open_until_s):
            raise Refused(Reason.LAPSED, "Its certificate is older than valid_for, or its epoch is over.")
        self._require_checks(trial)
        if self.study.limits and trial.train:
            require_totals(self.study.limits, trial.train, self.usage, trial.start_s)
        needs_ratings = trial.purpose != "search" or self.certificate.needs_ratings(trial.index)
        return trial if needs_ratings else replace(trial, rated=False)

    def _require_checks(self, trial: Trial) -> None:
        if self.quality.rest_due:
            raise Refused(Reason.UNCHECKED, "The signals have not been measured at rest.")
        if trial.purpose == "reference":
            if self.study.reference is None or trial.index != self.reference_index:
                raise Refused(Reason.REFERENCE, "It is not the reference check that it claims to be.")
        elif self.quality.reference_due and self.quality.unchecked:
            raise Refused(Reason.REFERENCE, "A reference check is due first.")
        elif (known := self.repeat_due) is not None:
            chains = self.observations.chains
            if chains.foot(trial.index) != chains.foot(known) or trial.index > known:
                raise Refused(Reason.UNCHECKED, "A known response must be evoked again first.")

    def _open(self, opening: r.Opening) -> None:
        self._running, self._quiet_since_s, self.silent = True, opening.t, False
        self.orders.needs_approval = opening.confirm
        self.quality.checks_silence = opening.format > 1
        self.quality.rest_due = not self.quality.caller_delivers

    def _rest(self, readings: Samples, at_seeds: bool = False) -> None:
        """Responses count from these levels, so readings that were taken against others lapse."""
        if (problem := self.quality.take_rest(readings, at_seeds)) is not None:
            self._fail(problem)
        self.study = self.quality.resting.study
        self.observations.assume(self.study)
        self._lapse()

    def _intent(self, intent: r.Intent) -> None:
        if intent.trial != self._delivered + 1:
            raise JournalError(f"The journal has trial {intent.trial} where trial {self._delivered + 1} should be.")
        try:
            self.owed = self._trial(intent.setting, intent.purpose, intent.t, intent.rated)
        except Refused as error:
            raise JournalError(f"Trial {intent.trial} of the journal is not one of the study's: {error}") from error
        self._delivered += 1
        self.observations.just_lapsed = False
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
        seen = Observation(trial.number, trial.index, usable(result.readings), trial.start_s)
        verdict = self.quality.judge(trial, seen.readings, Delivery(result.pulses, result.current_ua))
        self._oldest_s = min(self._oldest_s, seen.time_s)
        counts = verdict is None and not self.quality.awaits_floor
        withdrawn = self._take(seen, counts, () if trial.rated else self.study.rated)
        self._latest.update(seen.readings)
        self.silent = verdict is None and not withdrawn and self.quality.is_silent(self._latest)
        if verdict is None:
            self._valid.add(trial.number)
            if not counts and (samples := self.quality.resting.gather(seen.readings)) is not None:
                self._rest(samples, at_seeds=True)
            if self._steps:
                self._steps.reach(trial.index)
            return [Finding("valid", (trial.number,), ""), *withdrawn]
        self._look_past_clipping(seen)
        if verdict.fault is not None:
            self._fail(verdict.fault)
        return [Finding("invalid", (trial.number,), verdict.invalid), *self._void(verdict.void, verdict.invalid)]

    def _take(self, seen: Observation, valid: bool, unasked: Collection[str]) -> list[Finding]:
        """Give a trial to the certificate, and act on what its monitors find."""
        observations, findings = self.observations, []
        rate, noises = observations.rate, [monitor.noise for monitor in observations.monitors]
        if (alarm := self.certificate.add(seen, valid, unasked)) is not None:
            self._halt_at(seen, alarm)
        for monitor, noise in zip(observations.monitors, noises, strict=True):
            if monitor.noise is not noise:
                self._fail(None)
                findings.append(
                    f"By trial {seen.number} the readings of {monitor.constraint.signal} had refuted its noise "
                    f"({noise}). The safe set starts again from its seeds, with {monitor.noise}."
                )
        if observations.rate != rate:
            findings.append(
                f"Trial {seen.number} gave more than older readings allow. From now on thresholds are taken to fall "
                f"by up to {-math.expm1(-3600 * observations.rate):.0%} an hour, which lowers the older certificates."
            )
        return [Finding("withdrawn", (), why) for why in findings]

    def _look_past_clipping(self, seen: Observation) -> None:
        """A clipped response was at least as large as what is left of it, which may be enough for a halt."""
        for monitor in self.observations.monitors:
            signal = monitor.constraint.signal
            only_capped = all(each.sign > 0 for each in self.study.constraints if each.signal == signal)
            clipped = seen.readings.get(signal + CLIPPED)
            if only_capped and clipped is not None and (alarm := monitor.past_limit(clipped)) is not None:
                self._halt_at(seen, alarm)

    def _halt_at(self, seen: Observation, alarm: str) -> None:
        """An assumption has failed. Whatever changed may have changed at every electrode."""
        where = self.study.space.describe(seen.index)
        self.halt = self.halt or f"At trial {seen.number} ({where}), {alarm}. That setting is barred."
        self.certificate.barred.append(seen.index)
        self._fail(None)

    def _fail(self, fault: str | None) -> None:
        """Nothing that was certified stands, nor may be recommended. A fault also stops the run."""
        self.fault = self.fault or fault
        self._failures += 1
        self._lapse()

    def _place(self, electrode: str) -> None:
        """Someone moves the electrode. Its last position can never be found again exactly."""
        if electrode != self.placed:
            if self.placed is not None:
                self._lapse()
            self.quality.restart()
            self.quality.watch_anew()
            self.placed = electrode

    def _moved(self) -> list[Finding]:
        """Another posture has other thresholds and resting levels, and may have shifted the leads."""
        self._lapse()
        self.quality.restart()
        self.quality.watch_anew()
        self.quality.rest_due, self.silent = not self.quality.caller_delivers, False
        why = "The subject moved, so the safe set starts again from its seeds, and the result rests on what follows."
        return [Finding("withdrawn", (), why)]

    def _resume(self, resume: r.Resume) -> list[Finding]:
        """The leads may have been handled, so no later reference can vouch for the unchecked trials: void them."""
        self._open(resume)
        if resume.format > 1 or self.placed is not None:  # format 1 kept its certificates, unless placed by hand
            self._lapse()
        self.fault = self.owed = self.placed = None
        self.quality.watch_anew()
        return self._void(self.quality.restart(), "the run stopped before a reference check could vouch for them")

    def _lapse(self) -> None:
        self.observations.lapse()
        self._oldest_s = math.inf

    def _void(self, numbers: Collection[int], why: str) -> list[Finding]:
        """Only for the record and the search: whatever voids a trial has made every certificate lapse."""
        voided = tuple(sorted(self._valid.intersection(numbers)))
        self._valid.difference_update(voided)
        return [Finding("void", voided, why)] if voided else []
