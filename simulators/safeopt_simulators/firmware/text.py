"""A line-based stimulator that behaves as its study section says."""

import re
from dataclasses import dataclass
from decimal import Decimal

from safeopt_devices.text.description import ENDINGS, Command, Description
from safeopt_simulators.firmware.base import Emulator, Pulse

_BRACES = re.compile(r"\{(\w+)\}")
_UNITS = {"": 1, "ua": 1, "ma": 1000, "a": 1_000_000, "us": 1, "ms": 1000, "s": 1_000_000}
COMPLIANCE_UV = 400e6
REFUSAL = "ERR"


@dataclass
class _Run:
    held: dict[str, int]
    next_us: int
    count: int = 0
    current_ua: float = 0.0


class TextEmulator(Emulator):
    """Answers ERR to a line that it does not know, a value outside its ranges, and a fire before it is programmed."""

    _input: bytes

    def __init__(self, config: Description) -> None:
        super().__init__()
        self._config = config
        self._steps = {field.partition("_")[0]: steps for field, steps in config.ranges.by_field().items()}
        self._signs = {word: -1 if name == "cathodic" else 1 for name, word in config.polarities.items()}
        commands = (config.stop, config.fire, config.identify, *config.read_back, *config.program, *config.setup)
        self._commands = [(_pattern(command.send), command) for command in commands]
        self._bursts = 0
        self._power_up()

    def receive(self, data: bytes) -> None:
        *lines, self._input = (self._input + data).split(ENDINGS[self._config.terminator])
        for line in lines:
            self._obey(line.decode("latin-1"))

    def advance(self, until_us: int) -> None:
        while self._run is not None and self._run.next_us <= until_us:
            self.now_us = self._run.next_us
            self._tick(self._run)
        self.now_us = until_us

    def next_event_us(self) -> int | None:
        return self._run.next_us if self._run else None

    def reboot(self) -> None:
        self._power_up()
        self._say("# restarted", {})

    @property
    def output_on(self) -> bool:
        return self._run is not None

    def _power_up(self) -> None:
        self._held = {name: steps.low for name, steps in self._steps.items() if steps.low == steps.high}
        if len(self._signs) == 1:
            (self._held["polarity"],) = self._signs.values()
        self._run: _Run | None = None
        self._input = b""

    def _obey(self, line: str) -> None:
        for pattern, command in self._commands:
            if (match := pattern.fullmatch(line)) and self._execute(command, match.groups()):
                if command.expect is not None:
                    self._say(command.expect, self._held)
                self.advance(self.now_us)
                return
        self._say(REFUSAL, {})

    def _execute(self, command: Command, texts: tuple[str, ...]) -> bool:
        given = [self._parse_value(name, text) for name, text in zip(_BRACES.findall(command.send), texts, strict=True)]
        if None in given:
            return False
        self._held.update(pair for pair in given if pair)
        if command is self._config.stop:
            self._run = None
        elif command is self._config.fire:
            if len(self._held) <= len(self._steps):
                return False
            self._bursts += 1
            self._run = _Run(dict(self._held), self.now_us)
        return True

    def _parse_value(self, placeholder: str, text: str) -> tuple[str, int] | None:
        name, _, unit = placeholder.partition("_")
        if name == "polarity":
            return (name, self._signs[text]) if text in self._signs else None
        if not (number := Decimal(text)) and name == "frequency":
            return None
        name, value = ("period", 1_000_000 / number) if name == "frequency" else (name, number * _UNITS[unit])
        return (name, int(value)) if value == int(value) and int(value) in self._steps[name] else None

    def _tick(self, run: _Run) -> None:
        held = run.held
        if run.count == held["pulses"]:
            self._run = None
            if self._config.done is not None:
                self._say(self._config.done, held | {"delivered": run.count, "measured": round(run.current_ua)})
            return
        run.current_ua = min(held["amplitude"], COMPLIANCE_UV / self.load_ohm)
        lead_ua = held["polarity"] * run.current_ua
        phases = ((lead_ua, held["width"]), (0.0, held["gap"]), (-lead_ua, held["width"]))
        self.pulses.append(Pulse(held["channel"], self.now_us, tuple(p for p in phases if p[1]), self._bursts))
        run.count += 1
        run.next_us += held["period"] if run.count < held["pulses"] else 2 * held["width"] + held["gap"]

    def _say(self, template: str, values: dict[str, int]) -> None:
        def text(match: re.Match[str]) -> str:
            name, _, unit = match[1].partition("_")
            if name == "polarity":
                return next((word for word, sign in self._signs.items() if sign == values.get(name)), "0")
            if name == "frequency":
                return f"{Decimal(1_000_000) / values['period']:f}" if "period" in values else "0"
            return "emulated" if name == "any" else f"{Decimal(values.get(name, 0)) / _UNITS.get(unit, 1):f}"

        self.outbox += _BRACES.sub(text, template).encode("ascii") + ENDINGS[self._config.reply_terminator]


def _pattern(template: str) -> re.Pattern[str]:
    parts = _BRACES.split(template)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [r"([\w+-]+)" if name == "polarity" else r"([0-9]{1,20}(?:\.[0-9]{1,20})?)" for name in parts[1::2]]
    return re.compile("".join(parts))
