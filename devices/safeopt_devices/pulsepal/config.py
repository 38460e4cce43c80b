"""The `pulsepal` section of a study, and the trains that such a rig can produce."""

from fractions import Fraction
from typing import Self

from pydantic import Field, field_validator, model_validator

from safeopt_devices.capabilities import Capabilities, Steps
from safeopt_devices.config import Baud, Isolator, StimulatorConfig
from safeopt_devices.host import Host
from safeopt_devices.protocols import Stimulator
from safeopt_devices.pulsepal import codec22
from safeopt_devices.pulsepal.codec import (
    CYCLE_US,
    FIRST_PULSE_PAL_2_BUILD,
    LONGEST_US,
    MAX_STEPS,
    OUTPUTS,
    SHORTEST_PHASE_US,
    STEP_V,
)
from safeopt_devices.pulsepal.driver import PulsePal
from safeopt_devices.units import Whole

BOOTLOADER_BAUD = 1200


class PulsePalIsolator(Isolator):
    """An isolator that moves in the steps of the Pulse Pal's converter."""

    @property
    def step_ua(self) -> Fraction:
        """The current of one step of the Pulse Pal's converter."""
        return Fraction(str(self.gain)) * STEP_V

    @property
    def top_ua(self) -> int:
        """The highest whole current that both the Pulse Pal and the isolator can give."""
        steps = min(MAX_STEPS, int(self.maximum) // self.step_ua)
        return round(steps * self.step_ua)

    @model_validator(mode="after")
    def _can_stimulate(self) -> Self:
        if self.top_ua < 1:
            raise ValueError(
                f"a gain of {self.gain:g} uA/V leaves no current up to the maximum of {self.maximum:g} uA. "
                "Check both, and their units, against the isolator's range switch"
            )
        return self


class PulsePalConfig(StimulatorConfig):
    """Channels are the outputs 1 to 4. The device ignores `baud`, except that 1200 starts its bootloader.

    If `firmware` is given, any other build is refused, and the virtual bench emulates that one.
    """

    driver: str = "pulsepal"
    firmware: Whole | None = Field(default=None, ge=FIRST_PULSE_PAL_2_BUILD, le=codec22.BUILD)
    isolator: PulsePalIsolator
    baud: Baud = 115200

    @field_validator("baud")
    @classmethod
    def _not_the_bootloader(cls, baud: int) -> int:
        if baud == BOOTLOADER_BAUD:
            raise ValueError("closing the port at 1200 baud starts the Pulse Pal's bootloader. Use 115200")
        return baud

    def capabilities(self) -> Capabilities:
        return Capabilities(
            channels=Steps(OUTPUTS[0], OUTPUTS[-1]),
            amplitude_ua=Steps(0, self.isolator.top_ua, max(self.isolator.step_ua, Fraction(1))),
            width_us=Steps(SHORTEST_PHASE_US, LONGEST_US, CYCLE_US),
            gap_us=Steps(0, LONGEST_US, CYCLE_US),
            period_us=Steps(2 * SHORTEST_PHASE_US + CYCLE_US, LONGEST_US, CYCLE_US),
            pulses=Steps(1, LONGEST_US // (2 * SHORTEST_PHASE_US)),
            measures_current=False,
            monophasic=True,
            asymmetry=Steps(2, 10),
            phase_step_ua=self.isolator.step_ua,
        )

    def build(self, host: Host) -> Stimulator:
        return PulsePal(host, self.port, self.baud, self.capabilities(), self.isolator.step_ua, self.firmware)
