from safeopt_devices.conformance import StimulatorConformance
from safeopt_devices.intan.config import IntanConfig
from safeopt_simulators.firmware.intan import IntanEmulator
from tests.devices.intan.rig import IntanRig


class TestIntan(StimulatorConformance):
    def make_config(self):
        return IntanConfig(sample_rate="30 kHz", current_step="10 uA", channels={"first": "A-000", "last": "D-031"})

    def make_emulator(self, config):
        return IntanEmulator(config)

    def make_rig(self, config, emulator):
        return IntanRig(config, emulator)

    def make_dirty(self, emulator):
        """Another program has left a long train running, on a channel that the study does not use."""
        emulator.receive(
            b"set a-005.stimenabled true;set a-005.source keypressf1;set a-005.pulseortrain pulsetrain;"
            b"set a-005.numberofstimpulses 256;set a-005.pulsetrainperiodmicroseconds 1000000;"
            b"set a-005.firstphaseamplitudemicroamps 500;set a-005.secondphaseamplitudemicroamps 500;"
            b"execute uploadstimparameters a-005;set runmode run;"
        )
        emulator.advance(50_000)
        emulator.receive(b"execute manualstimtriggerpulse f1;")
        assert emulator.in_train
