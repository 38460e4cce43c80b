"""The DS8R's driver and emulator. Words and buffers are typed from the maker's reference and header."""

import ctypes
import math
import struct
import threading
from dataclasses import replace
from itertools import pairwise

import pytest

import safeopt_configs
from safeopt_devices import DeviceError, Interrupted, LinkError, ProtocolError, Train, TrainError
from safeopt_devices.clock import SystemClock
from safeopt_devices.conformance import Rig, StimulatorConformance
from safeopt_devices.ds8r.config import Ds8rConfig
from safeopt_devices.ds8r.driver import Ds8r
from safeopt_devices.host import Host
from safeopt_hil import run_study
from safeopt_hil.domain.errors import InputError
from safeopt_simulators.firmware.digitimer import record_of
from safeopt_simulators.firmware.ds8r import Ds8rEmulator, State

PULSE = Train(channel=1, amplitude_ua=25_000, width_us=500, gap_us=10, period_us=25_000, pulses=1)
WHOLE = ((-25_000, 500), (0, 10), (25_000, 500))
DISABLE = (0x7FFD, -1, -1, -1, -1)


class TestDs8r(StimulatorConformance):
    def make_config(self):
        return Ds8rConfig()

    def make_emulator(self, config):
        emulator = Ds8rEmulator(config)
        emulator.load_ohm = 300  # so that 400 V can drive the whole 1 A
        return emulator

    def make_dirty(self, emulator):
        emulator.live.enable = 2


def unopened(**keys):
    return Rig(Ds8rConfig(**keys), Ds8rEmulator())


def opened():
    rig = unopened()
    rig.driver.open()
    rig.wire.calls.clear()
    return rig


def writes(rig):
    """Control, demand, width, recovery and dwell, from offset 16 of each buffer that was written."""
    return [struct.unpack_from("<5i", call, 16) for call in rig.wire.calls if call]


def is_trigger(call):
    return bool(call) and struct.unpack_from("<i", call, 16)[0] >> 13 & 3 == 1


def before_call(rig, wanted, act):
    """Act once, just before the first call that is wanted reaches the device."""
    forward, acts = rig.wire.call, [act]

    def call(request, job):
        if acts and wanted(request):
            acts.pop()()
        return forward(request, job)

    rig.wire.call = call


def test_a_pulse_is_set_disabled_then_enabled_then_triggered_once_and_disabled():
    rig = opened()
    assert rig.deliver(PULSE).pulses == 1
    settings = (250, 500, 100, 10)
    assert writes(rig) == [(0x149, *settings), (0x14A, *settings), (0x214B, *settings), DISABLE]
    assert {(len(call), call[:8].hex()) for call in rig.wire.calls if call} == {(52, "01000000d2040000")}
    assert [pulse.phases for pulse in rig.pulses()] == [WHOLE]


@pytest.mark.parametrize(
    ("change", "written"),
    [
        ({"polarity": "anodic"}, (0x129, 250, 500, 100, 10)),
        ({"asymmetry": 10, "gap_us": 1}, (0x149, 250, 500, 10, 1)),
        ({"monophasic": True, "gap_us": 0}, (0x145, 250, 500, -1, -1)),
    ],
)
def test_each_waveform_as_the_reference_writes_it(change, written):
    rig = opened()
    rig.driver.program(replace(PULSE, **change))
    assert writes(rig) == [written]


def test_off_is_enable_1_and_an_enabled_output_is_not_taken_for_off():
    """Public clients write 2 or 0 for off, and the header's signed fields read 2 as -2."""
    rig = opened()
    assert rig.driver.stop()
    assert writes(rig) == [DISABLE]
    rig.emulator.live.enable, rig.emulator.apply = 2, lambda state: True
    assert not rig.driver.stop()


def test_the_rear_trigger_is_dead_during_the_rest():
    rig = opened()
    rig.driver.program(PULSE)
    rig.emulator.rear_trigger()
    rig.host.wait(1.0)
    assert not rig.pulses()


def test_a_read_within_100_ms_is_an_old_one_so_the_driver_waits():
    rig, times = opened(), []
    forward = rig.wire.call
    rig.wire.call = lambda request, job: (times.append((rig.clock.now(), request)), forward(request, job))[1]
    rig.deliver(PULSE)
    wrote = [at for at, request in times if request]
    assert all(later - earlier > 0.1 for earlier, later in pairwise(wrote))


def test_a_trigger_whose_reply_is_lost_is_never_sent_again():
    """The maker's proxy library tries five times."""
    rig = opened()
    rig.wire.loses_reply = lambda: is_trigger(rig.wire.calls[-1])
    with pytest.raises(LinkError, match="100011"):
        rig.deliver(PULSE)
    assert rig.driver.stop()
    assert sum(map(is_trigger, rig.wire.calls)) == len(rig.pulses()) == 1


def test_a_stop_waits_for_the_longest_pulse_to_end_and_is_still_within_50_ms():
    rig = opened()
    rig.driver.program(replace(PULSE, width_us=2000, gap_us=990, asymmetry=10))
    before_call(rig, is_trigger, rig.host.abort.set)
    with pytest.raises(Interrupted):
        rig.driver.fire(rig.host.abort)
    asked, sent = rig.clock.now(), []
    before_call(rig, bool, lambda: sent.append(rig.clock.now()))
    assert rig.driver.stop()
    assert sent[0] - asked < 0.05
    assert [pulse.phases for pulse in rig.pulses()] == [((-25_000, 2000), (0, 990), (2500, 20_000))]


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("source", 2, "analogue input"),
        ("polarity", 3, "alternating"),
        ("flags", 1, "300 mJ"),
        ("flags", 2, "hardware error"),
        ("mode", 4, r"does not know a DS8R with serial number 1234, firmware 1\.2\.3\.4"),
    ],
)
def test_a_unit_in_a_state_that_cannot_be_trusted_is_disabled_and_refused(field, value, words):
    rig = unopened()
    rig.emulator.live.enable = 2
    setattr(rig.emulator.live, field, value)
    with pytest.raises(ProtocolError, match=words):
        rig.driver.open()
    assert writes(rig) == [DISABLE]
    assert not rig.emulator.output_on


def test_a_record_with_the_current_limit_in_it_is_refused_by_its_firmware():
    class Longer(State):
        _fields_ = (("limit", ctypes.c_int32),)

    rig = unopened()
    rig.emulator.record, rig.emulator.state, rig.emulator.firmware = record_of(Longer), Longer, 0x02000100
    with pytest.raises(ProtocolError, match=r"firmware 2\.0\.1\.0.* 56 bytes, and not in 48"):
        rig.driver.open()
    assert not writes(rig)


def test_of_several_units_only_the_one_with_that_serial_number_is_touched():
    for port, works in (("auto", False), ("999", False), (" 01234 ", True)):
        rig, other = unopened(port=port), Ds8rEmulator(Ds8rConfig(port="77"))
        rig.emulator.others, other.live.enable = [other], 2
        if works:
            rig.driver.open()
            rig.assert_delivers(PULSE)
        else:
            with pytest.raises(LinkError, match="77 or 1234"):
                rig.driver.open()
        assert (other.live.enable, other.live.demand, other.pulses) == (2, 100, [])


def test_a_unit_that_is_plugged_in_during_the_run_changes_nothing():
    rig = opened()
    rig.emulator.others = [Ds8rEmulator(Ds8rConfig(port="77"))]
    rig.assert_delivers(PULSE)


def test_the_com_port_that_windows_shows_is_not_its_port():
    with pytest.raises(ValueError, match="serial number as the port, or auto"):
        Ds8rConfig(port="COM4")


def test_the_shipped_study_reaches_no_unit_until_one_is_named(tmp_path):
    with pytest.raises(InputError, match="serial number, or auto"):
        run_study(safeopt_configs.path("ds8r"), device="serial", out=tmp_path / "run")


def test_a_demand_above_the_front_panels_limit_is_never_enabled():
    rig = opened()
    rig.emulator.limit = 200
    with pytest.raises(ProtocolError, match=r"demand 200 in place of 250.*current limit"):
        rig.deliver(PULSE)
    assert [control for control, *_ in writes(rig)] == [0x149]


def test_a_dial_that_is_turned_during_the_rest_is_set_back():
    rig = opened()
    rig.driver.program(PULSE)
    rig.emulator.live.demand = 900
    rig.driver.fire(rig.host.abort)
    assert [pulse.phases for pulse in rig.pulses()] == [WHOLE]


def test_a_dial_that_is_turned_once_it_is_enabled_stops_the_trigger():
    rig = opened()
    rig.driver.program(PULSE)
    before_call(rig, lambda _: rig.emulator.output_on, lambda: setattr(rig.emulator.live, "demand", 900))
    with pytest.raises(ProtocolError, match="demand 900 in place of 250"):
        rig.driver.fire(rig.host.abort)
    assert not rig.pulses()


def test_an_output_that_someone_enables_during_the_rest_is_a_fault():
    rig = opened()
    rig.emulator.live.enable = 2
    with pytest.raises(ProtocolError, match="found enabled"):
        rig.host.wait(0.3)


def test_a_pulse_from_the_button_while_it_is_enabled_is_a_fault_and_no_trigger_follows():
    rig = opened()
    rig.driver.program(PULSE)
    rig.clock.watch = lambda: rig.pulses() or rig.emulator.rear_trigger()
    with pytest.raises(ProtocolError, match="did not ask for"):
        rig.driver.fire(rig.host.abort)
    assert not any(map(is_trigger, rig.wire.calls))


def test_a_detached_lead_is_a_fault_with_the_output_disabled():
    rig = opened()
    rig.emulator.load_ohm = math.inf
    with pytest.raises(ProtocolError, match="lead may be off"):
        rig.deliver(PULSE)
    assert not rig.emulator.output_on


def test_success_needs_the_result_the_error_and_the_units_own_error_to_be_0():
    rig = opened()
    rig.emulator.error = 100035
    with pytest.raises(LinkError, match="100035"):
        rig.deliver(PULSE)
    rig = unopened()
    library = rig.host.load_library("D128API.DLL")
    library.DGD128_Initialise, rig.host.load_library = lambda *_: 100023, lambda name: library
    with pytest.raises(LinkError, match=r"100023.*Install"):
        rig.driver.open()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"amplitude_ua": 1900}, "Use 2000 uA"),
        ({"amplitude_ua": 25_050}, "Use 25000 uA or 25100 uA"),
        ({"gap_us": 5}, "Use 1 us or 10 us"),
        ({"asymmetry": 3}, "Use 2 or 4"),
        ({"pulses": 2}, "over USB cannot do pulse count 2"),
        ({"amplitude_ua": 187_600, "width_us": 2000}, "300 mJ.*at most 187500 uA"),
    ],
)
def test_what_it_cannot_make_is_refused_with_what_it_can(change, words):
    with pytest.raises(TrainError, match=words):
        unopened().driver.check(replace(PULSE, **change))


def test_the_largest_pulse_that_is_allowed_stays_whole_on_the_worst_load():
    rig = opened()
    rig.emulator.load_ohm = 400 / 0.1875
    rig.assert_delivers(replace(PULSE, amplitude_ua=187_500, width_us=2000))


@pytest.mark.parametrize("missed", [0, 1])
def test_triggers_at_the_rear_input_are_counted(missed):
    def trigger(train, abort):
        for _ in range(train.pulses - missed):
            rig.emulator.rear_trigger()
            rig.wire.sleep(train.period_us / 1e6)

    rig = unopened()
    rig.driver = Ds8r(rig.host, "auto", trigger)
    rig.driver.open()
    if missed:
        with pytest.raises(ProtocolError, match=r"4 pulses .* for 5 triggers"):
            rig.deliver(replace(PULSE, pulses=5))
    else:
        rig.assert_delivers(replace(PULSE, pulses=5))


def test_a_call_that_blocks_delays_neither_the_abort_nor_the_stop_and_cannot_undo_it():
    """In real time, on real threads. The held call is the one that enables the output."""
    emulator, clock, release, order = Ds8rEmulator(), SystemClock(), threading.Event(), []
    began = clock.now()

    class Cable:
        def call(self, request, act):
            control = struct.unpack_from("<i", request, 16)[0] if request else None
            if control == 0x14A:
                host.abort.set()
                assert release.wait(5)
            emulator.advance(round((clock.now() - began) * 1e6))
            value = act()
            order.extend([control] if control else [])
            if host.abort.is_set() and control == 0x7FFD:
                release.set()
            return value

    host = Host(load_library=lambda name: emulator.stand_in(Cable()))
    driver = Ds8rConfig().build(host)
    driver.open()
    driver.program(PULSE)
    with pytest.raises(Interrupted):
        driver.fire(host.abort)
    assert driver.stop()
    driver.close()
    assert order[-3:] == [0x7FFD, 0x14A, 0x7FFD]
    assert (emulator.output_on, emulator.pulses) == (False, [])


def test_a_call_that_outlasts_its_deadline_is_a_fault():
    rig = opened()
    before_call(rig, bool, lambda: rig.wire.sleep(2.1))
    with pytest.raises(LinkError, match="within 2 s"):
        rig.deliver(PULSE)
    assert not rig.pulses()


def test_without_the_makers_library_the_message_says_what_to_do(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(DeviceError, match=r"D128API\.DLL exists only for Windows.*--port virtual"):
        Ds8rConfig().build(Host()).open()


def test_the_emulator_takes_the_references_own_calls():
    rig, reference, error, size = unopened(), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    library, by = rig.host.load_library("D128API.DLL"), ctypes.byref

    def update(control=None, room=52):
        new = control and struct.pack("<4i5i4i", 1, 1234, 0, 0, control, 250, 500, 100, 10, 0, 0, 0, 0)
        current, size.value = ctypes.create_string_buffer(room), room
        library.DGD128_Update(reference, by(error), new, 52 if new else 0, current, by(size), None, None)
        return error.value or struct.unpack_from("<i16xi", current, 16)

    assert update() == 100002
    library.DGD128_Initialise(by(reference), by(error), None, None)
    assert (update(room=51), update(0x214A)) == (100020, (0x125, 0))
    rig.wire.sleep(0.099)
    assert update() == (0x125, 0)  # the answer from before the write
    rig.wire.sleep(0.001)
    assert update() == (0x14A, 1)
    assert update(0x148) == 100019
    assert [pulse.phases for pulse in rig.pulses()] == [((10_000, 500),)]  # the settings from before the write
