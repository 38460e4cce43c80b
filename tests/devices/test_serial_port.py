"""Real ports: pseudo-terminals and loopback sockets that each test makes."""

import errno
import os
import socket
import subprocess
import sys

import pytest
import serial

from safeopt_devices import LinkError, serial_port
from safeopt_devices.clock import SystemClock
from safeopt_devices.link import Link, take_line
from safeopt_devices.port import PortSettings
from safeopt_devices.serial_port import open_serial


class Terminal:
    def __init__(self):
        pytest.importorskip("termios")
        self._far, self._near = os.openpty()
        self.url = os.ttyname(self._near)

    def accept(self):
        pass

    def send(self, data):
        os.write(self._far, data)

    def receive(self):
        return os.read(self._far, 1000)

    def unplug(self):
        os.close(self._far)
        os.close(self._near)
        self.unplug = lambda: None


class Listener:
    def __init__(self):
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.url = f"socket://127.0.0.1:{self._sockets[0].getsockname()[1]}"

    def accept(self):
        self._sockets.append(self._sockets[0].accept()[0])

    def send(self, data):
        self._sockets[-1].sendall(data)

    def receive(self):
        return self._sockets[-1].recv(1000)

    def unplug(self):
        for each in self._sockets:
            each.close()


@pytest.fixture(params=[Terminal, Listener])
def far(request):
    end = request.param()
    yield end
    end.unplug()


only_terminal = pytest.mark.parametrize("far", [Terminal], indirect=True)


@pytest.fixture
def port(far):
    port = open_serial(PortSettings(far.url))
    far.accept()
    yield port
    port.close()


def test_every_byte_passes_at_even_parity_also_when_reopened(far):
    for _ in range(2):
        port = open_serial(PortSettings(far.url, 460800, "E"))
        far.accept()
        assert port.read(0) == port.read(0.01) == b""
        port.write(bytes(range(256)))
        far.send(far.receive())
        assert port.read(5) == bytes(range(256))
        port.close()


def test_s1_an_unfinished_line_is_a_fault(far, port):
    far.send(b"AMP 12")
    with pytest.raises(LinkError, match="AMP 12"):
        Link(port, SystemClock(), "it").receive(take_line, 0.2, "reply")


def test_s5_s6_a_pulled_cable_is_a_link_error_and_close_still_works(far, port):
    far.unplug()
    with pytest.raises(LinkError, match="Check the cable"):
        port.read(5)
    with pytest.raises(LinkError, match="Check the cable"):
        list(map(port.write, [b"x"] * 1000))
    port.close()


@only_terminal
def test_s5_a_termios_error_is_a_link_error(port, monkeypatch):
    def fail(*_):
        raise sys.modules["termios"].error(errno.EIO, "Input/output error")

    monkeypatch.setattr(serial.Serial, "write", fail)
    with pytest.raises(LinkError):
        port.write(b"x")


def test_a_device_that_stops_reading_is_a_link_error(port):
    with pytest.raises(LinkError, match="stopped reading"):
        port.write(bytes(30_000_000))


@only_terminal
def test_s7_a_second_run_is_refused_and_disturbs_nothing(far, port):
    far.send(b"reply")
    with pytest.raises(LinkError, match="in use"):
        open_serial(PortSettings(far.url))
    assert port.read(5) == b"reply"


@only_terminal
def test_s7_the_system_bars_a_real_port_until_it_is_closed(far, monkeypatch):
    fcntl, termios = sys.modules["fcntl"], sys.modules["termios"]
    requests, ioctl = [], fcntl.ioctl
    monkeypatch.setattr(serial_port, "_is_pseudo_terminal", lambda url: False)
    monkeypatch.setattr(
        fcntl, "ioctl", lambda fd, request, *rest: requests.append(request) or ioctl(fd, request, *rest)
    )
    port = open_serial(PortSettings(far.url))
    assert requests[-1] == termios.TIOCEXCL
    port.close()
    assert requests[-1] == termios.TIOCNXCL


@only_terminal
def test_s7_a_port_can_be_reopened_after_its_holder_is_killed(far):
    code = (
        "from safeopt_devices.serial_port import PortSettings, open_serial\n"
        f"port = open_serial(PortSettings({far.url!r})); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(LinkError, match="in use"):
            open_serial(PortSettings(far.url))
        holder.kill()
    open_serial(PortSettings(far.url)).close()


def test_a_missing_port_and_a_malformed_url_each_get_their_remedy(tmp_path):
    (tmp_path / "file").touch()
    for url, remedy in [
        (str(tmp_path / "absent"), "no such port"),
        (str(tmp_path / "file"), "does not work as a serial port"),
        ("nonsense://x", "does not work as a serial port"),
        ("nul\0", "does not work as a serial port"),
        ("socket://127.0.0.1", "Write it as"),
        ("socket://127.0.0.1:x", "Write it as"),
    ]:
        with pytest.raises(LinkError, match=remedy):
            open_serial(PortSettings(url))


def test_a_socket_with_no_listener_says_to_start_it():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(LinkError, match="Start the program"):
            open_serial(PortSettings(f"socket://127.0.0.1:{reserved.getsockname()[1]}"))


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (serial.SerialException(errno.EACCES, "could not open port"), "Join the group"),
        (serial.SerialException(errno.EBUSY, "could not open port"), "in use"),
        (serial.SerialException("could not open port 'COM3': PermissionError(13, 'Access is denied.')"), "in use"),
        (serial.SerialException("could not open port 'COM3': FileNotFoundError(2, 'Not found.')"), "no such port"),
    ],
)
def test_each_refusal_by_the_system_gets_its_remedy(monkeypatch, error, remedy):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(serial, "serial_for_url", refuse)
    with pytest.raises(LinkError, match=remedy):
        open_serial(PortSettings("COM3"))


def test_a_port_with_no_descriptor_is_polled_as_on_windows():
    port = open_serial(PortSettings("loop://"))
    assert port.read(0.002) == b""
    port.write(b"abc")
    assert port.read(1) == b"abc"
    port.close()
