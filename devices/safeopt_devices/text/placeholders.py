"""The names that may stand in braces in a `text` stimulator's commands and replies."""

import re

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")

SCALED: dict[str, tuple[str, int]] = {
    "channel": ("channel", 1),
    "pulses": ("pulses", 1),
    "amplitude_ua": ("amplitude_ua", 1),
    "amplitude_ma": ("amplitude_ua", 10**3),
    "amplitude_a": ("amplitude_ua", 10**6),
    **{
        f"{time}_{unit}": (f"{time}_us", size)
        for time in ("width", "gap", "period")
        for unit, size in (("us", 1), ("ms", 10**3), ("s", 10**6))
    },
}
"""For each: the train's field, and how many of that field's units make one of the placeholder's."""

FIELDS = {name: field for name, (field, _) in SCALED.items()} | {"frequency_hz": "period_us", "polarity": "polarity"}
"""Every placeholder that describes the train, with the field that it carries."""

MEASURED = {"measured_ua": 1, "measured_ma": 10**3, "measured_a": 10**6}
DELIVERED = "delivered_pulses"
ANY = "any"


def names_in(*templates: str | None) -> set[str]:
    return {name for template in templates for name in PLACEHOLDER.findall(template or "")}


def fields_in(*templates: str | None) -> set[str]:
    return {FIELDS[name] for name in names_in(*templates) if name in FIELDS}
