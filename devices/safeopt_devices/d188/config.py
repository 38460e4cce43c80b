"""The `d188` section of a study."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from safeopt_devices.config import RouterConfig, StimulatorConfig
from safeopt_devices.d188.codec import CHANNELS
from safeopt_devices.d188.driver import D188
from safeopt_devices.d188.wiring import Wiring, fold
from safeopt_devices.digitimer import Address
from safeopt_devices.host import Host
from safeopt_devices.protocols import Router
from safeopt_devices.units import parse_whole


def _channel(typed: object) -> int:
    if not 1 <= (channel := parse_whole(typed)) <= CHANNELS:
        raise ValueError(f"the D188 has no channel {channel}. Use 1 to {CHANNELS}")
    return channel


def _spare(typed: object) -> int | str:
    return "none" if fold(str(typed)) == "none" else _channel(typed)


class D188Config(RouterConfig):
    """A Digitimer D188, over USB. `port` is its serial number, needed only if several are connected.

    `spare` is a channel with a resistor on it, which is selected before and after the run.
    """

    driver: str = "d188"
    port: Address = None
    channels: dict[str, Annotated[int, BeforeValidator(_channel)]] = Field(min_length=1)
    spare: Annotated[int | Literal["none"], BeforeValidator(_spare)] | None = None

    @model_validator(mode="after")
    def _one_to_one(self) -> Self:
        if len({*self.channels.values(), self.spare}) <= len(self.channels):
            raise ValueError("a channel is named twice. Give each electrode, and the spare, one of its own")
        if len(set(map(fold, self.channels))) < len(self.channels):
            raise ValueError("an electrode is named twice, in different spellings. Keep one")
        return self

    def check_electrode(self, name: str) -> None:
        if fold(name) not in map(fold, self.channels):
            raise ValueError(f"the D188 has no channel for {name}. Add it to the router's channels")

    def check_stimulator(self, stimulator: StimulatorConfig) -> None:
        if self.spare is None and getattr(stimulator, "isolator", None):
            raise ValueError(
                "while no channel is selected, an isolator such as the DS5 builds up a voltage, and the next electrode "
                "gets a spike. Put a resistor on a free channel and name it, as in spare: 8. If your isolator's maker "
                "rules that out, write spare: none"
            )

    def wiring(self) -> Wiring:
        return Wiring(self.channels, None if self.spare == "none" else self.spare)

    def build(self, host: Host) -> Router:
        return D188(host, self.port, self.wiring())
