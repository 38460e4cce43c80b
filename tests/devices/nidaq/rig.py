"""The NI driver on its emulator, with a DS8R's library too where the section has one."""

from safeopt_devices.conformance.rig import Rig, Wire
from safeopt_devices.nidaq.config import NidaqConfig
from safeopt_simulators.firmware.nidaq import NidaqEmulator

ISOLATOR = {"isolator": {"gain": "1 mA/V", "maximum": "10 mA"}}
DS8R = {"ds8r": {"trigger": "ao1"}}


class Ds8rCable(Wire):
    def __init__(self, rig):
        super().__init__(rig.emulator.parts["ds8r"], rig.clock)
        self._rig = rig

    def catch_up(self):
        self._rig.wire.catch_up()


class NidaqRig(Rig):
    def _load_library(self, name):
        if name != "D128API.DLL":
            return super()._load_library(name)
        self.ds8r_cable = Ds8rCable(self)
        return self.emulator.parts["ds8r"].stand_in(self.ds8r_cable)


def make_rig(load=ISOLATOR, **keys):
    config = NidaqConfig(**load, **keys)
    return NidaqRig(config, NidaqEmulator(config))
