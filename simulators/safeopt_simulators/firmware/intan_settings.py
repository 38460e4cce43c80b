"""RHX's copy of one channel's settings, and what an upload makes of them."""

from safeopt_simulators.firmware.intan_board import NEVER, Registers

Allowed = tuple[str, ...] | range
FLAG = ("False", "True")
_SOURCES = (
    *(f"DigitalIn{number:02d}" for number in range(1, 17)),
    *(f"AnalogIn{number:02d}" for number in range(1, 9)),
    *(f"KeyPressF{number}" for number in range(1, 9)),
)
STREAMS = {f"TCPDataOutputEnabled{band}": (FLAG, "False") for band in ("", "Low", "High", "DC", "Stim")}
"""In the order of their words."""
AMPLIFIER: dict[str, tuple[Allowed, str]] = {
    "StimEnabled": (FLAG, "False"),
    "Source": (_SOURCES, "DigitalIn01"),
    "TriggerEdgeOrLevel": (("Edge", "Level"), "Edge"),
    "TriggerHighOrLow": (("High", "Low"), "High"),
    "Shape": (("Biphasic", "BiphasicWithInterphaseDelay", "Triphasic"), "Biphasic"),
    "Polarity": (("NegativeFirst", "PositiveFirst"), "NegativeFirst"),
    "FirstPhaseAmplitudeMicroAmps": (range(2551), "0"),
    "SecondPhaseAmplitudeMicroAmps": (range(2551), "0"),
    "FirstPhaseDurationMicroseconds": (range(5001), "100"),
    "SecondPhaseDurationMicroseconds": (range(5001), "100"),
    "InterphaseDelayMicroseconds": (range(5001), "100"),
    "PulseOrTrain": (("SinglePulse", "PulseTrain"), "SinglePulse"),
    "NumberOfStimPulses": (range(257), "2"),
    "PulseTrainPeriodMicroseconds": (range(1_000_001), "10000"),
    "RefractoryPeriodMicroseconds": (range(1_000_001), "1000"),
    "PostTriggerDelayMicroseconds": (range(500_001), "0"),
    **STREAMS,
}
BOARD_INPUT: dict[str, tuple[Allowed, str]] = {"TCPDataOutputEnabled": (FLAG, "False")}


class Items(dict[str, str]):
    """Values by name, as RHX prints them."""

    def __init__(self, table: dict[str, tuple[Allowed, str]]) -> None:
        super().__init__({name: default for name, (_, default) in table.items()})
        self._table = table
        self.names = {name.lower(): name for name in table}

    def assign(self, name: str, text: str) -> str:
        """Gives RHX's complaint, if it has one. The old value then stays."""
        allowed = self._table[name][0]
        if isinstance(allowed, range):
            acceptable, number = f"[ {allowed[0]} , {allowed[-1]} ]", _number(text)
            value = f"{number:g}" if allowed[0] <= number <= allowed[-1] else None
        else:
            acceptable = "True;False" if allowed is FLAG else "".join(f"{each};" for each in allowed)
            value = next((each for each in allowed if each.lower() == text), None)
        if value is None:
            return f"Invalid value for {name} command. Acceptable: {acceptable}"
        self[name] = value
        return ""


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return -1.0


def steps(items: Items, step_ua: float) -> tuple[int, int]:
    """Of the first phase and the second, before any limit."""
    first, second = (float(items[f"{phase}PhaseAmplitudeMicroAmps"]) for phase in ("First", "Second"))
    return int(first / step_ua + 0.5), int(second / step_ua + 0.5)


def uploaded(items: Items, before: Registers, rate_hz: int, step_ua: float) -> Registers:
    """Times are rounded to samples and currents to steps. A phase of more than 255 steps becomes 0."""

    def samples(name: str) -> int:
        return int(float(items[f"{name}Microseconds"]) * rate_hz / 1e6 + 0.5)

    is_train = items["PulseOrTrain"] == "PulseTrain"
    pulses = int(float(items["NumberOfStimPulses"])) if is_train else 1
    first, second = (each * (each <= 255) for each in steps(items, step_ua))
    sign = -1 if items["Polarity"] == "NegativeFirst" else 1
    if not pulses:  # the hardware keeps its count and its polarity
        pulses, sign = before.pulses, 1 if before.phases and before.phases[0][0] > 0 else -1
    lead, recovery = (sign * first, samples("FirstPhaseDuration")), (-sign * second, samples("SecondPhaseDuration"))
    shapes = {
        "Biphasic": (lead, recovery),
        "BiphasicWithInterphaseDelay": (lead, (0, samples("InterphaseDelay")), recovery),
        "Triphasic": (lead, recovery, lead),
    }
    return Registers(
        enabled=items["StimEnabled"] == "True",
        source=items["Source"],
        pulses=pulses,
        delay=samples("PostTriggerDelay"),
        period=samples("PulseTrainPeriod") if is_train else NEVER,
        refractory=samples("RefractoryPeriod"),
        phases=tuple(phase for phase in shapes[items["Shape"]] if phase[1]),
    )
