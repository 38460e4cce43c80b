from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeopt_hil import InputError
from safeopt_hil.study import tables
from safeopt_hil.study.tables import read_trials

CLEAN = "trial,electrode,amplitude_uA,trunk\n1,L2,500,0.25\n2,L2,1500,1.125\n3,L4,500,\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "pilot.csv"

    def read(text):
        path.write_bytes(text.encode())
        return read_trials(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Pilot, rat 7\nAmplitude,varied\n\n"
        + CLEAN.replace("\n", "\n,,,\n")
        + "Total,,2500,1.375\nRecorded on Monday\n",
        CLEAN.upper(),
        CLEAN.replace("1500", '"1,500"').replace("500,\n", "500,n/a\n"),
        CLEAN.replace("2,L2", "2,l2"),
        CLEAN.replace("2,L2", "2,"),
        CLEAN.replace("_uA,trunk", ",trunk\n,,µA,mV"),
        CLEAN.replace("_uA", "").replace("500", "500 uA"),
        CLEAN.replace("2,L2", "trial,electrode,amplitude_uA,trunk\n2,L2"),
        "Site;Current (mA);Trunk (mV);Notes\nL2;0,5;0,25;ok\nL2;1,500;1,125;twitch\nL4;0,5;;\n",
        CLEAN.replace("trunk\n", "trunk,status\n0,L2,900,9,void\n0,L2,900,,no result\n"),
    ],
)
def test_however_it_is_saved_it_is_the_same_table(read, text):
    table = read(text)
    assert table.numbers["amplitude"].tolist() == [500, 1500, 500]
    assert table.labels == {"electrode": ("L2", "L2", "L4")}
    assert list(table.signals) == [table.header("trunk")]
    np.testing.assert_equal(table.signals[table.header("trunk")], [0.25, 1.125, np.nan])


def test_a_signal_may_start_with_a_bookkeeping_word(read):
    assert list(read("Time (s),amplitude_mA,index_finger,contact\n1,1,2,0.5").signals) == ["index_finger", "contact"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("_uA", ""), "line 2, column amplitude: 500 has no unit"),
        (CLEAN.replace("_uA", "_ms"), "unit"),
        (CLEAN.replace("0.25", "0,25"), "line 2: it has 5 cells under 4 headers"),
        (CLEAN.replace("1.125", "#DIV/0!"), "line 3, column trunk"),
        (CLEAN.replace("1500", ""), "line 3, column amplitude_uA: it is empty"),
        (CLEAN.replace("trial", "trunk"), "two columns called trunk"),
        ("amplitude_uA;trunk\n1,500;2\n", "1,500 is ambiguous"),
        ("amplitude_uA;trunk\n500;2,125\n", "2,125 is ambiguous"),
        ("amplitude_uA;trunk\n1.500;2\n", "1.500 is ambiguous"),
        ("amplitude_uA,trunk\n", "no valid trials"),
        ("amplitude_uA,notes\n1,fine", "no column of responses"),
        ("", "no header"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def test_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(tables, "MOST_CELLS", 15)
    with pytest.raises(InputError, match="limit of 15 cells"):
        read(CLEAN)


@settings(max_examples=200)
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\r\t\0.-e09 a#', max_size=4))
def test_a_slip_in_any_place_gives_only_our_own_error(read, start, lost, typed):
    with suppress(InputError):
        table = read(CLEAN[:start] + typed + CLEAN[start + lost :])
        assert all(len(values) == len(table) for values in table.signals.values())
