import pytest
import serial
from click.testing import CliRunner
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from safeopt_hil.cli import main


@pytest.fixture
def listed(monkeypatch):
    def listed(*ports):
        monkeypatch.setattr(list_ports, "comports", lambda: ports)
        monkeypatch.setattr(serial.Serial, "open", lambda _: pytest.fail("a port was opened"))
        result = CliRunner().invoke(main, ["ports"])
        assert result.exit_code == 0
        return result.output.splitlines()

    return listed


def port(device, **facts):
    info = ListPortInfo(device, skip_link_detection=True)
    vars(info).update(facts)
    return info


def test_usb_ports_come_first_with_a_hint_at_the_driver(listed):
    assert listed(
        port("COM1"),
        port("COM10", vid=0x0403, pid=0x6001, description="\x1b[2Jbridge"),
        port("COM4", vid=0x16C0, pid=0x0483, description="USB Serial", serial_number="77"),
        port("COM5", vid=1, pid=2),
    )[:6] == [
        "COM4   USB Serial, USB 16C0:0483, serial number 77",
        "       a Teensy: could be a StimJim (driver: stimjim)",
        "COM5   USB 0001:0002",
        "COM10  ?[2Jbridge, USB 0403:6001",
        "       an FTDI bridge: could be a RehaStim2 (driver: rehastim2), or any RS-232 instrument",
        "COM1   not USB",
    ]


def test_with_no_ports_it_says_what_to_do(listed):
    assert "--port virtual" in listed()[1]
