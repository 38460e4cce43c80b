import math

import pytest
from pydantic import ValidationError

from safeopt_devices import DeviceError, Interrupted, LinkError, ProtocolError
from safeopt_devices.line.config import LineRouterConfig, LineSensorConfig
from tests.devices.scripted import Scripted


def board(data):
    command, trial, *name = data.split()
    return (
        trial + b" " + {b"ARM": b"ready", b"READ": b"tibialis=0.42 trunk=0.05"}.get(command, b" ".join(name)) + b"\r\n"
    )


def opened(port, kind=LineSensorConfig, **options):
    device = kind(port="x", **options).build(port.host)
    device.open()
    return device


def armed(reply, **options):
    port = Scripted(board)
    sensor = opened(port, **options)
    sensor.arm(17, None)
    port.answer = lambda data: reply
    return port, sensor


def test_a_trial_is_these_bytes_and_takes_no_time():
    port = Scripted(board)
    sensor = opened(port)
    start = port.clock.now()
    sensor.arm(17, None)
    assert sensor.read(17) == {"tibialis": 0.42, "trunk": 0.05}
    assert (port.written, port.clock.now()) == ([b"ARM 17\n", b"READ 17\n"], start)


def test_o6_values_that_are_not_finite_pass_through():
    found = armed(b"17 a=NaN b=-inf c=1e-3  d=+.5\n")[1].read(17)
    assert math.isnan(found.pop("a"))
    assert found == {"b": -math.inf, "c": 0.001, "d": 0.5}


def test_signals_picks_readings_and_marks_a_missing_one():
    found = armed(b"17 a=1 c=3\n", signals=["a", "b"])[1].read(17)
    assert found == pytest.approx({"a": 1, "b": math.nan}, nan_ok=True)


def test_signals_keeps_what_is_left_of_a_clipped_reading():
    found = armed(b"17 a=nan a_clipped=0.9 c_clipped=3\n", signals=["a"])[1].read(17)
    assert found == pytest.approx({"a": math.nan, "a_clipped": 0.9}, nan_ok=True)


@pytest.mark.parametrize(
    "reply",
    [
        b"16 a=1",
        b"170 a=1",
        b"a=1",
        b"",
        b"17 a=1 a=1",
        b"17 a=",
        b"17 a=0,5",
        b"17 a=1_0",
        b"17 \xff=1",
        b"17 ready",
        b"17 a=1\n17 a=1",
    ],
)
def test_a_bad_reading_is_a_fault_that_sticks(reply):
    port, sensor = armed(reply + b"\n")
    with pytest.raises(ProtocolError):
        sensor.read(17)
    port.answer = board
    with pytest.raises(ProtocolError):
        sensor.arm(18, None)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("reply", [b"17 ready\n", b"18 busy\n", b"18 ready\n18 ready\n", b"ERR\n", b""])
def test_only_this_trials_ready_arms(reply, first):
    port = Scripted(board)
    sensor = opened(port)
    if not first:
        sensor.arm(17, None)
    port.answer = lambda data: reply
    with pytest.raises(DeviceError):
        sensor.arm(18, None)
    assert port.clock.now() < 5.2


def test_s1_an_unfinished_line_is_never_parsed_and_its_end_is_no_reply():
    port, sensor = armed(b"17 a=12")
    port.later(2.5, b"50\n")
    with pytest.raises(LinkError, match="a=12"):
        sensor.read(17)
    with pytest.raises(LinkError):
        sensor.read(17)
    assert len(port.written) == 2


def test_s2_one_deadline_covers_a_trickle():
    port, sensor = armed(b"", timeout="1 s")
    start = port.clock.now()
    for step in range(1, 100):
        port.later(0.3 * step, b"1")
    with pytest.raises(LinkError):
        sensor.read(17)
    assert port.clock.now() - start == pytest.approx(1, abs=0.02)


def test_s2_a_reply_is_capped_in_length():
    with pytest.raises(ProtocolError, match="exceeds"):
        armed(b"1" * 20_000)[1].read(17)


def test_s3_an_earlier_runs_reply_acknowledges_nothing():
    port = Scripted()
    for seconds in (0.0, 0.05, 0.12):
        port.later(seconds, b"1 ready\n")
    with pytest.raises(LinkError, match="ARM 1"):
        opened(port).arm(1, None)


def test_s3_a_board_that_never_falls_quiet_does_not_open():
    port = Scripted()
    for step in range(1000):
        port.later(0.05 * step, b"512\n")
    with pytest.raises(ProtocolError, match="keep coming"):
        opened(port)
    assert port.clock.now() < 5.2


def test_s4_a_board_that_restarts_on_open_works_but_not_in_mid_run():
    port = Scripted(lambda data: board(data) if port.clock.now() > 2 else b"")
    port.later(1.9, b"\xf0\x00EMG board starting\r\n")
    sensor = opened(port)
    sensor.arm(1, None)
    assert sensor.read(1)["trunk"] == 0.05
    port.later(0, b"EMG board starting\r\n")
    with pytest.raises(ProtocolError, match="restarted"):
        sensor.arm(2, None)


def test_a_slow_board_may_answer_each_copy_of_the_first_request():
    port = Scripted(lambda data: port.later(1.5, board(data)))
    router = opened(port, LineRouterConfig)
    router.select(1, "L4")
    router.select(2, "L2")
    assert port.written == [b"SELECT 1 L4\n", b"SELECT 1 L4\n", b"SELECT 2 L2\n"]


def test_waits_feed_the_stimulators_watchdog_and_heed_the_stop_flag():
    port, sensor = armed(b"")
    fed = []

    def feed():
        fed.append(port.clock.now())
        if len(fed) == 5:
            port.host.abort.set()

    port.host.keepalive = feed
    with pytest.raises(Interrupted):
        sensor.read(17)
    assert port.clock.now() - fed[0] == pytest.approx(0.05)


def test_the_router_needs_its_electrode_echoed():
    with pytest.raises(ProtocolError, match="17 L4"):
        opened(Scripted(lambda data: b"17 L2\n"), LineRouterConfig).select(17, "L4")


@pytest.mark.parametrize("name", ["L4\nSELECT 17 L2", "L4\r", "L4\x00", "L4\u2028", " L4", ""])
def test_a_name_cannot_carry_a_command(name):
    port = Scripted(board)
    with pytest.raises(DeviceError, match="Nothing was sent"):
        opened(port, LineRouterConfig).select(17, name)
    assert not port.written
    with pytest.raises(ValueError, match="cannot select"):
        LineRouterConfig().check_electrode(name)
    with pytest.raises(ValidationError, match="cannot report"):
        LineSensorConfig(signals=[name])


@pytest.mark.parametrize("router_port", ["x", None])
def test_a_router_may_share_the_sensors_board(router_port):
    port, opens = Scripted(board), []
    port.host.open_port = lambda settings: opens.append(settings.url) or port
    router = LineRouterConfig(port=router_port).build(port.host)
    sensor = opened(port)
    router.open()
    router.select(1, "L4 left")
    sensor.arm(1, None)
    router.close()
    assert not port.closed
    sensor.close()
    assert port.closed
    assert opens == ["x"]
