"""The D188's driver. A selection counts only once it has been read back."""

from contextlib import suppress

from safeopt_devices.d188 import codec
from safeopt_devices.d188.wiring import Wiring
from safeopt_devices.digitimer import Unit
from safeopt_devices.errors import DeviceError
from safeopt_devices.host import Host
from safeopt_devices.protocols import Identity


class D188:
    def __init__(self, host: Host, port: str | None, wiring: Wiring) -> None:
        self._host, self._port, self._wiring = host, port, wiring
        self._unit: Unit | None = None
        self._held: codec.State | None = None

    def open(self) -> Identity:
        if self._unit is not None:
            raise DeviceError("The D188 is already open. Close it first.")
        unit = self._unit = Unit(self._host, codec.MODEL, self._port)
        identity = unit.open(self._host.idle)
        found = codec.decode(unit.read(self._host.idle))
        if found.mode not in codec.MODES:
            unit.reject(f"This driver does not know a D188 with {identity.detail}: it reports mode {found.mode}.")
        self._switch(unit, found.selecting(self._wiring.spare))
        return identity

    def select(self, trial: int, electrode: str) -> None:
        unit, held = self._opened()
        if (wanted := held.selecting(self._wiring.channel(electrode))) != held:
            self._switch(unit, wanted)
        else:
            self.confirm()

    def confirm(self) -> None:
        """The number keys of the maker's control panel switch channels at any time."""
        unit, held = self._opened()
        found = codec.decode(unit.read(self._host.idle))
        if (found.mode, found.mask) != (held.mode, held.mask):
            unit.reject(
                f"The selection of {unit.name} is {found}, and should be {held}. It has restarted, or was switched "
                "by someone else. Check its power, and close Digitimer's control panel."
            )

    def close(self) -> None:
        """The interlock has stopped the stimulator by now."""
        unit, held, self._unit, self._held = self._unit, self._held, None, None
        if unit is not None:
            with suppress(DeviceError):
                if held is not None:
                    unit.write(held.selecting(self._wiring.spare).message(), stopping=True)
            unit.close()

    def _switch(self, unit: Unit, wanted: codec.State) -> None:
        """The wait for a fresh read-back far outlasts the 1 ms in which two channels can be connected."""
        self._held = wanted
        unit.write(wanted.message(), self._host.idle)
        self.confirm()

    def _opened(self) -> tuple[Unit, codec.State]:
        if self._unit is None or self._held is None:
            raise DeviceError("The D188 is not open. Open it first.")
        return self._unit, self._held
