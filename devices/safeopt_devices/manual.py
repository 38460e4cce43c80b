"""The `manual` router: the operator moves the electrode."""

from pydantic import Field

from safeopt_devices.config import RouterConfig
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.prompt import MAX_TRIES, operator_of
from safeopt_devices.protocols import Identity


class ManualConfig(RouterConfig):
    """`block` is the fewest trials to spend at one position."""

    block: int = Field(20, ge=1)

    def block_trials(self) -> int:
        return self.block

    def build(self, host: Host) -> "ManualRouter":
        return ManualRouter(host)


class ManualRouter:
    """A move is confirmed by the position's name, so that a habitual Enter or "yes" cannot confirm the wrong one."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._placed: str | None = None

    def open(self) -> Identity:
        operator_of(self._host, "manual router")
        self._placed = None
        return Identity("Electrode moved by hand")

    def select(self, trial: int, electrode: str) -> None:
        if electrode == self._placed:
            return
        self._placed = None  # if the question is cut short, the electrode may be anywhere
        operator = operator_of(self._host, "manual router")
        for _ in range(MAX_TRIES):
            typed = operator.ask(f"Move the electrode to {electrode}, then type its name:", self._host.idle)
            if typed.casefold().split() == electrode.casefold().split():
                self._placed = electrode
                return
            operator.say(f"{typed[:40]!r} is not {electrode}. Nothing fires until the electrode is at {electrode}.")
        raise DeviceError(f"The move to {electrode} was not confirmed in {MAX_TRIES} tries. Type {electrode} to do so.")

    def close(self) -> None:
        """Nothing is held."""
