from safeopt_devices.conformance import StimulatorConformance
from safeopt_simulators.firmware.rehastim2 import RehaStim2Emulator
from tests.devices.rehastim2.rig import CONFIG, start_a_list


class TestRehaStim2(StimulatorConformance):
    late_us = 5

    def make_config(self):
        return CONFIG

    def make_emulator(self, config):
        return RehaStim2Emulator(config)

    def make_dirty(self, emulator):
        start_a_list(emulator)
