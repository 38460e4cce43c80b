import pytest

from safeopt_simulators.firmware.line import LineEmulator


@pytest.fixture
def board():
    readings = {"tibialis": 0.42, "trunk": 0.05}
    return LineEmulator(lambda: None, lambda trial: readings, lambda electrode: electrode in ("L4", "left side"))


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"ARM 17\nREAD 17\r\n", b"17 ready\r\n17 tibialis=0.42 trunk=0.05\r\n"),
        (b"SELECT 17 L4\n", b"17 L4\r\n"),
        (b"SELECT 17 left side\n", b"17 left side\r\n"),
        (b"SELECT 17 L9\n", b"17 error: no such electrode\r\n"),
        (b"ARM 16\nREAD 17\n", b"16 ready\r\n17 error: not armed\r\n"),
        (b"\xff\xfe\n", b"error: unknown command\r\n"),
        (b"\nARM 17", b""),
    ],
)
def test_transcripts_a_byte_at_a_time(board, sent, answer):
    for byte in sent:
        board.receive(bytes([byte]))
    assert board.transmit() == answer


def test_a_restart_ignores_commands_for_a_while_and_disarms(board):
    board.receive(b"ARM 1\n")
    board.reboot()
    board.receive(b"ARM 1\n")
    board.advance(board.next_event_us())
    board.receive(b"READ 1\n")
    assert board.transmit() == b"1 ready\r\nline board started\r\n1 error: not armed\r\n"
