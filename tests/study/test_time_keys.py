"""The keys for drift, steps, short rests and blind sensors, and what `check` and the go-ahead say of them."""

import math
import re

import pytest
from click.testing import CliRunner

from safeopt_hil.analysis.explain import facts
from safeopt_hil.cli import main
from safeopt_hil.domain.study import Alive
from safeopt_hil.study import size
from tests.study.samples import edited, rat, refusal

pytestmark = pytest.mark.usefixtures("no_report")
SLOPE = "slopes: {amplitude: 0.5 per 10%}"


def top(line):
    return "trials: 150", f"trials: 150\n{line}"


def limit(line):
    return "rest: 2 s", f"rest: 2 s\n  {line}"


def trunk(line):
    return SLOPE, f"{SLOPE}\n    {line}"


def noise(entry):
    return "shape: lognormal", f"shape: lognormal, {entry}"


def said(label, *changes):
    return " ".join(text for name, text in facts(rat(*changes)) if name == label)


def test_the_defaults():
    study = rat()
    assert (study.drift, study.carry_over) == (0.2, None)
    assert (study.limits.step, study.limits.rest_after_silence_s) == (0.25, None)
    assert (study.constraints[0].alive, study.constraints[0].noise.correlation) == (None, 0.8)


@pytest.mark.parametrize(
    ("typed", "hourly"),
    [("10% per h", 0.1), ("10%/h", 0.1), ("10% an hour", 0.1), ("10% per 30 min", 0.19), ("0", 0), ("0% per h", 0)],
)
def test_drift_is_a_share_in_a_time(typed, hourly):
    assert rat(*top(f"drift: {typed}")).drift == pytest.approx(hourly)


@pytest.mark.parametrize(("typed", "rate", "log"), [("10%", 0.3 / math.log(1.1), True), ("0.02 mA", 0.015, False)])
def test_rises_over_is_the_limit_in_so_much_amplitude(typed, rate, log):
    slope = rat(SLOPE, f"rises_over: {typed}").constraints[0].slopes["amplitude"]
    assert (slope.rate, slope.log) == (pytest.approx(rate), log)


def test_the_other_keys_are_read():
    study = rat(
        *top("carry_over: 50%"),
        *limit("step: 10%\n  rest_after_silence: 250 ms"),
        *trunk("alive: {signal: artifact, at_least: 0.1}"),
        *noise("correlation: 0"),
    )
    assert (study.carry_over, study.limits.step, study.limits.rest_after_silence_s) == (0.5, 0.1, 0.25)
    assert (study.constraints[0].alive, study.constraints[0].noise.correlation) == (Alive("artifact", 0.1), 0)


def test_with_short_rests_and_a_duration_the_trials_need_not_be_given():
    timed = limit("rest_after_silence: 0.5 s\n  duration: 12.5 min")
    assert (rat(*timed).trials, rat(*timed, "trials: 150\n", "").trials) == (150, size.TRIALS)
    assert said("Search", *timed) == "150 trials of safeopt-goal"
    assert said("Search", *timed, "trials: 150\n", "") == "12.5 min of safeopt-goal"


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        *((top(f"drift: {typed}"), "drift") for typed in ("20%", "100% per h", "-5% per h", "5% per 0 s", "fast")),
        *((top(f"drift: {typed}"), "drift") for typed in ("5% per uA", "99% per 1 ms", ".nan")),
        *((top(f"carry_over: {typed}"), "carry_over") for typed in ("0", "100%", "50", "yes")),
        *((limit(f"step: {typed}"), "limits.step") for typed in ("0", "-5%", "10 uA", ".inf", "")),
        *((limit(f"rest_after_silence: {typed}"), "limits.rest_after_silence") for typed in ("3 s", "-1 s", "1", "")),
        *((noise(f"correlation: {typed}"), "noise.correlation") for typed in ("1", "-0.1", "high")),
        *(((SLOPE, f"rises_over: {typed}"), "rises_over") for typed in ("0%", "-5%", "10", "2 s", "steep")),
        (trunk("rises_over: 10%"), "Give one of the two"),
        ((SLOPE, "rises_over: 10%", "at_most", "at_least"), "an at_most above zero"),
        (trunk("alive: {signal: trunk, at_least: 0.1}"), "cannot vouch for itself"),
        (trunk("alive: {signal: artifact, at_least: 0}"), "alive.at_least"),
        (trunk("alive: {signal: artifact}"), "at_least"),
        (trunk("alive: artifact"), "alive"),
    ],
)
def test_a_bad_value_is_refused_by_name(changes, key):
    assert key in refusal(*changes)


def test_check_says_what_drift_is_allowed_for():
    assert said("Drift") == "thresholds may fall by 20% an hour"
    assert said("Drift", *top("drift: 0")) == "none is allowed for"
    assert said("Drift", "measured", "lipschitz") == "none is allowed for, since the certificate trusts a GP"


def test_e8_check_says_what_one_step_would_be():
    assert re.fullmatch("at most 25% above .* from 100 uA to 104 uA", said("Step"))
    in_microvolts = "at_most: 0.3", "at_most: 300", "floor: 0.01", "floor: 10"
    assert said("Step", *in_microvolts).endswith("to 594 uA; that is far more, so check the slopes' unit")


def test_r11_each_remedy_for_a_climb_that_outlasts_the_duration_works():
    def warning(duration, more=""):
        return said("Warning", "rest: 2 s", f"rest: 10 s\n  duration: {duration}{more}", "trials: 150", "trials: 900")

    longer, shorter = re.search(
        r"is 3 min.*Allow (\d+ min), set rest_after_silence to (\d+ ms)", warning("3 min")
    ).groups()
    assert warning(longer) == warning("3 min", f"\n  rest_after_silence: {shorter}") == ""


def test_r11_a_climb_that_takes_every_trial_is_named_with_enough_trials():
    enough = re.search(r"the run has 20,.*Allow (\d+) trials", said("Warning", "trials: 150", "trials: 20"))[1]
    assert said("Warning", "trials: 150", f"trials: {enough}") == ""


def invoke(folder, text, *words, typed=""):
    (path := folder / "study.yaml").write_text(text, encoding="utf-8")
    return CliRunner().invoke(main, [words[0], str(path), *map(str, words[1:])], input=typed)


def go_ahead(folder, text, *options):
    """What is shown to an operator who then says no."""
    result = invoke(folder, text, "run", "--port", "virtual", "--out", folder / "today", *options, typed="no\n")
    assert (result.exit_code, (folder / "today").exists()) == (2, False)
    return result.stderr


def test_r11_check_and_the_go_ahead_open_with_the_warning(tmp_path):
    text = edited(*limit("duration: 1 min"))
    checked = invoke(tmp_path, text, "check").stdout
    assert checked.endswith("is valid, but see the warning at the top.\n")
    for shown in (checked, asked := go_ahead(tmp_path, text)):
        assert re.match("Warning +One climb from a seed to the top needs", shown)
    assert "Deliver trains for up to 1 min in all?" in asked


@pytest.mark.parametrize(
    ("subject", "note"),
    [("rat-07", "50% of each of its"), ("rat-08", "another subject, rat-07, so nothing is carried")],
)
def test_r1_the_go_ahead_says_what_an_earlier_run_hands_on(tmp_path, subject, note):
    text = edited(*top("carry_over: 50%"), "trials: 150", "trials: 60")
    assert invoke(tmp_path, text, "run", "--device", "sim", "--out", tmp_path / "monday").exit_code == 0
    shown = go_ahead(tmp_path, text.replace("rat-07", subject), "--after", tmp_path / "monday")
    assert shown.index("trials of monday guide this run") < shown.index(note) < shown.index("Type yes")
    assert ("of them, from an earlier run" in shown) == (subject == "rat-07")
