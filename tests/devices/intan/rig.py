"""The Intan's driver on its emulator, with both of its sockets."""

from safeopt_devices.conformance.rig import Rig
from safeopt_devices.emulated import MemoryPort
from safeopt_devices.intan.config import IntanConfig
from safeopt_simulators.firmware.intan import IntanEmulator


class StreamPort(MemoryPort):
    """Time passes for the whole controller, and the bytes are those of its waveform socket."""

    def __init__(self, rig):
        super().__init__(rig.emulator.stream, rig.clock)
        self._rig = rig
        self.emulator.transmit()

    def catch_up(self):
        self._rig.wire.catch_up()


class IntanRig(Rig):
    def _open_port(self, settings):
        return StreamPort(self) if settings.url.endswith(":5001") else super()._open_port(settings)


def make_rig(**keys):
    keys = {"sample_rate": "30 kHz", "current_step": "10 uA", "channels": {"a": "A-000", "b": "A-002"}} | keys
    config = IntanConfig(**keys)
    return IntanRig(config, IntanEmulator(config))
