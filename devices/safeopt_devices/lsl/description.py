"""What a stream says of itself, checked against the study. No I/O."""

from safeopt_devices.emg.levels import VOLTS, sample_unit
from safeopt_devices.emg.metrics import NEAR_CLIPPING
from safeopt_devices.errors import ProtocolError
from safeopt_devices.lsl.inlet import Stream
from safeopt_devices.lsl.settings import LslSettings

USUAL_FULL_SCALE_V = (0.0005, 0.5)
"""The input ranges of EMG amplifiers. They span a factor of 1000, so a usual `clips_at` fits just one unit."""
FEWEST_STEPS = 100
"""A stream of whole numbers needs this many of them within `clips_at` to show a response."""


def checked_columns(stream: Stream, config: LslSettings) -> list[int]:
    """Where the timing channel and each signal lie in a sample. ProtocolError if the stream does not fit the study."""
    timing = column(stream, config.timing.channel)
    columns = {signal: column(stream, config.channel_of(signal)) for signal in config.signals}
    _check_format(stream, config.clips_at)
    for signal, at in columns.items():
        if config.marker and at == timing:
            raise ProtocolError(f"{signal} and the marker are both on channel {at + 1}. Give each its own `channel`.")
        if config.channel_of(signal) == str(at + 1):
            _check_label(stream, signal, at)
        if stream.units:
            _check_unit(stream, config, signal, stream.units[at])
    return [timing, *columns.values()]


def column(stream: Stream, channel: str) -> int:
    """Where a channel, given by its label or its number from 1, lies in a sample."""
    matches = _labelled(stream, channel) | {at for at in range(len(stream.labels)) if channel == str(at + 1)}
    if len(matches) == 1:
        return matches.pop()
    channels = ", ".join(f"{at} {label}".strip() for at, label in enumerate(stream.labels, 1))
    raise ProtocolError(
        f"The LSL stream {stream.name!r} has {'more than one' if matches else 'no'} channel {channel!r}. "
        f"Give a `channel` that means just one of: {channels}."
    )


def _labelled(stream: Stream, name: str) -> set[int]:
    return {at for at, label in enumerate(stream.labels) if label.strip().casefold() == name.strip().casefold()}


def _check_label(stream: Stream, signal: str, at: int) -> None:
    if (namesakes := _labelled(stream, signal)) and at not in namesakes:
        raise ProtocolError(
            f"The study reads {signal} from channel {at + 1}, but the LSL stream {stream.name!r} gives that name to "
            f"channel {min(namesakes) + 1}. Correct the `channel`, or the labels in the amplifier's software."
        )


def _check_unit(stream: Stream, config: LslSettings, signal: str, text: str) -> None:
    if (unit := sample_unit(text)) is None or unit == config.unit:
        return
    says = f"The LSL stream {stream.name!r} says that {signal} is in {text}"
    remedy = f"Give `divisor`, `clips_at` and the other levels in {unit}, and set `unit: {unit}`."
    if config.unit is not None:
        raise ProtocolError(f"{says}, but the study's levels are in {config.unit}. {remedy}")
    least_v, most_v = USUAL_FULL_SCALE_V
    if unit in VOLTS and not least_v <= config.clips_at * VOLTS[unit] < most_v:
        raise ProtocolError(
            f"{says}. The study names no unit, and {config.clips_at:g} {unit} is an unlikely `clips_at`. {remedy}"
        )


def _check_format(stream: Stream, clips_at: float) -> None:
    largest = stream.largest_integer
    if largest is not None and not FEWEST_STEPS <= NEAR_CLIPPING * clips_at <= largest:
        raise ProtocolError(
            f"The LSL stream {stream.name!r} sends whole numbers of up to {largest}, which does not fit a `clips_at` "
            f"of {clips_at:g}. Give `divisor`, `clips_at` and the other levels in the stream's own numbers."
        )
