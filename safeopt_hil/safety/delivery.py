"""Whether what a stimulator reports of a train is what it was asked for."""

from safeopt_devices.protocols import Delivery, Train

CURRENT_PERCENT = 10
CURRENT_FLOOR_UA = 5
"""The measured current may be off by the sum of these two: a monitor's own error outweighs 10% of a small current."""


def delivery_problem(train: Train, delivery: Delivery) -> str | None:
    """What went wrong, with the remedy. What the stimulator cannot tell is no problem here."""
    if delivery.pulses is not None and delivery.pulses != train.pulses:
        return (
            f"The stimulator reported {delivery.pulses} pulses for a train of {train.pulses}. "
            "Check it on a dummy load with `safeopt-hil bringup`."
        )
    if delivery.current_ua is None:
        return None
    error_ua = delivery.current_ua - train.amplitude_ua
    if abs(error_ua) <= train.amplitude_ua * CURRENT_PERCENT / 100 + CURRENT_FLOOR_UA:
        return None
    measured = f"The measured current was {delivery.current_ua:g} uA, not the {train.amplitude_ua} uA asked for."
    if error_ua < 0:
        return f"{measured} A lead may be detached, or the electrode's impedance too high. Check the leads."
    return f"{measured} Check the stimulator on a dummy load with `safeopt-hil bringup`."
