"""The D188's driver and emulator. Buffers are typed from the maker's header."""

import pytest

import safeopt_configs
from safeopt_devices import DeviceError, ProtocolError
from safeopt_devices.clock import VirtualClock
from safeopt_devices.conformance.rig import Wire
from safeopt_devices.d188.config import D188Config
from safeopt_devices.host import Host
from safeopt_hil import load_study, run_study
from safeopt_hil.domain.errors import StudyError
from safeopt_simulators.bench import Bench
from safeopt_simulators.firmware.d188 import D188Emulator
from safeopt_simulators.spinal import SpinalCord
from tests.study.samples import PULSEPAL, STIMJIM, rat

CHANNELS = {"L2": 3, "L4": 4, "S1": 8}


class Selector:
    def __init__(self, **keys):
        config, clock = D188Config(**{"channels": CHANNELS} | keys), VirtualClock()
        self.connected = []
        self.emulator = D188Emulator(config, self.connected.append)
        self.wire = Wire(self.emulator, clock)
        self.router = config.build(Host(clock, load_library=lambda name: self.emulator.stand_in(self.wire)))

    @property
    def written(self):
        return [call.hex(" ", -4) for call in self.wire.calls if call]


def opened(**keys):
    rig = Selector(**keys)
    rig.router.open()
    rig.wire.calls.clear()
    return rig


@pytest.mark.parametrize(("electrode", "mask"), [("L2", "04"), ("L4", "08"), (" s1", "80")])
def test_a_channel_is_written_as_its_bit_and_is_connected_by_the_time_select_returns(electrode, mask):
    rig = opened()
    rig.router.select(1, electrode)
    assert rig.written == [f"01000000 d2040000 00000000 00000000 01{mask}010a 00000000"]
    assert rig.connected[-1] == electrode.strip().upper()


def test_the_owners_lamps_and_unaligned_delay_are_kept():
    rig = Selector()
    rig.emulator.live.indicator, rig.emulator.live.delay = 0, 0x1234
    assert rig.router.open().detail == "serial number 1234, firmware 1.2.3.4"
    assert rig.written[-1].endswith("01000034 12000000")
    assert (rig.emulator.live.mode, rig.emulator.live.delay) == (1, 0x1234)


def test_the_same_electrode_is_read_back_and_not_switched_again():
    rig = opened()
    for trial in (1, 2):
        rig.router.select(trial, "L2")
    assert len(rig.written) == 1
    rig.emulator.press_key(4)
    rig.wire.sleep(0.1)
    with pytest.raises(ProtocolError, match="is channel 4, and should be channel 3"):
        rig.router.select(3, "L2")


def test_a_selection_that_does_not_take_is_a_fault():
    rig = opened()
    rig.emulator.apply = lambda state: True
    with pytest.raises(ProtocolError, match="is no channel, and should be channel 3"):
        rig.router.select(1, "L2")


def test_a_restart_loses_the_selection_and_is_a_fault():
    rig = opened()
    rig.router.select(1, "L2")
    rig.emulator.reboot()
    rig.wire.sleep(3.0)
    with pytest.raises(ProtocolError, match="restarted"):
        rig.router.confirm()


def test_with_no_spare_no_channel_is_left_on_and_the_library_is_released():
    rig = opened()
    rig.router.select(1, "L4")
    rig.router.close()
    rig.wire.sleep(0.001)
    assert (rig.emulator.channel, rig.emulator.in_use) == (None, False)
    with pytest.raises(DeviceError, match="not open"):
        rig.router.select(2, "L4")


def test_with_a_spare_some_channel_is_on_at_all_times():
    rig = Selector(spare="5")
    rig.router.open()
    for electrode in ("L2", "L4"):
        rig.router.select(1, electrode)
    rig.router.close()
    assert [call.split()[4][2:4] for call in rig.written] == ["10", "04", "08", "10"]


def test_an_unknown_mode_is_refused_by_its_firmware_and_nothing_is_written():
    rig = Selector()
    rig.emulator.live.mode = 9
    with pytest.raises(ProtocolError, match=r"firmware 1\.2\.3\.4: it reports mode 9"):
        rig.router.open()
    rig.router.close()
    assert not rig.written


def routed(router, stimulator="{driver: stimjim}"):
    return rat(STIMJIM, f"{stimulator}\nrouter: {{driver: d188, {router}}}")


@pytest.mark.parametrize(
    ("router", "words"),
    [
        ("channels: {L2: 1, L4: 9}", "no channel 9"),
        ("channels: {L2: 1, L4: 1}", "named twice"),
        ("channels: {L2: 1, L4: 2}, spare: 2", "named twice"),
        ("channels: {L2: 1, l2: 2, L4: 3}", "twice"),
        ("channels: {L2: 1}", "no channel for L4"),
    ],
)
def test_a_doubtful_map_of_channels_is_refused(router, words):
    with pytest.raises(StudyError, match=words):
        routed(router)


def test_behind_an_analogue_isolator_it_needs_a_spare_or_word_that_there_is_none():
    with pytest.raises(StudyError, match="DS5"):
        routed("channels: {L2: 1, L4: 2}", PULSEPAL)
    assert routed("channels: {L2: 1, L4: 2}, spare: 8", PULSEPAL).router.spare == 8
    assert routed("channels: {L2: 1, L4: 2}, spare: None", PULSEPAL).router.spare == "none"


def test_a_key_on_the_makers_panel_during_a_rest_fires_nothing(tmp_path):
    study = load_study(safeopt_configs.path("ds8r"))
    bench = Bench(study, SpinalCord(study))
    host = bench.host()
    sensors = bench.sensors(host)
    arm = sensors[0].arm

    def arm_and_press(trial, train):
        arm(trial, train)
        if trial == 3:
            bench.libraries["router"].press_key(8)

    sensors[0].arm = arm_and_press
    summary = run_study(bench.study, host=host, sensors=sensors, out=tmp_path / "run", report=False).summary
    assert (summary["ended"], len(bench.trains), bench.output_on) == ("fault", 2, False)
    assert "is channel 8" in summary["reason"]
