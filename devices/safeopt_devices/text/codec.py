"""Fills in a `text` stimulator's commands and checks its replies, with no I/O. All arithmetic is exact."""

import re
from decimal import Decimal
from fractions import Fraction

from safeopt_devices.errors import TrainError
from safeopt_devices.protocols import Delivery, Train
from safeopt_devices.text.description import ENDINGS, Description
from safeopt_devices.text.placeholders import ANY, DELIVERED, MEASURED, PLACEHOLDER, SCALED, names_in

_PATTERNS = {ANY: r".*?", DELIVERED: r"[0-9]{1,10}", "polarity": r"[A-Za-z0-9_+-]{1,20}"}
_NUMBER = r"[+-]?(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:[eE][+-]?[0-9]{1,2})?"
MAX_LINE = 500
_EXACT_PERIODS_US = sorted(2**twos * 5**fives for twos in range(20) for fives in range(13))
"""The periods whose frequency is a decimal that ends."""


class Codec:
    def __init__(self, config: Description) -> None:
        self._config = config
        self._capabilities = config.capabilities()
        commands = (*config.program, *config.read_back, config.fire)
        self._in_hertz = "frequency_hz" in names_in(config.done, *(t for c in commands for t in (c.send, c.expect)))

    def check(self, train: Train) -> None:
        self._capabilities.require(train, "text stimulator")
        if self._in_hertz and train.period_us not in _EXACT_PERIODS_US:
            usable = [period for period in _EXACT_PERIODS_US if period in self._capabilities.period_us]
            near = [p for p in usable if p > train.period_us][:1] + [p for p in usable if p < train.period_us][-1:]
            choice = " or ".join(f"{_decimal(Fraction(10**6, period))} Hz" for period in near)
            raise TrainError(
                f"A period of {train.period_us} us has no exact value in Hz to send. Nothing was sent. "
                f"Use {choice or 'a {period_us} placeholder'}."
            )

    def command(self, template: str, train: Train | None = None) -> bytes:
        return self.fill(template, train).encode("ascii") + ENDINGS[self._config.terminator]

    def fill(self, template: str, train: Train | None) -> str:
        """The template with the train's values in it. Any other placeholder stays."""
        values = self._values(train)

        def text(match: re.Match[str]) -> str:
            value = values.get(match[1], match[0])
            return value if isinstance(value, str) else _decimal(value)

        return PLACEHOLDER.sub(text, template)

    def match(self, template: str, line: str, train: Train | None = None) -> Delivery | None:
        """What the line reports, or None if it is not the expected reply. Numbers are compared by value."""
        parts = PLACEHOLDER.split(template.strip())
        literals, names = parts[::2], parts[1::2]
        groups = [f"({_PATTERNS.get(name, _NUMBER)})" for name in names]
        pattern = "".join(re.escape(text) + group for text, group in zip(literals, [*groups, ""], strict=True))
        found = re.fullmatch(pattern, line.strip()) if len(line) <= MAX_LINE else None
        if found is None:
            return None
        values = self._values(train)
        pulses, currents = None, []
        for name, text in zip(names, found.groups(), strict=True):
            if name == DELIVERED:
                pulses = int(text)
            elif name in MEASURED:
                currents.append(float(abs(Fraction(text)) * MEASURED[name]))
            elif name != ANY and values[name] != (text if name == "polarity" else Fraction(text)):
                return None
        asked_ua = train.amplitude_ua if train else 0
        return Delivery(pulses, max(currents, key=lambda current: abs(current - asked_ua), default=None))

    def _values(self, train: Train | None) -> dict[str, Fraction | str]:
        if train is None:
            return {}
        return {
            **{name: Fraction(getattr(train, field), size) for name, (field, size) in SCALED.items()},
            "frequency_hz": Fraction(10**6, train.period_us),
            "polarity": self._config.polarities[train.polarity],
        }


def _decimal(value: Fraction) -> str:
    return f"{Decimal(value.numerator) / Decimal(value.denominator):f}"
