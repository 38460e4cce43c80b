from safeopt_devices.conformance import StimulatorConformance
from safeopt_simulators.firmware.pulsepal import PulsePalEmulator
from tests.devices.pulsepal.rig import configure


class TestPulsePal(StimulatorConformance):
    def make_config(self):
        return configure()

    def make_emulator(self, config):
        return PulsePalEmulator(config)

    def make_dirty(self, emulator):
        """Output 1 loops, output 2 rests at -10 V, and every output is still linked to trigger input 1."""
        emulator.receive(bytes.fromhex("d54a11020000" + "d550" + "d5520101"))
