"""Which electrode is on which of a D188's channels, whether USB or logic lines switch it."""

from collections.abc import Mapping

from safeopt_devices.errors import DeviceError


def fold(name: str) -> str:
    """Without its letter case and spacing."""
    return "".join(name.casefold().split())


class Wiring:
    """`spare` is selected before and after the run. None selects no channel."""

    def __init__(self, channels: Mapping[str, int], spare: int | None) -> None:
        self._channels = {fold(name): channel for name, channel in channels.items()}
        self.spare = spare

    def channel(self, electrode: str) -> int:
        if (channel := self._channels.get(fold(electrode))) is None:
            raise DeviceError(f"The D188 has no channel for {electrode}. Nothing was sent. Add it to `channels`.")
        return channel
