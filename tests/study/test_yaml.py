"""Study files as people type and save them."""

import pytest

from safeopt_hil import StudyError, load_study
from safeopt_hil.study import size
from safeopt_hil.study.loader import parse_study
from tests.study.samples import RAT, STIMJIM, essence, rat, refusal

OPTIONS = "{options: {L2: [0], L4: [1]}}"


@pytest.mark.parametrize(
    "data",
    [
        RAT.encode("utf-8-sig"),
        RAT.replace("\n", "\r\n").encode(),
        RAT.replace("\n", "\r").encode(),
        RAT.replace(" u", " µ").encode(),
        RAT.replace(" u", "μ").encode(),
        RAT.replace(" ", "\xa0").encode(),
        RAT.replace("0.", "0,").replace("1.0", "1,0").encode(),
        f"---\n{RAT}---\n".encode(),
    ],
)
def test_however_it_is_saved_it_is_the_same_study(tmp_path, data):
    (tmp_path / "s.yaml").write_bytes(data)
    assert essence(load_study(tmp_path / "s.yaml")) == essence(rat())


@pytest.mark.parametrize(
    "change",
    [
        ("at_most", "At Most"),
        ("pulse_width", "Pulse-Width"),
        ("amplitude", "AMPLITUDE"),
        ("lognormal", "Log-Normal"),
        ("driver: stimjim", "Driver: StimJim"),
        ("safeopt-goal", "SafeOpt_Goal"),
        ("maximize", "maximise"),
        ("all", "ALL"),
        ("from: 100 uA", "from: 0,1 mA"),
        ("0.5 per 10%", "0,5 per 10,0 %"),
        ("relative: 0.25", "relative: 25%"),
        ("{values: [100 us, 200 us]}", "[0.2 ms, 100 us]"),
        ("pulses: 4", "pulses: 004"),
        ("trials: 150", "trials: 0150"),
        ("- {electrode", "{electrode"),
        ("  amplitude: 600 uA", "  <<: {amplitude: 600 uA, rest: 9 s}"),
    ],
)
def test_other_spellings_mean_the_same(change):
    assert essence(rat(*change)) == essence(rat())


@pytest.mark.parametrize("names", [("3:4", "5:6"), ("no", "on"), ("010", "1e3"), ("1.10", "1.1")])
def test_c1_names_stay_as_typed(names):
    study = rat(OPTIONS, "\n    - {}\n    - {}".format(*names), STIMJIM, "")
    assert study.space.axis("electrode").values == names


def test_c2_an_exponent_without_a_point_is_a_number():
    assert rat("floor: 0.01", "floor: 1e-3").constraints[0].noise.floor == 0.001


def test_c3_a_key_that_appears_twice_is_refused_with_both_lines():
    assert "amplitude appears twice, on lines 12 and 15" in refusal("  rest: 2 s", "  rest: 2 s\n  amplitude: 8 mA")
    assert "appears twice" in refusal("  rest: 2 s", "  rest: 2 s\n  Amplitude: 8 mA")
    assert "floor appears twice" in refusal("floor: 0.01", "floor: 0.01, floor: 1")


@pytest.mark.parametrize("value", ["", ".nan", ".inf", "~", "nan uA", "600", "-1 uA", "0 uA", "[]", "yes"])
def test_c4_a_limit_must_be_there_and_finite(value):
    assert "line 12: limits.amplitude" in refusal("  amplitude: 600 uA", f"  amplitude: {value}")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("  rest: 2 s\n", "", "line 11: limits.rest: this key is required"),
        ("  rest: 2 s", "  rest: 2 s\n  total_charge:", "line 15: limits.total_charge: it is empty"),
        ("at_most: 0.3", "at_most:\n    at_least: 0", "line 18: constraints.trunk.at_most: it is empty"),
        ("at_most: 0.3", "at_most: .NaN", "line 18"),
        ("at_most", "atmoost", "line 18: constraints.trunk.atmoost: unknown key. Did you mean at_most?"),
        ("channels:", "chanels:", "line 25: stimulator.chanels: unknown key. Did you mean channels?"),
        ("{driver: line}", "\n  - {driver: line}\n  - {driver: lime}", "line 28: sensor[1].driver"),
        ("floor: 0.01", "floor:0.01", "space after"),
        ("  pulses", "\tpulses", "line 8: it is indented with a tab"),
        ("[100 us, 200 us]", "[0,5 ms, 1 ms]", "line 6: 0,5 ms is ambiguous"),
        ("L2: [0], L4: [1]", "L2: [0,5, 1,5], L4: [1, 2, 3, 4]", "0,5 is ambiguous"),
        ("L2: [0], L4: [1]", "L2: [0,05], L4: [1,05]", "0,05 is ambiguous"),
        ("to: 600 uA", "to: 1,000 uA", "1,000 is ambiguous"),
        ("[100 us, 200 us]", "[100, 200]", "line 6: space.pulse_width.values[0]: '100' is not a number with its unit"),
        ("rat-07", "!!python/name:os.getcwd", "no YAML tags"),
        ("rat-07", "*rat", "names no &anchor"),
        ("rat-07", "rat\x00", "line 2: it holds a control character"),
        ("trials", "---\ntrials", "second YAML document"),
        ("format: 1", "format: 2", "line 1: format: it must be 1"),
        ("step: 2%}", "step: 2%", "not valid YAML"),
    ],
)
def test_an_error_gives_the_line_and_the_cause(old, new, words):
    assert words in refusal(old, new)


def test_a_tight_list_is_a_list_unless_the_file_has_decimal_commas():
    tight = ("L2: [0], L4: [1]", "L2: [0,5], L4: [1,5]")
    assert rat(*tight).space.axis("electrode").features.tolist() == [[0, 5], [1, 5]]
    assert "ambiguous" in refusal(*tight, "at_most: 0.3", "at_most: 0,3")


def test_files_that_are_no_study(tmp_path, monkeypatch):
    monkeypatch.setattr(size, "FILE_BYTES", 2_000_000)
    cases = {b"": "holds no study", "a: 5 µA".encode("cp1252"): "not UTF-8", b"#" * 2_000_001: "limit of 2 MB"}
    for data, words in cases.items():
        (tmp_path / "s.yaml").write_bytes(data)
        with pytest.raises(StudyError, match=words):
            load_study(tmp_path / "s.yaml")
    with pytest.raises(StudyError, match=r"Cannot read.*init"):
        load_study(tmp_path / "absent.yaml")


def test_a_stray_byte_far_into_a_file_is_given_its_line(tmp_path):
    (tmp_path / "s.yaml").write_bytes(b"# a comment\n" * 50_000 + "a: 5 µA".encode("cp1252"))
    with pytest.raises(StudyError, match="line 50001: this is not UTF-8"):
        load_study(tmp_path / "s.yaml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a: " + "[" * 100_000, "20 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(60)), "100,000 values"),
        ("a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}]\n" for k in range(60)), "20 levels"),
        ("a: &a [*a]", "names no &anchor"),
    ],
    ids=["deep", "doubling", "deep through aliases", "circular"],
)
def test_nesting_and_aliases_are_limited(text, words):
    with pytest.raises(StudyError, match=words):
        parse_study(text)
