"""What the words and the unit in a column's header say of it."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from safeopt_devices.signal_units import factor, is_known, unit_named
from safeopt_devices.units import unit_of
from safeopt_hil.study.problems import folded, spelled

NUMBER_NAMES = {
    "amplitude": "amplitude amp ampl current intensity strength pulseamplitude currentamplitude stim stimulus",
    "pulse_width": "pulsewidth width pw phasewidth pulseduration phaseduration",
    "frequency": "frequency freq pulsefrequency",
    "pulses": "pulses npulses pulsecount",
    "gap": "gap interphasegap",
}
"""The whole names of the numbers of a setting."""
LABEL_WORDS = {
    "electrode": "electrode configuration config site position location contact channel",
    "polarity": "polarity",
    "subject": "subject animal participant patient",
}
"""The last word of a label's header, as in `compound_position`. If a table has several, the first here counts."""

_FILLERS = frozenset(["stim", "stimulus", "stimulation", "id", "no", "nr", "number", "name", "label", "of", "in"])
_MEASURE = r"[\s_]+(auc|pkpk|p2p|area|rms|[uµμm]?v(?:[\s_*·]?[uµμm]?s)?)"
_JOINED_UNIT = re.compile(r"(amp|amplitude|current|intensity|width|gap|freq|frequency)([uµμm][as]|hz)$", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[]([^(\[]{1,20})[)\]]$")
_VOLTAGE = re.compile(r"[\s_]([uµμm]?v(?:[\s_*·]?[uµμm]?s)?)$", re.IGNORECASE)
_LONGEST = 200


@dataclass(frozen=True)
class Header:
    """`Stimulation amplitude (µA)` has the one word `amplitude`, and the unit `µA`."""

    words: tuple[str, ...]
    unit: str

    @classmethod
    def of(cls, text: str) -> "Header":
        spaced = _JOINED_UNIT.sub(r"\1 \2", text[:_LONGEST])
        spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", spaced)  # stimAmplitude
        spaced = re.sub(r"(?i) ([uµμm]) ([as])$", r" \1\2", spaced)  # Amplitude U A
        words = re.findall(r"[^\W_]+", spaced)
        unit = words.pop() if len(words) > 1 and unit_of(f"1 {words[-1]}") else ""
        words = [word.casefold() for word in words]
        return cls(tuple(word for word in words if word not in _FILLERS) or tuple(words[:1]) or ("",), unit)

    @property
    def name(self) -> str:
        return "".join(self.words)

    def names(self, axis: str) -> bool:
        return self.name.removeprefix("stim") in NUMBER_NAMES[axis].split() or self.name in NUMBER_NAMES[axis].split()

    @property
    def amplitude_rank(self) -> int:
        """How surely it is the amplitude; 0 if not at all. A unit of current says more than the name does.

        The A of `Muscle A` is no unit, and `MEP amplitude (mV)` is a response.
        """
        named = self.names("amplitude")
        is_current = unit_of(f"1 {self.unit}") == "uA" and (named or len(self.unit) > 1)
        return 2 * is_current + named


def names_a_measure(header: str) -> bool:
    """Whether it ends in a voltage, or in a measure of EMG such as `_auc`."""
    return re.search(rf"{_MEASURE}\s*$", re.sub(r"[()\[\]]", " ", header[:_LONGEST]), re.IGNORECASE) is not None


def split_unit(header: str) -> tuple[str, str]:
    """A response's name, and its unit if the header gives one: in brackets or, for a voltage, as its last words.

    The letter of `Muscle (A)` or of `site N` is no unit.
    """
    header = header[:_LONGEST].strip()
    if (found := _BRACKETED.search(header)) and is_known(unit := found[1]) and unit_named(unit) not in ("A", "m", "s"):
        return header[: found.start()].strip(" _") or header, unit_named(unit)
    if (found := _VOLTAGE.search(header)) and any(factor(unit := found[1].replace("_", ""), v) for v in ("V", "V*s")):
        return header, unit_named(unit)
    return header, ""


def headers_for(name: str, headers: Collection[str]) -> list[str]:
    """The headers that a name may stand for, forgiving letter case and a suffix such as `_auc` or ` (uV)`."""
    if found := spelled(name, headers):
        return [found]
    suffix = re.compile(rf"({_MEASURE}|\s*[(\[][^(\[]*[)\]])+$", re.IGNORECASE)
    return [header for header in headers if folded(suffix.sub("", header[:_LONGEST])) == folded(name)]
