"""Studies with limits: their grids, seeds and devices."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safeopt_devices.capabilities import Steps
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.domain.study import Limits
from safeopt_hil.study.grids import Resolution, geometric
from tests.study.samples import PULSEPAL, RAT, STIMJIM, essence, rat, refusal

REHASTIM = "{driver: rehastim2, channels: {L2: 1, L4: 2}}\ncontact: {signal: artifact, at_least: 1}"


def test_the_whole_file():
    study = rat()
    assert study.space.shape == (2, 91, 2, 1, 1)
    assert study.space.setting(0) == {
        "electrode": "L2",
        "amplitude": 100,
        "pulse_width": 100,
        "frequency": 40,
        "pulses": 4,
    }
    assert [study.space.setting(seed)["amplitude"] for seed in study.seeds] == [100] * 4
    assert study.limits == Limits(600, 120_000, 2, step=0.25)
    (trunk,) = study.constraints
    assert trunk.slopes["amplitude"].rate == pytest.approx(0.5 / math.log(1.1))
    assert trunk.stop_at == pytest.approx(0.3 + 4 * math.hypot(0.01, 0.075))
    assert (study.channels, study.text) == ({"L2": 0, "L4": 1}, RAT)
    assert essence(pickle.loads(pickle.dumps(study))) == essence(study)


def test_the_hard_limits_cut_the_grid_and_all_keeps_within_them():
    study = rat("120 nC", "15 nC")
    allowed = [study.space.setting(index) for index in np.flatnonzero(study.space.allowed)]
    assert max(each["amplitude"] * each["pulse_width"] for each in allowed) == 14_900
    assert len(study.seeds) == 2
    assert "beyond the hard limits" in refusal("120 nC", "15 nC", "pulse_width: all", "pulse_width: [100 us, 200 us]")


def test_d4_a_typed_width_is_exact_or_refused():
    assert train_for(rat(STIMJIM, PULSEPAL, "[100 us,", "[0.00015 s,"), 0).width_us == 150
    assert "cannot make 120 us. Use 100 us or 150 us" in refusal(STIMJIM, PULSEPAL, "[100 us,", "[120 us,")


def test_a_seed_at_the_start_of_the_grid_moves_down_and_never_up():
    study = rat(STIMJIM, PULSEPAL, "100 uA", "120 uA")
    assert study.space.axis("amplitude").values[:2] == (98, 122)
    assert study.space.setting(study.seeds[0])["amplitude"] == 98
    unseeded = rat(STIMJIM, PULSEPAL, "amplitude: 100 uA", "amplitude: 122 uA")
    assert unseeded.space.axis("amplitude").values[0] == 122


def test_a_range_may_end_at_the_isolators_maximum():
    assert rat(STIMJIM, PULSEPAL, "to: 600 uA, step: 2%", "to: 50 mA, count: 9").space.axes[1].values[-1] == 49_976


def test_a_frequency_is_sent_as_the_nearest_period():
    study = rat("40 Hz", "[30 Hz, 40 Hz]", "pulse_width: all", "pulse_width: all, frequency: 30 Hz")
    assert study.space.axis("frequency").values == (1e6 / 33_333, 40)
    assert train_for(study, study.seeds[0]).period_us == 33_333
    generated = rat("40 Hz", "{from: 30 Hz, to: 60 Hz, step: 15 Hz}", "all}", "all, frequency: [45 Hz, 60 Hz]}")
    assert [train_for(generated, seed).period_us for seed in generated.seeds[:2]] == [22_222, 16_667]


@given(
    st.integers(30, 3000), st.integers(30, 3000), st.floats(0.002, 0.3), st.sampled_from([1, 7, Fraction(3125, 128)])
)
def test_a_snapped_grid_can_be_made_and_stays_in_its_range(start, span, share, step):
    steps = Steps(0, round(1000 * step) * 10, step)
    made, _ = Resolution(steps, "uA", "it").snap(geometric(start, start + span, share), start, start + span, False)
    assert all(value in steps and start <= value <= start + span for value in made.tolist())


def test_optional_sections():
    study = rat(
        "rest: 2 s",
        "rest: 2 s\n  contact_area: 6 mm2\n  shannon_k: 1.5\n  total_charge: 1 mC\n  duration: 30 min",
        "pulses: 4",
        "pulses: 4\n  gap: 50 us\n  polarity: Anodic first",
        "trials: 150",
        "risk: 0.5%\nvalid_for: 45 min\nreference: {signal: nerve, at_least: 1, every: 5,"
        " setting: {electrode: l4, amplitude: 0.1 mA, pulse_width: 200 us}}",
    )
    assert study.limits == Limits(600, 120_000, 2, 0.06, 1.5, 1e9, 1800, step=0.25)
    assert (study.risk, study.valid_for_s, study.reference.index) == (0.005, 2700, study.seeds[-1])
    assert (train_for(study, 0).gap_us, train_for(study, 0).polarity) == (50, "anodic")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (("to: 600 uA", "to: 6 mA"), "line 5: space.amplitude: the stimjim cannot make 6000 uA. Use 3"),
        (("L4: 1}", "L4: 2}"), "has no channel 2: its channels are 0 to 1. Use 1"),
        (("L4: 1}", "L4: 0}"), "add a router"),
        ((", L4: 1}", "}"), "no channel for L4"),
        (("40 Hz", "4 kHz"), "does not fit in a period"),
        (("40 Hz", "0 Hz"), "cannot make 0 Hz"),
        ((STIMJIM, PULSEPAL, "40 Hz", "1500 Hz"), "Use 1428.571 Hz or 1538.462 Hz"),
        ((STIMJIM, REHASTIM), "cannot make 100 uA. Use 0 uA or 2000 uA"),
        (("  frequency: 40 Hz\n", ""), "needs a frequency"),
        (("pulses: 4", "pulses: 2.5"), "Use 2 or 3"),
        (("pulses: 4", "pulsse: 4"), "Did you mean pulses?"),
        (("amplitude: 100 uA", "amplitude: 101 uA"), "line 10: seeds[0].amplitude: 101 uA is not on the grid"),
        (("amplitude: 100 uA", "amplitude: 101 uA"), "Use 100 uA or 102 uA"),
        ((", pulse_width: all", ""), "say which pulse_width"),
        (("electrode: all", "electrode: L5"), "there is no electrode 'L5'"),
        (("from: 100 uA, to: 600 uA, step: 2%", "from: 0 uA, to: 600 uA, step: 5 uA"), "holds zero"),
        (("[amplitude, pulse_width]", "[electrode]"), "cannot be turned down"),
        (("0.5 per 10%", "-0.5 per 10%"), "cannot be negative"),
        (("0.5 per 10%", "0.5 per 10"), "unit"),
        (("    noise: {floor: 0.01, relative: 0.25, shape: lognormal}\n", ""), "it has no noise"),
        (("rest: 2 s", "rest: 2 s\n  shannon_k: 1.5"), "Give both"),
        (("subject: rat-07\n", ""), "one subject"),
        (("safeopt-goal", "safeopt-gaol"), "Did you mean safeopt-goal?"),
        (("limits:\n  amplitude: 600 uA\n  charge_per_phase: 120 nC\n  rest: 2 s\n", ""), "needs limits"),
        ((STIMJIM, PULSEPAL.splitlines()[0]), "measures no current"),
        (("{driver: line}", "{driver: line, signals: [tibialis, trunc]}"), "no sensor gives trunk"),
        (("{driver: line}", "[{driver: prompt}, {driver: prompt}]"), "two sensors give discomfort"),
        (
            (
                "trials: 150",
                "reference: {signal: m, at_least: 1, setting: {electrode: L2, amplitude: 102 uA, pulse_width: 100 us}}",
            ),
            "not a seed",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_what_would(changes, words):
    assert words in refusal(*changes)
