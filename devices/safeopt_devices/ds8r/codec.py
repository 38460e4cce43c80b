"""The DS8R's part of the library's buffer: nine little-endian integers. No I/O."""

import struct
from dataclasses import dataclass, replace

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.digitimer import Model
from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Train

_LAYOUT = struct.Struct("<I4i4I")
MODEL = Model("DS8R", "D128API.DLL", "DGD128", _LAYOUT.size)
DEMAND_STEP_UA = 100
COMPLIANCE_V = 400
MOST_ENERGY_PJ = 300 * 10**9
"""The DS8R cuts a pulse short at 300 mJ, which would leave it unbalanced."""

CAPABILITIES = Capabilities(
    channels=Steps(1, 1),
    amplitude_ua=Steps(2000, 1_000_000, DEMAND_STEP_UA),  # users report that less than 2 mA comes out wrong
    width_us=Steps(50, 2000, 10),
    gap_us=Steps(1, 990, 10, only=(1, *range(10, 991, 10))),
    period_us=Steps(1000, 10**9),
    pulses=Steps(1, 1),  # it has no train generator, and a trigger over USB has no steady delay
    measures_current=False,
    default_gap_us=1,
    monophasic=True,
    asymmetry=Steps(2, 10, only=(2, 4, 5, 10)),  # the second phase is a whole percentage of the first
)

DISABLED, ENABLED, KEEP_ENABLE = 1, 2, 3
MONOPHASIC, BIPHASIC = 1, 2
POSITIVE, NEGATIVE, ALTERNATING = 1, 2, 3
INTERNAL, ANALOGUE = 1, 2
KEEP = -1
OVER_ENERGY, HARDWARE_ERROR = 1, 2
_TRIGGER = 1 << 13

DISABLE = _LAYOUT.pack(0x7FFD, KEEP, KEEP, KEEP, KEEP, 0, 0, 0, 0)
"""Disables the output, and changes no other setting but the buzzer, which it turns on."""


@dataclass(frozen=True)
class Settings:
    """`demand` is in tenths of a mA, `recovery` in percent, and `width` and `dwell` in µs."""

    mode: int
    polarity: int
    source: int
    demand: int
    width: int
    recovery: int
    dwell: int

    def message(self, enable: int, *, trigger: bool = False) -> bytes:
        control = enable | self.mode << 2 | self.polarity << 5 | self.source << 8 | _TRIGGER * trigger
        return _LAYOUT.pack(control, self.demand, self.width, self.recovery, self.dwell, 0, 0, 0, 0)

    def differences(self, read: "Settings") -> str:
        """Such as "demand 100 in place of 250". Empty if `read` has every value that these set."""
        pairs = ((name, wanted, getattr(read, name)) for name, wanted in vars(self).items())
        return ", ".join(
            f"{name} {has} in place of {wanted}" for name, wanted, has in pairs if wanted not in (has, KEEP)
        )


@dataclass(frozen=True)
class State:
    """The three counters restart when the output is enabled."""

    enable: int
    settings: Settings
    pulses: int
    out_of_compliance: int
    too_fast: int
    flags: int


def decode(state: bytes) -> State:
    """With masks: the maker's header declares the bit fields signed, which makes "enabled" read as -2."""
    control, *values = _LAYOUT.unpack(state)
    return State(control & 3, Settings(control >> 2 & 7, control >> 5 & 7, control >> 8 & 7, *values[:4]), *values[4:])


def check_pulse(train: Train) -> None:
    """Raise TrainError unless the DS8R can make each of this train's pulses, whatever triggers them."""
    lone = replace(train, pulses=1, burst=1, carrier_us=0, ramp=0, period_us=CAPABILITIES.period_us.high)
    CAPABILITIES.require(lone, "DS8R")
    # The load is not known, so take the highest that it can drive. The second phase has 1/asymmetry of the energy.
    pj_per_ua = COMPLIANCE_V * train.width_us * (1 if train.monophasic else 1 + 1 / train.asymmetry)
    if train.amplitude_ua * pj_per_ua > MOST_ENERGY_PJ:
        most_ua = int(MOST_ENERGY_PJ / pj_per_ua) // DEMAND_STEP_UA * DEMAND_STEP_UA
        raise TrainError(
            f"The DS8R cuts a pulse short at 300 mJ, which this could pass. Nothing was sent. Use at most {most_ua} uA."
        )


def settings_for(train: Train) -> Settings:
    """Negative makes the red socket the cathode in the first phase."""
    mode, second = (
        (MONOPHASIC, (KEEP, KEEP)) if train.monophasic else (BIPHASIC, (100 // train.asymmetry, train.gap_us))
    )
    polarity = NEGATIVE if train.polarity == "cathodic" else POSITIVE
    return Settings(mode, polarity, INTERNAL, train.amplitude_ua // DEMAND_STEP_UA, train.width_us, *second)
