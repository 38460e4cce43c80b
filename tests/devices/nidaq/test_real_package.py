"""The drivers on the real `nidaqmx` package. NI's own driver is replaced where the package's unit tests replace it."""

import warnings
from collections import defaultdict
from unittest import mock

import numpy as np
import pytest

from safeopt_devices import DeviceError, Train
from safeopt_devices.clock import VirtualClock
from safeopt_devices.host import Host
from safeopt_devices.nidaq.config import NidaqConfig, NidaqRouterConfig, NidaqSensorConfig
from tests.devices.nidaq.rig import ISOLATOR

nidaqmx = pytest.importorskip("nidaqmx")

TRAIN = Train(0, 2000, 200, 0, 20_000, 2)
KINDS = {"ai": 10100, "ao": 10102, "port0": 10153}
EMG = {
    "port": "Dev1",
    "gain": 1000,
    "unit": "mV",
    "clips_at": 5,
    "blanks_artifact": True,
    "window": {"from": "3 ms", "to": "13 ms"},
}


@pytest.fixture
def interpreter(monkeypatch):
    """It has the real one's signatures, and remembers just enough to answer the package's own questions."""
    fake = mock.create_autospec(nidaqmx._base_interpreter.BaseInterpreter, instance=True)
    channels, clocks, handles, noise = defaultdict(list), {}, iter(range(1, 1000)), np.random.default_rng(0)

    def read(handle, count, timeout, fill_mode, array):
        array[:] = noise.normal(0, 0.01, array.shape)
        return array, count

    def channel_attribute(handle, name, attribute):
        kind = next(code for prefix, code in KINDS.items() if channels[handle][0].startswith(f"Dev1/{prefix}"))
        return kind if attribute == 0x187F else 10322  # or else, that it measures a voltage

    fake.create_task.side_effect = lambda name: (next(handles), True)
    for create in (fake.create_ao_voltage_chan, fake.create_ai_voltage_chan, fake.create_do_chan):
        create.side_effect = lambda handle, name, *_: channels[handle].append(name)
    fake.internal_get_last_created_chan.return_value = "channel"
    fake.get_task_attribute_string.side_effect = lambda handle, _: ", ".join(channels[handle])
    fake.get_read_attribute_string.side_effect = fake.get_task_attribute_string.side_effect
    fake.get_chan_attribute_int32.side_effect = channel_attribute
    fake.cfg_samp_clk_timing.side_effect = lambda handle, rate, *rest: clocks.update({handle: (rate, rest[-1])})
    fake.get_timing_attribute_double.side_effect = lambda handle, _: clocks[handle][0]
    fake.get_write_attribute_uint64.side_effect = lambda handle, _: clocks[handle][1]
    fake.get_read_attribute_uint32.side_effect = lambda handle, _: min(clocks[handle][1], 5000)
    fake.get_write_attribute_uint32.return_value = 1
    fake.write_analog_f64.side_effect = lambda handle, count, *_: count
    fake.read_analog_f64.side_effect = read
    fake.is_task_done.return_value = True
    fake.get_device_attribute_string.return_value = "PCIe-6321"
    fake.get_device_attribute_uint32.return_value = 0xABC
    fake.get_device_attribute_bool.side_effect = lambda name, attribute: attribute != 0x22CA  # all but "simulated"
    fake.get_device_attribute_double.return_value = 900_000.0
    fake.get_device_attribute_double_array.return_value = [-10.0, 10.0]
    monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", lambda *_, **__: fake)
    return fake


def acts(interpreter):
    """The calls that do something, with arrays as lists."""
    calls = [each for each in interpreter.method_calls if not each[0].startswith(("get_", "internal_", "hash_"))]
    return [(name, *(np.asarray(each).tolist() for each in given)) for name, given, _ in calls]


def test_a_train_and_a_stop_as_nis_driver_gets_them(interpreter):
    host = Host(VirtualClock())
    driver = NidaqConfig(port="Dev1", **ISOLATOR, time_step="100 us").build(host)
    assert driver.open().model == "NI PCIe-6321"
    interpreter.reset_mock()
    driver.program(Train(0, 2000, 200, 0, 20_000, 1))
    driver.fire(host.abort)
    assert driver.stop() is True
    driver.close()
    assert acts(interpreter) == [
        ("create_task", ""),
        ("create_ao_voltage_chan", 2, "Dev1/ao0", "", -10, 10, 10348, ""),
        ("cfg_samp_clk_timing", 2, 10_000, "", 10280, 10178, 24),
        ("write_analog_f64", 2, 24, False, 10, 0, [0] * 10 + [-2, -2, 2, 2] + [0] * 10),
        ("start_task", 2),
        ("is_task_done", 2),
        ("task_control", 2, 6),
        ("clear_task", 2),
        ("create_task", ""),
        ("create_ao_voltage_chan", 3, "Dev1/ao0", "", -10, 10, 10348, ""),
        ("write_analog_f64", 3, 1, True, 10, 0, [0]),
        ("task_control", 3, 6),
        ("clear_task", 3),
    ]


@pytest.mark.parametrize("inputs", [["ai0"], ["ai0", "ai3"]])
def test_all_three_roles_on_one_device(interpreter, inputs):
    host = Host(VirtualClock())
    stimulator = NidaqConfig(port="Dev1", **ISOLATOR, channels={"a": 0, "b": 1}).build(host)
    router = NidaqRouterConfig(port="Dev1", mode="4:8", lines="port0/line0:3", channels={"L2": 5}).build(host)
    sensor = NidaqSensorConfig(**EMG, signals={name: {"divisor": 1} for name in inputs}).build(host)
    for device in (stimulator, router, sensor):
        device.open()
    sensor.arm(0, None)
    assert all(0.02 < reading < 0.1 for reading in sensor.read(0).values())
    router.select(1, "L2")
    stimulator.program(TRAIN)
    sensor.arm(1, TRAIN)
    stimulator.fire(host.abort)
    readings = sensor.read(1)
    assert all(0.02 < readings[name] < 0.1 for name in inputs)
    stimulator.stop()
    for device in (stimulator, sensor, router):
        device.close()
    calls = acts(interpreter)
    [(_, output, *trigger)] = [call for call in calls if call[0] == "cfg_dig_edge_start_trig"]
    *_, (_, recording, *channel) = (call for call in calls if call[0] == "create_ai_voltage_chan")
    assert trigger == ["/Dev1/ai/StartTrigger", 10280]
    assert channel == [f"Dev1/{inputs[-1]}", "", 10106, -5, 5, 10348, ""]
    assert [call[1] for call in calls if call[0] == "start_task"][-2:] == [output, recording]
    assert [call[-1] for call in calls if call[0] == "write_digital_lines"][1] == [True, False, True, False]
    assert interpreter.clear_task.call_count == interpreter.create_task.call_count


def test_a_missing_driver_is_not_a_daq_error_and_is_explained(monkeypatch):
    missing = nidaqmx.errors.DaqNotFoundError("Could not find an installation of NI-DAQmx.")
    monkeypatch.setattr(nidaqmx.utils, "_select_interpreter", mock.Mock(side_effect=missing))
    with pytest.raises(DeviceError, match="Install NI's own driver"):
        NidaqConfig(port="Dev1", **ISOLATOR).build(Host(VirtualClock())).open()


def test_a_warning_from_nis_driver_is_a_fault(interpreter):
    host = Host(VirtualClock())
    driver = NidaqConfig(port="Dev1", **ISOLATOR).build(host)
    driver.open()
    interpreter.start_task.side_effect = lambda handle: warnings.warn(nidaqmx.DaqWarning("Slow.", 200015), stacklevel=1)
    driver.program(TRAIN)
    with pytest.raises(DeviceError, match="200015"):
        driver.fire(host.abort)
    driver.close()
