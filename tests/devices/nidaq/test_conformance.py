from safeopt_devices.conformance import StimulatorConformance
from safeopt_devices.nidaq.config import NidaqConfig
from safeopt_simulators.firmware.nidaq import NidaqEmulator
from tests.devices.nidaq.rig import DS8R, ISOLATOR, NidaqRig


class TestIsolator(StimulatorConformance):
    def make_config(self):
        return NidaqConfig(**ISOLATOR, channels={"a": "ao0", "b": "ao1"})

    def make_emulator(self, config):
        return NidaqEmulator(config)

    def make_rig(self, config, emulator):
        return NidaqRig(config, emulator)

    def make_dirty(self, emulator):
        emulator.set_output(1, 4.0)


class TestDs8r(TestIsolator):
    def make_config(self):
        return NidaqConfig(**DS8R)

    def make_emulator(self, config):
        emulator = NidaqEmulator(config)
        emulator.load_ohm = 300  # low enough for its whole ampere
        return emulator

    def make_dirty(self, emulator):
        emulator.parts["ds8r"].live.enable = 2
        super().make_dirty(emulator)
