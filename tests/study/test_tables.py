import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

from safeopt_hil import InputError
from safeopt_hil.study.tables import files, read_trials

CLEAN = "trial,electrode,amplitude_uA,trunk\n1,L2,500,0.25\n2,L2,1500,1.125\n3,L4,500,\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "pilot.csv"

    def read(text, encoding="utf-8", **options):
        path.write_bytes(text.encode(encoding))
        return read_trials(path, **options)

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
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("500", "500.0").replace(",500", ",-500").replace(",1500", ",-1500"),
        CLEAN.replace("\n1", "\n#1").replace("\n2", "\n#2").replace("\n3", "\n#3"),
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
    assert_clean(read(text))


def assert_clean(table):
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
    monkeypatch.setattr(files, "MOST_CELLS", 15)
    with pytest.raises(InputError, match="limit of 15 cells"):
        read(CLEAN)


@settings(max_examples=200)
@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\r\t\0.-e09 a#', max_size=4))
def test_a_slip_in_any_place_gives_only_our_own_error(read, start, lost, typed):
    with suppress(InputError):
        table = read(CLEAN[:start] + typed + CLEAN[start + lost :])
        assert all(len(values) == len(table) for values in table.signals.values())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("separator", ",;\t")
def test_r12_every_encoding_that_excel_writes(read, encoding, separator):
    text = "Rücken – Tag 1\n" + CLEAN.replace("amplitude_uA", "Amplitude (µA)").replace("trunk", "trunk (µV)")
    table = read(text.replace(",", separator).replace("\n", "\r\n"), encoding)
    assert_clean(table)
    assert list(table.signals) == ["trunk (µV)"]


@pytest.mark.parametrize(
    "header",
    [
        "Stimulation amplitude (uA)",
        "Stim. current [µA]",
        "stimAmplitudeUA",
        "amplitudeuA",
        "Amplitude U A",
        "I (uA)",
        "Level in uA",
    ],
)
def test_r12_the_amplitude_under_other_headers(read, header):
    assert_clean(read(CLEAN.replace("amplitude_uA", header)))


@pytest.mark.parametrize("header", ["MEP amplitude (mV)", "Amplitude (uV)", "Amplitude", "Muscle A", "Channel 1"])
def test_r12_a_response_is_not_taken_for_a_setting(read, header):
    table = read(CLEAN.replace("amplitude_uA", "Current (uA)").replace("trunk", header))
    assert (table.numbers["amplitude"].tolist(), list(table.signals)) == ([500, 1500, 500], [header])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


SHEET = [
    ["Pilot, rat 7"],
    [],
    [None, "Electrode", "Amplitude (mA)", "trunk"],
    [None, "L2", 0.5, "0,25"],
    [None, None, 1.5, 1.125],
    [None, "L4", 0.5],
]


def test_r12_a_workbook_is_read_from_its_one_sheet_of_trials(tmp_path):
    assert_clean(read_trials(workbook(tmp_path / "pilot.xlsx", notes=[["Monday", 3]], trials=SHEET)))
    with pytest.raises(InputError, match="several sheets of trials: left, right"):
        read_trials(workbook(tmp_path / "pilot.xlsx", left=SHEET, right=SHEET))


def test_r12_a_workbook_that_unpacks_past_the_limit_is_not_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "pilot.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(files.MOST_UNPACKED_BYTES + 1))
    with pytest.raises(InputError, match="unpacks to more than the limit of 50 MB"):
        read_trials(tmp_path / "pilot.xlsx")


def test_r12_what_cannot_be_read_is_named(tmp_path):
    scipy.io.savemat(tmp_path / "saved.mat", {"amplitude_uA": [1, 2]})
    whole = workbook(tmp_path / "whole.xlsx", trials=SHEET).read_bytes()
    with zipfile.ZipFile(tmp_path / "saved.ods", "w") as archive:
        archive.writestr("content.xml", "<a/>")
    for name, data, kind in [
        ("pilot.mat", (tmp_path / "saved.mat").read_bytes(), "a MATLAB file"),
        ("pilot.csv", (tmp_path / "saved.mat").read_bytes(), "a MATLAB file"),
        ("pilot.xls", b"\xd0\xcf\x11\xe0" + bytes(500), "an old Excel workbook"),
        ("pilot.ods", (tmp_path / "saved.ods").read_bytes(), "an OpenDocument spreadsheet"),
        ("pilot.xlsx", whole[:-200], "a damaged workbook"),
        ("pilot.json", b'[{"amplitude_uA": 1, "trunk": 2}]', "a JSON file"),
        ("pilot.dat", bytes(range(128)), "a binary file"),
    ]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(InputError, match=f"is {kind}.* Export the trials as CSV"):
            read_trials(tmp_path / name)


def with_column(header, values):
    """Two ramps of six amplitudes, with one more column. `values` has a cell for each trial, or one for each ramp."""
    cells = np.repeat(values, 12 // len(values))
    return f"{header},amplitude_uA,trunk\n" + "".join(f"{cells[k]},{k % 6 + 1}00,0.{k + 11}\n" for k in range(12))


@pytest.mark.parametrize("header", ["Electrode ID", "Location", "compound_position", "StimSite", "Contact #", "Day"])
@pytest.mark.parametrize("values", [["L2", "L4"], ["1", "2"]])
def test_r5_a_known_header_separates_curves(read, header, values):
    table = read(with_column(header, values))
    assert list(table.labels.values()) == [tuple(np.repeat(values, 6))]
    assert "separates curves" in str(table.uses[header])


@pytest.mark.parametrize("header", ["Lead", "id", "date", "frequency", ""])
@pytest.mark.parametrize(
    "values",
    [["L2", "L4"], [1, 2], [0.5, 1.5], [3, 7] * 6, ["a", *[""] * 5, "b", *[""] * 5], [1, *[""] * 5, 2, *[""] * 5]],
)
def test_r5_a_column_that_may_separate_curves_is_never_pooled(read, header, values):
    name = header or "unnamed 1"
    with pytest.raises(InputError, match=f"--column '{name}=USE'"):
        read(with_column(header, values))
    assert len(set(read(with_column(header, values), columns={name: "electrode"}).labels["electrode"])) == 2
    assert not read(with_column(header, values), columns={name: "ignore"}).labels


@pytest.mark.parametrize(
    ("header", "values", "use"),
    [
        ("Operator", ["Ann"], "ignored (the same throughout each curve)"),
        ("File", [f"sweep{k}.abf" for k in range(12)], "ignored (it differs from trial to trial)"),
        ("Notes", ["ok", "twitch"], "ignored (a note)"),
        ("Repeat", [1, 2], "ignored (bookkeeping)"),
        ("Pain", [0, 1] * 6, "signal"),
        ("soleus (uV)", [3, 4] * 6, "signal"),
    ],
)
def test_r5_a_column_that_cannot_separate_curves_is_accounted_for(read, header, values, use):
    assert f"{header}" in next(line for line in read(with_column(header, values)).describe([header]) if use in line)


def test_r5_pulses_of_either_sign_are_different_curves(read):
    assert list(read("amplitude_mA,trunk\n-1,0.1\n1,0.2").labels.values()) == [("negative", "positive")]


def test_r5_two_amplitudes_are_not_chosen_between(read):
    text = "Amplitude (uA),Current (uA),trunk\n100,98,0.1\n200,197,0.2"
    with pytest.raises(InputError, match="could be the amplitude"):
        read(text)
    assert read(text, columns={"current": "amplitude"}).numbers["amplitude"].tolist() == [98, 197]


def test_r5_columns_are_named_in_a_file_beside_the_table(tmp_path):
    (tmp_path / "pilot.csv").write_text(with_column("Lead", ["A", "B"]).replace("amplitude_uA", "Level"), "utf-8")
    (tmp_path / "pilot.columns.yaml").write_text("Lead: group\nLevel: amplitude_mA\n", "utf-8")
    table = read_trials(tmp_path / "pilot.csv")
    assert (table.numbers["amplitude"][0], list(table.labels)) == (100_000, ["Lead"])
    with pytest.raises(InputError, match="Did you mean electrode"):
        read_trials(tmp_path / "pilot.csv", {"Lead": "electrod"})
