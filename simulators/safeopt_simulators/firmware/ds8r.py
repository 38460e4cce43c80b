"""A Digitimer DS8R, from the maker's manual, reference and header.

Where they are silent, it does what is worst for a driver: a trigger uses the settings from before its write, a demand
above the limit is clipped, a pulse out of compliance counts as delivered, and disabling cuts a pulse short.
"""

from ctypes import Structure, c_int32, c_uint32
from typing import Any

from safeopt_devices.config import StimulatorConfig
from safeopt_simulators.firmware.base import Pulse
from safeopt_simulators.firmware.digitimer import DigitimerEmulator, record_of
from safeopt_simulators.firmware.playback import Playback, cut_short, held_to

COMPLIANCE_V, MOST_JOULES = 400, 0.3
USB_LATENCIES_US = (2000, 500, 5000, 1200)
"""From a trigger over USB to its pulse, in turn. The maker says only that it varies."""
_BITS = {"enable": 2, "mode": 3, "polarity": 3, "source": 3, "zero": 2, "trigger": 2, "no_buzzer": 2}
_VALID = {
    "enable": (1, 2),
    "mode": (1, 2),
    "polarity": (1, 2, 3),
    "source": (1, 2),
    "no_buzzer": (0, 1),
    "demand": range(10_001),
    "width": range(50, 2001, 10),
    "recovery": range(10, 101),
    "dwell": (1, *range(10, 991, 10)),
}


class State(Structure):
    _fields_ = (
        *((name, c_uint32, bits) for name, bits in _BITS.items()),
        ("reserved", c_uint32, 15),
        *((name, c_int32) for name in ("demand", "width", "recovery", "dwell")),
        *((name, c_uint32) for name in ("pulses", "out_of_compliance", "too_fast", "flags")),
    )


class Ds8rEmulator(DigitimerEmulator):
    """Changing `live` stands for the front panel. `limit` is the operator's current limit, in tenths of a mA."""

    library, prefix, record = "D128API.DLL", "DGD128", record_of(State)

    def __init__(self, config: StimulatorConfig | None = None) -> None:
        super().__init__(config.port if config else None)
        self.live = State(enable=1, mode=1, polarity=1, source=1, demand=100, width=500, recovery=100, dwell=1)
        self.limit = 10_000
        self.analogue_v = 0.0
        self._playback = Playback(self._record)
        self._enablings = self._triggers = 0

    @property
    def output_on(self) -> bool:
        return bool(self.live.enable == 2)

    def state(self) -> State:
        return self.live

    def apply(self, state: Any) -> bool:
        kept = {name: 2**bits - 1 for name, bits in _BITS.items()}
        changes = {name: value for name in _VALID if (value := getattr(state, name)) != kept.get(name, -1)}
        if any(value not in _VALID[name] for name, value in changes.items()):
            return False
        before = State.from_buffer_copy(self.live)
        for name, value in changes.items():
            setattr(self.live, name, min(value, self.limit) if name == "demand" else value)
        if self.live.enable == 1:
            self._playback.cut(self.now_us)
        elif before.enable == 1:
            self.live.pulses = self.live.out_of_compliance = self.live.too_fast = 0
            self._enablings += 1
        if state.trigger == 1:
            self._triggers += 1
            self._trigger(USB_LATENCIES_US[self._triggers % len(USB_LATENCIES_US)], before)
        return True

    def rear_trigger(self) -> None:
        """A rising edge on the rear input, or a press of the button or the foot switch."""
        self._trigger(0, self.live)

    def advance(self, until_us: int) -> None:
        self._playback.advance(until_us)
        self.now_us = until_us

    def next_event_us(self) -> int | None:
        return self._playback.next_event_us

    def reboot(self) -> None:
        """The settings survive."""
        super().reboot()
        self._playback.cut(self.now_us)
        self.live.enable, self.live.pulses, self.live.out_of_compliance, self.live.too_fast = 1, 0, 0, 0

    def _trigger(self, delay_us: int, settings: State) -> None:
        if not self.output_on:
            return
        if self._playback.next_event_us is not None:
            self.live.too_fast += 1
            return
        tenths = settings.demand if settings.source == 1 else self.analogue_v / 10 * self.limit
        negative = settings.polarity == 2 or (settings.polarity == 3 and self.live.pulses % 2)
        first_ua = tenths * (-100.0 if negative else 100.0)
        phases = [(first_ua, settings.width)]
        if settings.mode == 2:
            second = -first_ua * settings.recovery / 100, round(settings.width * 100 / settings.recovery)
            phases += [(0.0, settings.dwell), second]
        self._playback.play([Pulse(1, self.now_us + delay_us, tuple(phases), self._enablings)])

    def _record(self, asked: Pulse) -> None:
        pulse = held_to(asked, COMPLIANCE_V * 1e6 / self.load_ohm)
        self.live.pulses += 1
        self.live.out_of_compliance += pulse != asked
        joules_left, elapsed_us = MOST_JOULES, 0
        for ua, us in pulse.phases:
            joules = (ua / 1e6) ** 2 * self.load_ohm * us / 1e6 if ua else 0.0
            if joules > joules_left + 1e-12:
                pulse = cut_short(pulse, elapsed_us + int(us * joules_left / joules))
                self.live.flags |= 1
                break
            joules_left, elapsed_us = joules_left - joules, elapsed_us + us
        self.pulses.append(pulse)
