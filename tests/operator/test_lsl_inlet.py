"""The shell around pylsl, on a stand-in module with pylsl 1.20's signatures. Real LSL would use the network."""

import sys
from types import SimpleNamespace

import pytest

from safeopt_devices import DeviceError, Interrupted, LinkError
from safeopt_devices.clock import VirtualClock
from safeopt_devices.host import POLL_S, Host
from safeopt_devices.lsl.inlet import PylslInlet, Stream

LslTimeout = type("TimeoutError", (RuntimeError,), {})


def info(name="amp", rate=2000.0, labels=("soleus", None), kind=1, units=None):
    return SimpleNamespace(
        name=lambda: name,
        hostname=lambda: "bench",
        nominal_srate=lambda: rate,
        channel_format=lambda: kind,
        channel_count=lambda: 2,
        get_channel_labels=lambda: labels,
        get_channel_units=lambda: units,
    )


@pytest.fixture
def lab(monkeypatch):
    """`streams` maps the time at which each appears to it. A connection is made at `connects_s`."""
    clock = VirtualClock()
    lab = SimpleNamespace(host=Host(clock=clock), streams={0.3: info()}, connects_s=2.0, lost=False, closed=False)

    class ContinuousResolver:
        def __init__(self, prop=None, value=None, pred=None, forget_after=5.0):
            lab.query = (prop, value)

        def results(self):
            return [stream for time_s, stream in lab.streams.items() if time_s <= clock.now()]

    class StreamInlet:
        def __init__(self, info, max_buflen=360, max_chunklen=0, recover=True, processing_flags=0):
            assert (recover, processing_flags) == (False, 1)
            self._info = info

        def info(self, timeout=32e6):
            assert timeout <= POLL_S
            if clock.now() < lab.connects_s:
                clock.sleep(timeout)
                raise LslTimeout("the operation failed due to a timeout.")
            return self._info

        time_correction = open_stream = info

        def pull_chunk(self, timeout=0.0, max_samples=1024):
            assert timeout == 0
            if lab.lost:
                raise RuntimeError("the stream has been lost.")
            return [[1, 2]], [5.0]

        def close_stream(self):
            lab.closed = True

    module = SimpleNamespace(
        ContinuousResolver=ContinuousResolver, StreamInlet=StreamInlet, cf_string=3, proc_clocksync=1
    )
    monkeypatch.setitem(sys.modules, "pylsl", module)
    return lab


@pytest.mark.parametrize(("name", "query"), [(None, ("type", "EMG")), ("amp", ("name", "amp"))])
def test_a_stream_is_found_and_its_loss_is_a_fault(lab, name, query):
    inlet = PylslInlet(name, lab.host)
    assert inlet.open() == Stream("amp", 2000.0, ("soleus", ""), ("", ""))
    assert lab.query == query
    assert [part.tolist() for part in inlet.pull()] == [[[1, 2]], [5]]
    lab.lost = True
    with pytest.raises(LinkError, match="lost"):
        inlet.pull()
    inlet.close()
    assert lab.closed


@pytest.mark.parametrize(("units", "read"), [(["volts", None], ("volts", "")), (["volts"], ("volts", "volts"))])
def test_b6_the_units_and_the_format_of_a_stream_are_read(lab, units, read):
    lab.streams = {0: info(kind=5, units=units)}
    stream = PylslInlet(None, lab.host).open()
    assert (stream.units, stream.largest_integer) == (read, 32767)


@pytest.mark.parametrize("labels", [None, ["soleus"]])
def test_labels_that_do_not_fit_the_channels_are_not_used(lab, labels):
    lab.streams = {0: info(labels=labels)}
    assert PylslInlet(None, lab.host).open().labels == ("", "")


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"streams": {}}, "No LSL stream"),
        ({"streams": {0.1: info(), 0.9: info("next door")}}, "'amp' on bench, 'next door' on bench"),
        ({"streams": {0: info(rate=0.0)}}, "not regularly sampled"),
        ({"streams": {0: info(kind=3)}}, "not regularly sampled"),
        ({"connects_s": 1e9}, "timeout"),
    ],
)
def test_a_stream_that_cannot_be_used_is_refused_in_bounded_time(lab, change, why):
    vars(lab).update(change)
    with pytest.raises(LinkError, match=why):
        PylslInlet(None, lab.host).open()
    assert lab.host.clock.now() < 7


@pytest.mark.parametrize("stop_s", [0.1, 0.8, 1.6])
def test_a_stop_is_heeded_at_every_step_of_connecting(lab, stop_s):
    host = lab.host
    host.keepalive = lambda: host.clock.now() >= stop_s and host.abort.set()
    with pytest.raises(Interrupted):
        PylslInlet(None, host).open()
    assert host.clock.now() < stop_s + 3 * POLL_S


def test_without_pylsl_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pylsl", None)
    inlet = PylslInlet(None, Host())
    with pytest.raises(DeviceError, match="pip install pylsl"):
        inlet.open()
    inlet.close()
