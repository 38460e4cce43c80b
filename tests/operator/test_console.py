import io
import os
import sys
import threading

import pytest

from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_hil.cli import keyboard
from safeopt_hil.cli.console import ConsoleOperator


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input."""
    read, write = os.pipe()
    with open(read, encoding="utf-8") as stdin, open(write, "wb", buffering=0) as other_end:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield other_end


def ask(operator, idle=lambda: None):
    return operator.ask("Rating:", idle)


def test_piped_answers_are_taken_in_order_until_the_input_ends(pipe, capsys):
    pipe.write(b"\xef\xbb\xbf3\r\n\n L4 \nlast")
    pipe.close()
    operator = ConsoleOperator()
    assert [ask(operator) for _ in range(4)] == ["3", "", "L4", "last"]
    with pytest.raises(DeviceError, match="input ended"):
        ask(operator)
    operator.flush()
    assert capsys.readouterr().err.startswith("Rating: 3\nRating: \nRating: L4\n")


def test_input_in_memory_serves_too_and_a_huge_line_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("5\n" + "9" * 10_000))
    operator = ConsoleOperator()
    assert ask(operator) == "5"
    with pytest.raises(DeviceError, match="characters"):
        ask(operator)


def test_neither_a_silent_pipe_nor_a_blocked_display_holds_up_a_stop(pipe, monkeypatch):
    freed = threading.Event()
    display = io.StringIO()
    display.flush = freed.wait
    monkeypatch.setattr(sys, "stderr", display)
    turns = iter(range(3))

    def idle():
        if next(turns, None) is None:
            raise Interrupted

    operator = ConsoleOperator()
    try:
        operator.say("\x1b[2J[bold]hello")
        with pytest.raises(Interrupted):
            ask(operator, idle)
    finally:
        freed.set()
    operator.flush()
    assert display.getvalue() == "?[2J[bold]hello\nRating: \n"


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("4\xe0K\x00;\r\x1a\xe0", "4\r" + keyboard.END),
        ("d\xe0 l\xe0\xe0H\xe0\xe0\r", "dà lààà\r"),
        *((f"\xe0{stop}", f"à{stop}") for stop in "qQ\x1b\x03\x1c"),
        *((f"\x00{stop}", stop) for stop in "qQ\x1b\x03\x1c"),
        ("\xe0\x1a", "à" + keyboard.END),
    ],
)
def test_windows_keys_leave_out_arrows_and_no_key_swallows_a_stop(monkeypatch, typed, read):
    keys = list(typed)
    console = type("msvcrt", (), {"kbhit": lambda: bool(keys), "getwch": lambda: keys.pop(0)})
    monkeypatch.setitem(sys.modules, "msvcrt", console)
    monkeypatch.setattr(sys, "platform", "win32")
    assert keyboard.Keyboard().read(0) == read


ASK_AFTER_A_FILE_APPEARS = """
import pathlib, time
from safeopt_hil.cli.console import ConsoleOperator
operator = ConsoleOperator()
while not pathlib.Path("go").exists():
    time.sleep(0.01)
operator.say(f"got <{operator.ask('Rating:', lambda: None)}>")
operator.ask("Again:", lambda: None)
"""


def test_on_a_terminal_what_was_typed_before_the_question_is_no_answer(tmp_path):
    from tests.operator.terminal import Terminal

    with Terminal("-c", ASK_AFTER_A_FILE_APPEARS, cwd=tmp_path) as terminal:
        terminal.type("0\n1")
        terminal.expect("1")
        (tmp_path / "go").touch()
        terminal.expect("Rating:")
        terminal.type("9\x7f7\x1b[D,5\n7,5\n")
        assert terminal.expect("got <(.*)>")[1] == "7,5"
        terminal.expect("Again:")
        terminal.type("\x04")
        terminal.expect("input ended")
        terminal.status()
        assert terminal.restored
