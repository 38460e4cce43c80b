import contextlib
import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from safeopt_hil import read_run, verify_run
from safeopt_hil.domain.records import Approval, Ceiling, Comment, Epoch, Pause, Range, Record, Rest, Result, Unveto
from safeopt_hil.runs.journal import MAX_LINE_BYTES, JournalError, WriteError, encode, read_journal
from safeopt_hil.runs.outputs import summarise, trial_table
from tests.runs.rigs import records, rewrite

SAMPLE = Path(__file__).parent / "sample-format-1"
DATA = (SAMPLE / "journal.jsonl").read_bytes().replace(b"\r\n", b"\n")
COUNT = DATA.count(b"\n")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.sampled_from([10**400, 1e308]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
fuzzed = settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(tmp_path, data):
    (tmp_path / "journal.jsonl").write_bytes(data)
    return read_journal(tmp_path / "journal.jsonl")


def test_the_stored_sample_opens_and_verifies():
    """Never write the sample again: it stands for the run folders that users already have."""
    since = {Approval, Ceiling, Comment, Epoch, Pause, Range, Rest, Unveto}  # format 2 added these
    assert {type(record) for record in read_journal(SAMPLE / "journal.jsonl")} == set(get_args(Record)) - since
    state = read_run(SAMPLE)
    assert "".join(row.status[0] for row in state.rows) == "vvivvvvvvvvv"
    assert (state.resumes, state.halt, state.end.ended, len(state.refusals)) == (2, None, "budget", 2)
    assert verify_run(SAMPLE).passed == 12


def test_every_field_of_every_record_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "journal.md").read_text(encoding="utf-8")
    for kind in get_args(Record):
        assert [
            name for name in (kind.model_fields["type"].default, *kind.model_fields) if f"`{name}`" not in page
        ] == []


@pytest.mark.parametrize("tail", [b"", b'{"type": "inte', b"\0" * 500, b"\xff\xfe", b"\n\n"])
def test_a_torn_last_line_is_left_out(tmp_path, tail):
    assert len(read(tmp_path, DATA + tail)) == COUNT


def test_an_editors_changes_of_form_do_no_harm(tmp_path):
    assert read(tmp_path, b"\xef\xbb\xbf" + DATA.replace(b"\n", b"\r\n").rstrip()) == read(tmp_path, DATA)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b'{"type": "inte', "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b" " * MAX_LINE_BYTES, "bytes long"),
        (b'{"type": "dance"}', "no known type"),
        (b'{"type": "lapse", "t": NaN, "wall": 0}', "finite"),
        (b'{"type": "lapse", "t": "1", "wall": 0}', "valid number"),
        (b'{"type": "lapse", "t": 1, "wall": 0, "more": 1}', "more"),
        (DATA.splitlines()[0], "only once"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_damaged_line_is_named(tmp_path, line, words):
    with pytest.raises(JournalError, match=f"Line {COUNT + 1} .*{words}"):
        read(tmp_path, DATA + line + b"\n")


def test_a_later_format_asks_for_a_later_release(tmp_path):
    with pytest.raises(JournalError, match=r"format 3.*Upgrade"):
        read(tmp_path, json.dumps({"type": "header", "format": 3, "new": 1}).encode() + b"\n")


def test_no_line_is_written_that_could_not_be_read():
    readings = {f"{number:01000}": 0.0 for number in range(1000)}
    with pytest.raises(WriteError, match="limit"):
        encode([Result(t=0, wall=0, trial=1, train_ended=0, pulses=1, current_ua=1, readings=readings)])


@fuzzed
@given(at=st.integers(0, len(DATA)), cut=st.integers(0, 40), junk=st.binary(max_size=12))
def test_any_bytes_give_records_or_our_own_error(tmp_path, at, cut, junk):
    with contextlib.suppress(JournalError):
        assert len(read(tmp_path, DATA[:at] + junk + DATA[at + cut :])) <= COUNT


@fuzzed
@given(data=st.data(), value=JSON)
def test_any_value_in_any_field_gives_a_run_or_our_own_error(tmp_path, data, value):
    shutil.copy(SAMPLE / "study.yaml", tmp_path)
    holder = found = records(SAMPLE)
    key = data.draw(st.integers(0, COUNT - 1))
    while isinstance(holder[key], dict) and holder[key]:
        holder, key = holder[key], data.draw(st.sampled_from(list(holder[key])))
    holder[key] = value
    rewrite(tmp_path, found)
    with contextlib.suppress(JournalError):
        audit, state = verify_run(tmp_path), read_run(tmp_path)
        assert audit.passed <= summarise(state)["trials"] == len(trial_table(state)[1])
