"""The one place that turns a setting into a train, and the one formula for a train's dose."""

from dataclasses import MISSING, dataclass, fields
from functools import lru_cache
from typing import Any, NamedTuple, cast

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import ContactShare, Polarity, Train
from safeopt_hil.domain.records import Purpose, Values
from safeopt_hil.domain.space import Value
from safeopt_hil.domain.study import Study
from safeopt_hil.domain.waveform import Waveform

LONE_PULSE_PERIOD_US = 25_000
"""Devices want a period even for one pulse. A study with no frequency gets the next one above this that they have."""
_PLAIN = {each.name: each.default for each in fields(Train) if each.default is not MISSING and each.name != "polarity"}


@dataclass(frozen=True)
class Trial:
    """One setting, by its number `index`, to be delivered at `start_s` on the run's clock.

    A study with no `limits` drives no stimulator, and its trials have no `train`. `rated` says whether a person is
    to be asked for their ratings.
    """

    number: int
    index: int
    purpose: Purpose
    train: Train | None
    start_s: float
    rated: bool = True


@lru_cache(maxsize=1)  # each trial asks for its train several times
def train_for(study: Study, index: int) -> Train:
    """What the setting of this number sends. Raises TrainError if that is no whole train.

    Left out of the study, there is one pulse, cathodic first, with the device's own gap.
    """
    setting, electrode, shape = study.space.setting(index), study.space.electrode_of(index), study.waveform
    device = study.stimulator.capabilities() if study.stimulator else None
    width_us = _whole("pulse_width", setting["pulse_width"])
    gap_us = _whole("gap", setting.get("gap", device.default_gap_us if device and not shape.monophasic else 0))
    pulses = _whole("pulses", setting.get("pulses", 1))
    if "frequency" in setting:
        period_us = round(1e6 / float(setting["frequency"]))
    elif pulses == 1:
        period_us = (
            LONE_PULSE_PERIOD_US + (shape.burst - 1) * shape.carrier_us + (1 + shape.asymmetry) * width_us + gap_us
        )
        period_us = device.period_us.around(period_us)[-1] if device else period_us
    else:
        raise TrainError(f"A train of {pulses} pulses needs a frequency. Add one to the study's space.")
    return Train(
        channel=study.channels[electrode] if study.channels else 0,
        amplitude_ua=_whole("amplitude", setting["amplitude"]),
        width_us=width_us,
        gap_us=gap_us,
        period_us=period_us,
        pulses=pulses,
        polarity=cast(Polarity, setting.get("polarity", "cathodic")),
        monophasic=shape.monophasic,
        asymmetry=shape.asymmetry,
        burst=shape.burst,
        carrier_us=shape.carrier_us,
        ramp=max(round(shape.ramp_us / period_us), 1) if shape.ramp_us else 0,
        contacts=contacts_of(study, electrode),
    )


def contacts_of(study: Study, electrode: str) -> tuple[ContactShare, ...]:
    """The channels that share a configuration's current. There are none if one channel carries it all."""
    array, channels = study.space.array, study.contact_channels
    if array is None or not channels or len(percents := array.configurations[electrode]) == 1:
        return ()
    return tuple(ContactShare(channels[contact], percent) for contact, percent in percents)


def train_record(train: Train) -> Values:
    """A train as the journal keeps it. Its waveform is only named where it is not plain and biphasic."""
    record = {name: value for name, value in vars(train).items() if value != _PLAIN.get(name)}
    if train.contacts:
        record["contacts"] = " ".join(f"{each.channel}:{each.percent}" for each in train.contacts)
    return record


def phase_charge_pc(amplitude_ua: Any, width_us: Any, shape: Train | Waveform) -> Any:
    """The most charge that flows before a second phase or a pause; also for arrays.

    Nothing takes the charge back within a monophasic burst, so the whole burst counts as one phase.
    """
    return amplitude_ua * width_us * (shape.burst if shape.monophasic else 1)


class Dose(NamedTuple):
    """A train's charge: in its largest phase, in its leading direction in all, and what is never taken back."""

    phase_pc: int
    total_pc: int
    net_pc: int


def dose(train: Train) -> Dose:
    """total = amplitude × width × burst × (pulses − ramp / 2), rounded up. A ramp's pulses average one half."""
    twice_pc = train.amplitude_ua * train.width_us * train.burst * (2 * train.pulses - train.ramp)
    total_pc = (twice_pc + 1) // 2
    return Dose(phase_charge_pc(train.amplitude_ua, train.width_us, train), total_pc, total_pc * train.monophasic)


def charge_pc(train: Train) -> int:
    """The charge that a train moves in one direction."""
    return dose(train).total_pc


def _whole(name: str, value: Value) -> int:
    if not float(value).is_integer():
        raise TrainError(f"A train's {name} is a whole number, and {value} would have to be rounded. Nothing was sent.")
    return int(value)
