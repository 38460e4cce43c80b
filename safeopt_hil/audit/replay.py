"""Judges each train by the records before it, and applies the table of events in docs/guarantee.md."""

from safeopt_devices.errors import TrainError
from safeopt_hil.audit.certificate import Certificate
from safeopt_hil.audit.doublets import Doublets
from safeopt_hil.audit.limits import ROUNDING_S, StepLimit, Usage, require_within_limits, usage_after
from safeopt_hil.audit.orders import Orders
from safeopt_hil.audit.signal_quality import SignalQuality
from safeopt_hil.audit.silence import Silence
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.study import Study

MAX_READING = 1e30
RATING_HEADROOM = 2  # the levels above an unrated trial that each rated constraint must already certify


def is_usable(reading: float | None) -> bool:
    return reading is not None and abs(reading) <= MAX_READING


class Replay:
    """What the records so far imply."""

    certificate_type, quality_type = Certificate, SignalQuality

    def __init__(self, study: Study, header: r.Header) -> None:
        self.study, self.space, self.backend = study, study.space, header.backend
        self.drives_device = header.backend != "optimizer"  # else the caller delivered its own pulses
        self.certificate = self.certificate_type(study)
        self.quality = self.quality_type(study, needs_current=self.drives_device)
        self.silence = Silence(study, self.certificate.chains)
        self.step_limit = StepLimit(study)
        self.doublets = Doublets(study)
        self.orders = Orders(study, self.certificate.chains, header)
        self.trials = 0
        self.usage = [Usage()]  # before the first train, and after each
        self.last: r.Record = header
        self.pending: r.Intent | None = None
        self.end: r.End | None = None
        self.halt: str | None = None
        self.placed: str | None = None
        self.opened_s = header.t  # the time of the start, or of the latest resume
        self.has_rest_record = self.rest_is_short = False

    def take(self, record: r.Record) -> str | None:
        """Applies a record, or returns what is wrong with it, in words that follow "Trial n"."""
        if isinstance(record, r.Intent) and (problem := self._why_not(record)):
            where = ", ".join(f"{name} {value}" for name, value in record.setting.items())
            return f"({where:.300}) fails: {problem}"
        if problem := self._misplaced(record):
            return f"cannot be accounted for. {problem}"
        self.apply(record)
        return None

    def _why_not(self, intent: r.Intent) -> str | None:
        """Why a train should not have fired, if there is a reason."""
        study, quality, certificate = self.study, self.quality, self.certificate
        trusts_gp = study.certificate == "gp" and self.backend not in r.SIMULATED
        if self.drives_device and (study.limits is None or trusts_gp):
            return "its study may not drive a real device."
        try:
            index = self.space.index(intent.setting)
            require_within_limits(study, self.usage[-1], index, intent)
        except (SettingError, TrainError) as error:
            return str(error)
        if self.drives_device and (problem := self._why_not_rested(intent)):
            return problem
        if intent.t < self.last.t:
            return "the run's clock ran backwards before it."
        for stopped in (self.halt, quality.fault, self.silence.fault, self.end and self.end.reason):
            if stopped is not None:
                return f"the run had been stopped. {stopped}"
        if study.block_trials is not None and self.space.electrode_of(index) != self.placed:
            return "the electrode had not been moved there."
        if intent.purpose == "reference" and index != self._reference_index():
            return "it is not the reference check that it claims to be."
        if intent.purpose != "reference" and quality.check_due and quality.unchecked:
            return "a reference check was due first."
        if intent.t > certificate.oldest_s + study.valid_for_s + ROUNDING_S:
            return "its certificate was older than valid_for."
        if certificate.bars.cover(index):
            return "a halt had barred it."
        if problem := self.orders.why_not(index):
            return problem
        if not certificate.holds(index):
            return "the readings before it did not certify it."
        return self._why_not_now(intent, index)

    def _why_not_now(self, intent: r.Intent, index: int) -> str | None:
        """The rules that can hold back even a certified setting."""
        epoch = self.certificate.epochs.open
        if self.drives_device and not self.has_rest_record:
            return "no readings at rest came before it."
        if epoch is None or intent.t > epoch.end_s + ROUNDING_S:
            return "no epoch was open when it started."
        if not self.step_limit.allows(index):
            return "it is over the step limit, above the highest amplitude that its electrode had had."
        if intent.purpose != "reference" and not self._is_any_due_repeat(index):
            return "a repeat of the known response was due first."
        if not intent.rated and not self._may_go_unrated(intent, index):
            return "its ratings were needed, and were not asked for."
        return None

    def _why_not_rested(self, intent: r.Intent) -> str | None:
        limits = self.study.limits
        assert limits is not None
        short_s = limits.rest_after_silence_s if self.rest_is_short else None
        rest_s, last_end_s = limits.rest_s if short_s is None else short_s, self.usage[-1].last_end_s
        if (rested_s := intent.t - max(last_end_s, self.opened_s)) >= rest_s - ROUNDING_S:
            return None
        before = "the train before" if last_end_s >= self.opened_s else "the start or resume"
        return f"it came {rested_s:.4g} s after {before}, and the rest is {rest_s:g} s."

    def _reference_index(self) -> int | None:
        if self.study.reference is None:
            return None
        electrode = self.placed or self.quality.in_doubt
        setting = self.space.setting(self.study.reference.index)
        return self.space.index(setting | {"electrode": electrode} if electrode else setting)

    def _is_any_due_repeat(self, index: int) -> bool:
        """Whether a setting is at or below a known response whose repeat is due. True if none is due."""
        certificate, chains = self.certificate, self.certificate.chains
        due = [
            known
            for known in self.silence.wanted_repeats()
            if not (certificate.bars.cover(known) or self.orders.rule_out(known))
            and certificate.holds(known if certificate.gp else chains.lowest(known))
        ]
        return not due or any(chains.is_at_or_above(known, index) for known in due)

    def _may_go_unrated(self, intent: r.Intent, index: int) -> bool:
        study, chains = self.study, self.certificate.chains
        if intent.purpose != "search" or study.rated & set(study.objective.signals) or chains.length == 1:
            return False
        above = chains.settings(index)[chains.level(index) :][: RATING_HEADROOM + 1]
        highest = int(above[self.space.allowed[above]].max())
        rated = [k for k, constraint in enumerate(study.constraints) if constraint.signal in study.rated]
        return self.certificate.holds(highest, rated)

    def _misplaced(self, record: r.Record) -> str | None:
        if isinstance(record, r.Intent) and record.trial != self.trials + 1:
            return f"The journal has trial {record.trial} where trial {self.trials + 1} should be."
        if isinstance(record, r.Intent) and self.pending:
            return f"Trial {self.trials} has no result, and the run was not resumed."
        if isinstance(record, r.Result | r.Cancel) and not (self.pending and self.pending.trial == record.trial):
            return f"The {record.type} of trial {record.trial} has no intent before it."
        if isinstance(record, r.Result) and self.drives_device and self.last is not self.pending:
            return f"A record of type {self.last.type} lies between trial {record.trial} and its result."
        if isinstance(record, r.Placed) and record.electrode not in self.space.electrodes:
            return f"The study has no electrode {record.electrode:.80} to place."
        return (
            self.doublets.problem(record) if isinstance(record, r.Result) and self.orders.opening.format > 1 else None
        )

    def apply(self, record: r.Record) -> None:
        """Takes in a record without judging it."""
        self.last = record
        self.orders.apply(record)
        match record:
            case r.Intent():
                self.pending, self.trials, self.certificate.lapsed_in_trial = record, record.trial, False
                self.usage.append(usage_after(self.study, self.usage[-1], self.space.index(record.setting), record))
            case r.Cancel():
                self.pending, self.trials = None, record.trial - 1
                self.usage.pop()
            case r.Result():
                self._result(record)
            case r.Rest():
                self._measure_rest(record)
            case r.Epoch():
                self.certificate.epochs.begin(record.start, record.length_s)
            case r.Placed():
                self._place(record.electrode)
            case r.Lapse(reason="moved"):
                self._lapse()
                self.quality.start_again()
                self.has_rest_record = self.rest_is_short = False
            case r.Lapse():
                self._lapse()
            case r.Halt():
                self.halt = record.reason
            case r.Cleared():
                self.halt = None
            case r.End():
                self.end = record
            case r.Resume():
                self._resume(record)

    def _result(self, result: r.Result) -> None:
        assert self.pending is not None
        intent, self.pending = self.pending, None
        readings = {name: y for name, y in result.readings.items() if y is not None and is_usable(y)}
        self.usage[-1] = self.usage[-1]._replace(last_end_s=max(self.usage[-1].last_end_s, result.train_ended))
        if self._enter(intent, self.space.index(intent.setting), result, readings):
            self.halt = f"The readings of trial {intent.trial} called for a halt."

    def _enter(self, intent: r.Intent, index: int, result: r.Result, readings: dict[str, float]) -> bool:
        """Takes in a trial with its usable readings, and returns whether it halts the run."""
        quality, silence, certificate = self.quality, self.silence, self.certificate
        otherwise_valid = quality.is_valid(intent, index, result, readings)
        valid = silence.leaves_valid(index, readings, otherwise_valid, intent.purpose == "reference")
        quality.count_towards_check(intent, valid)
        if valid:
            self.step_limit.add(index)
        assumed = certificate.assumptions()
        floor_unknown = not (self.drives_device or silence.resting.knows_floors)
        halts = certificate.enter(intent, index, readings, valid and not floor_unknown)
        unchanged = certificate.assumptions() == assumed
        self.rest_is_short = valid and unchanged and quality.in_doubt is None and silence.is_quiet()
        if valid and floor_unknown and (first := silence.resting.first_trials(readings)):
            self._use_rest(first, at_seeds=True)
        return halts

    def _measure_rest(self, record: r.Rest) -> None:
        usable = {name: [y for y in ys if y is not None and is_usable(y)] for name, ys in record.readings.items()}
        self.doublets.measure_rest(record)
        self.has_rest_record = True
        self._use_rest(usable, at_seeds=False)

    def _use_rest(self, readings: dict[str, list[float]], at_seeds: bool) -> None:
        self.silence.measure_rest(readings, at_seeds)
        self.quality.study = self.silence.resting.study
        self.certificate.set_study(self.quality.study)
        self._lapse()

    def _place(self, electrode: str | None) -> None:
        if self.placed is not None:
            self.certificate.lapse()
        self.placed = electrode
        self.quality.start_again()
        self.silence.start_again()

    def _lapse(self) -> None:
        self.certificate.lapse()
        self.silence.start_again()

    def _resume(self, resume: r.Resume) -> None:
        self._place(None)
        self._lapse()
        self.quality.resume()
        self.pending = self.end = self.silence.fault = None
        self.opened_s, self.has_rest_record, self.rest_is_short = resume.t, False, False
