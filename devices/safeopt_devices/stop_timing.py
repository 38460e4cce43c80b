"""When to send a stop to a device that obeys it even inside a pulse, and so would leave that pulse unbalanced."""

from safeopt_devices.protocols import Train

MARGIN_S = 0.002
"""How far the computer may be wrong about when a train began."""
HOLD_S = 0.03
"""The longest that a stop is held back for a pulse to end."""


def until_between_pulses(train: Train, elapsed_s: float) -> float:
    """How long to hold back a stop, this long after the train began. Not above 0 if it can go at once."""
    period_s, pulse_s = train.period_us / 1e6, train.pulse_us / 1e6
    margin_s = min(MARGIN_S, (period_s - pulse_s) / 2)
    return min(pulse_s + 2 * margin_s - (elapsed_s + margin_s) % period_s, HOLD_S)
