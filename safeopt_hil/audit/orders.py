"""Vetoes, ceilings and approvals: "The operator's orders" in docs/guarantee.md."""

import math
from collections import defaultdict
from contextlib import suppress

import numpy as np

from safeopt_devices.errors import TrainError
from safeopt_hil.audit.certificate import Bars
from safeopt_hil.audit.slopes import Chains
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.space import Floats
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Study


class Orders:
    def __init__(self, study: Study, chains: Chains, header: r.Header) -> None:
        self.study, self.space, self.vetoes = study, study.space, Bars(study, chains)
        self.ceilings: dict[str, float] = {}
        self.opening: r.Opening = header
        self.range_ua = -math.inf
        self.approved: dict[tuple[str, str], Floats] = defaultdict(lambda: np.full(6, -1.0))

    def apply(self, record: r.Record) -> None:
        with suppress(SettingError, TrainError):  # what is no setting, or no train, can never fire
            match record:
                case r.Opening():
                    self.opening = record
                case r.Refusal(reason="vetoed"):
                    self._veto(self.space.index(record.setting))
                case r.Unveto():
                    self._unveto(self.space.index(record.setting))
                case r.Ceiling(amplitude=top):
                    for name in record.electrodes:
                        self.ceilings[name] = math.inf if top is None else min(top, self.ceilings.get(name, top))
                case r.Range():
                    self.range_ua = record.up_to
                case r.Approval():
                    key, dose = self._dose(self.space.index(record.setting))
                    self.approved[key] = np.maximum(self.approved[key], dose)

    def rule_out(self, index: int) -> bool:
        return self.vetoes.cover(index) or self._is_above_ceiling(index)

    def why_not(self, index: int) -> str | None:
        if self.vetoes.cover(index):
            return "a veto had barred it."
        if self._is_above_ceiling(index):
            return "it is above the ceiling that the operator had set."
        if self.opening.confirm and self.study.limits:
            key, dose = self._dose(index)
            if dose[0] > self.range_ua and (dose > self.approved[key]).any():
                return "it goes further than the operator had approved."
        return None

    def _veto(self, index: int) -> None:
        """A proposal that an earlier veto covers is also journalled as vetoed, and bars nothing more."""
        if self.opening.format == 1:
            self.vetoes.alone.add(index)
        elif not self.vetoes.cover(index):
            self.vetoes.and_no_milder.append(index)

    def _unveto(self, index: int) -> None:
        undone = Bars(self.study, self.vetoes.chains)
        undone.and_no_milder.append(index)
        self.vetoes.alone = {each for each in self.vetoes.alone if not undone.cover(each)}
        self.vetoes.and_no_milder = [each for each in self.vetoes.and_no_milder if each != index]

    def _is_above_ceiling(self, index: int) -> bool:
        amplitude = float(self.space.setting(index).get("amplitude", 0))
        return amplitude > self.ceilings.get(self.space.electrode_of(index), math.inf)

    def _dose(self, index: int) -> tuple[tuple[str, str], Floats]:
        """Its electrode and polarity; and its current, pulses and rate, and its charge per phase, train and time."""
        train = train_for(self.study, index)
        rate, charge = (train.pulses > 1) / train.period_us, train.amplitude_ua * train.width_us
        dose = np.array([train.amplitude_ua, train.pulses, rate, charge, charge * train.pulses, charge * rate])
        return (self.space.electrode_of(index), train.polarity), dose
