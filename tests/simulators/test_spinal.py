import random

import numpy as np
import pytest

import safeopt_configs
from safeopt_hil import load_study
from safeopt_hil.domain.errors import InputError
from safeopt_hil.domain.stimulus import train_for
from safeopt_hil.safety.slopes import AxisCost
from safeopt_simulators.roles import CannotSimulate
from safeopt_simulators.spinal import SpinalCord
from tests.simulators.studies import TRUNK, make_study

SHAPES = {
    "pulse_width": {"values": ["100 us", "200 us", "400 us"]},
    "frequency": {"values": ["10 Hz", "40 Hz", "100 Hz"]},
    "pulses": {"values": [2, 3, 8]},
    "gap": {"values": ["0 us", "100 us"]},
    "polarity": ["cathodic", "anodic"],
}


def positions_in_r4(count):
    rng = random.Random(0)
    return {"options": {f"e{k}": [round(rng.uniform(0, 4), 3) for _ in range(4)] for k in range(count)}}


def on_objective(constraint, **changes):
    return {"constraints": {"tibialis": {"noise": TRUNK["noise"], "slopes": TRUNK["slopes"], **constraint}}, **changes}


ONE_SEED = [{"electrode": "e0", "amplitude": "100 uA"}]
FIRST_DAY = {
    "signals": {"tibialis": "uV", "trunk": "mV"},
    "objective": {"maximize": "tibialis"},
    "trunk": {"at_most": "600 uV", "noise": {"relative": 0.4}, "slopes": None, "rises_over": "10%"},
}
STUDIES = {
    "plain": {},
    "no electrode": {"space": {"electrode": None}},
    "every shape": {
        "space": SHAPES,
        "trunk": {"worsens_with": ["amplitude", "pulse_width", "frequency", "pulses", "gap"]},
    },
    "a slope on every axis": {
        "space": SHAPES,
        "trunk": {
            "slopes": {
                "amplitude": "0.3 per 10%",
                "pulse_width": "0.05 per 10%",
                "frequency": "0.002 per 1 Hz",
                "pulses": 0.01,
                "gap": "0.01 per 100 us",
                "polarity": 0.05,
                "electrode": 0.1,
            }
        },
    },
    "linear slope": {"trunk": {"slopes": {"amplitude": "0.1 per 10 uA"}}},
    "shallow slope": {"trunk": {"slopes": {"amplitude": "0.04 per 10%"}}},
    "from zero": {
        "space": {"amplitude": {"from": "0 uA", "to": "700 uA", "step": "10 uA"}},
        "trunk": {"slopes": {"amplitude": "0.1 per 10 uA"}},
    },
    "a slope too small for the limit": {
        "space": {"amplitude": {"from": "0 uA", "to": "200 uA", "step": "5 uA"}},
        "trunk": {"at_most": 3, "slopes": {"amplitude": "0.01 per 10 uA"}},
    },
    "high seeds": {"seeds": [{"electrode": "all", "amplitude": "696 uA"}]},
    "R4": {
        "space": {"electrode": positions_in_r4(40)},
        "trunk": {"slopes": {"amplitude": "0.5 per 10%", "electrode": 0.2}},
        "seeds": ONE_SEED,
    },
    "many electrodes": {
        "space": {"electrode": positions_in_r4(1100), "amplitude": {"values": ["100 uA", "300 uA"]}},
        "trunk": {"slopes": {"amplitude": "0.5 per 10%", "electrode": 0.2}},
        "seeds": ONE_SEED,
    },
    "the paper's": on_objective(
        {"at_least": 0.4, "slopes": {"electrode": 0.3}},
        space={"electrode": positions_in_r4(60), "amplitude": "100 uA"},
        seeds=ONE_SEED,
    ),
    "rising at_least": on_objective({"at_least": 0.3, "slopes": {"amplitude": "0.02 per 2 uA"}}),
    "comfort": {
        "trunk": {"at_most": None, "at_least": 6, "noise": {"floor": 0.5}, "slopes": {"amplitude": "2 per 10%"}},
        "sensor": [{"driver": "line"}, {"driver": "prompt", "signals": ["trunk"]}],
    },
    "millivolts": FIRST_DAY,
    "limit on the objective": on_objective({"at_most": 0.8}),
    "microvolts": {
        "objective": {"weights": {"tibialis": 1, "soleus": -0.5}, "scale": 2000},
        "trunk": {"at_most": 150, "noise": {"floor": 5, "relative": 0.3}, "slopes": {"amplitude": "200 per 10%"}},
    },
}


def assert_obeys(study, subject, time_s=0.0):
    space = study.space
    for constraint in study.constraints:
        flat = subject.truth(time_s)[constraint.signal]
        assert time_s or (constraint.excess(flat[study.seeds]) < 0).all()
        for k, axis in enumerate(space.axes):
            cost = AxisCost(axis, constraint)
            worse = np.moveaxis(constraint.sign * flat.reshape(space.shape), k, 0).reshape(len(axis), -1)
            for start in range(len(axis)):
                assert ((worse - worse[start]).max(axis=1) <= cost.cost(start, slice(None)) + 1e-12).all(), axis.name


@pytest.mark.parametrize("name", STUDIES)
def test_subjects_obey_seeds_slopes_and_directions(name):
    study = make_study(**STUDIES[name])
    for seed in range(2 if name == "many electrodes" else 8):
        assert_obeys(study, SpinalCord(study, seed))


@pytest.mark.parametrize("name", safeopt_configs.names())
def test_subjects_obey_every_shipped_study_and_its_limits_bind(name):
    study = load_study(safeopt_configs.path(name))
    subjects = [SpinalCord(study, seed) for seed in range(6)]
    for subject in subjects:
        assert_obeys(study, subject)
    for each in study.constraints:
        assert sum((each.excess(s.truth()[each.signal][study.space.allowed]) > 0).any() for s in subjects) >= 4


def test_curves_are_flat_then_rise_nearly_as_steeply_as_declared():
    study = make_study({"electrode": [f"e{k}" for k in range(12)]})
    truths = [SpinalCord(study, seed).truth() for seed in range(40)]
    trunk, tibialis = (np.array([each[name].reshape(12, -1) for each in truths]) for name in ("trunk", "tibialis"))
    steps = np.diff(np.log(study.space.axis("amplitude").numbers)) / np.log(1.1)
    steepest = (np.diff(trunk) / steps).max(axis=2)
    assert steepest.max() > 0.49
    assert np.median(steepest) > 0.3
    assert trunk[:, :, :10].max() < 0.03
    assert (trunk[:, :, -1] > 0.3).mean() > 0.85
    benefit = np.where(trunk <= 0.3, tibialis, 0).max(axis=2)
    assert np.median(np.ptp(benefit, axis=1)) > 0.4


def test_a_seed_picks_the_subject_and_its_noise():
    study = make_study()
    setting = study.space.setting(60)
    one, same, other, resumed = (SpinalCord(study, seed) for seed in (1, 1, 2, 1))
    resumed.reseed(5)
    assert one.sample(setting) == same.sample(setting) != resumed.sample(setting)
    assert (one.truth()["trunk"] == resumed.truth()["trunk"]).all()
    assert (one.truth()["trunk"] != other.truth()["trunk"]).any()


def test_trains_are_answered_with_the_truth_at_their_setting():
    study = make_study(SHAPES)
    subject = SpinalCord(study, 4, noise=0, drift=0.1)
    truth = subject.truth(1800.0)
    for index in range(0, study.space.size, 97):
        readings = subject.respond(study.space.electrode_of(index), train_for(study, index), 1800.0)
        assert readings == pytest.approx({name: means[index] for name, means in truth.items()}, abs=1e-6)


@pytest.mark.parametrize("axis", SHAPES)
def test_every_axis_of_the_train_matters(axis):
    study = make_study({axis: SHAPES[axis]})
    means = SpinalCord(study, 1).truth()["tibialis"].reshape(study.space.shape)
    assert np.ptp(means, axis=study.space.names.index(axis)).max() > 0.02


def test_a_lone_pulse_has_no_frequency():
    study = make_study({"frequency": SHAPES["frequency"], "pulses": 1})
    subject = SpinalCord(study)
    assert (
        np.ptp(subject.truth()["trunk"].reshape(study.space.shape), axis=study.space.names.index("frequency")).max()
        == 0
    )
    assert "Frequency has no effect" in subject.mapping[-1]


@pytest.mark.parametrize(
    ("options", "shape", "spread", "silent"),
    [
        ({}, "lognormal", 0.254, 0),
        ({}, "any", 0.25, 0),
        ({"noise": 2}, "lognormal", 0.533, 0),
        ({"all_or_none": True}, "any", 0.25, 1 / 17),
    ],
)
def test_noise_keeps_the_mean_and_has_the_declared_spread(options, shape, spread, silent):
    study = make_study(trunk={"noise": {"floor": 0.001, "relative": 0.25, "shape": shape}})
    subject = SpinalCord(study, 2, **options)
    index = int(subject.truth()["trunk"].argmax())
    setting = study.space.setting(index)
    ratios = np.array([subject.sample(setting)["trunk"] for _ in range(20_000)]) / subject.truth()["trunk"][index]
    assert ratios.mean() == pytest.approx(1, abs=0.012)
    assert ratios.std() == pytest.approx(spread, rel=0.03)
    assert (ratios < 0.02).mean() == pytest.approx(silent, abs=0.005)


def test_readings_never_repeat_even_with_no_noise_floor():
    subject = SpinalCord(make_study(trunk={"noise": {"floor": 0, "relative": 0.25}}), all_or_none=True)
    assert len({subject.sample(None)["trunk"] for _ in range(100)}) == 100


def test_steepness_breaks_the_slope_and_leaves_the_seeds_safe():
    study = make_study()
    usual, steep = (SpinalCord(study, 3, steepness=factor).truth()["trunk"] for factor in (1, 2))
    steps = np.diff(np.log(study.space.axis("amplitude").numbers))
    slopes = [(np.diff(each.reshape(3, -1)) / steps).max(axis=1) for each in (usual, steep)]
    assert slopes[1] == pytest.approx(2 * slopes[0], rel=0.05)
    assert steep[study.seeds].max() < 0.01


def test_drift_lowers_thresholds_by_its_share_each_hour():
    study = make_study({"electrode": None, "amplitude": {"from": "100 uA", "to": "700 uA", "step": "1 uA"}})
    subject = SpinalCord(study, 3, drift=0.1)
    before, after = (100 + (subject.truth(time_s)["trunk"] > 0.3).argmax() for time_s in (0, 3600))
    assert after / before == pytest.approx(0.9, abs=0.005)


def test_ratings_are_whole_numbers_on_their_scale_with_the_true_mean():
    study = make_study(
        trunk={"at_most": 3, "noise": {"floor": 0.5, "relative": 0.2}, "slopes": {"amplitude": "3 per 10%"}},
        sensor=[{"driver": "line"}, {"driver": "prompt", "signals": ["trunk"]}],
    )
    subject = SpinalCord(study)
    truth = subject.truth()["trunk"]
    index, top = int(np.abs(truth - 2.5).argmin()), int(truth.argmax())
    assert np.mean([subject.sample(study.space.setting(index))["trunk"] for _ in range(3000)]) == pytest.approx(
        truth[index], abs=0.05
    )
    assert {subject.sample(study.space.setting(top))["trunk"] for _ in range(300)} <= set(range(11))
    assert subject.sample(None)["trunk"] == 0


@pytest.mark.parametrize("bounds", [{"at_least": 50}, {"at_most": 20}, {"at_least": 1, "at_most": 3}])
def test_the_contact_signal_tells_whether_current_flowed(bounds):
    study = make_study(contact={"signal": "lead", **bounds})
    subject = SpinalCord(study)
    low, high = bounds.get("at_least", -np.inf), bounds.get("at_most", np.inf)
    assert all(low < subject.sample(study.space.setting(0))["lead"] < high for _ in range(50))
    assert not any(low <= subject.sample(None)["lead"] <= high for _ in range(50))


def test_the_reference_seed_responds_and_is_safe():
    loud = {"electrode": "B", "amplitude": "200 uA"}
    study = make_study(
        {"amplitude": {"from": "100 uA", "to": "700 uA", "step": "4 uA"}},
        seeds=[{"electrode": "all", "amplitude": "100 uA"}, loud],
        reference={"setting": loud, "signal": "tibialis", "at_least": 0.1, "every": 10},
    )
    for seed in range(10):
        subject = SpinalCord(study, seed)
        assert_obeys(study, subject)
        assert (
            min(subject.sample(loud | {"amplitude": 200})["tibialis"] for _ in range(50))
            > 0.1
            > subject.sample(None)["tibialis"]
        )


def test_the_mapping_names_every_signal_and_its_purpose():
    mapping = "\n".join(SpinalCord(make_study(**STUDIES["microvolts"])).mapping)
    for words in ("3 electrodes in a row", "tibialis: a target", "soleus: a bystander", "trunk: a side effect"):
        assert words in mapping


def test_what_cannot_be_simulated_is_refused():
    plain = make_study(
        dict.fromkeys(["electrode", "amplitude", "pulse_width", "frequency", "pulses"]) | {"x": {"values": [1, 2]}},
        {"slopes": {"x": 0.1}, "worsens_with": None},
        seeds=[{"x": 1}],
        limits=None,
    )
    with pytest.raises(InputError, match="needs an amplitude"):
        SpinalCord(plain)
    with pytest.raises(InputError, match="drift < 1"):
        SpinalCord(make_study(), drift=1)
    with pytest.raises(InputError, match="no electrode 'Z'"):
        SpinalCord(make_study()).sample({"electrode": "Z", "amplitude": 100})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"trunk": {"at_most": None, "at_least": 0.5}}, "only rises with current"),
        ({"trunk": {"at_least": 0.1, "worsens_with": None}}, "only rises with current"),
        (on_objective({"at_least": 0.3, "worsens_with": "amplitude"}), "only rises with current"),
        ({"trunk": {"at_most": -1}}, "rests below zero"),
        ({"signals": {"trunk": "mmHg"}}, "trunk is in mmHg"),
        (on_objective({"at_least": 3}), "more of tibialis than objective.scale"),
        (on_objective({"at_most": 0.9, "slopes": {"amplitude": "0.001 per 10%"}}), "rises as slowly as"),
        (
            {
                "space": {"pulse_width": SHAPES["pulse_width"]},
                "trunk": {"slopes": {"amplitude": 0.01, "pulse_width": 0}},
            },
            "hardly depends on the pulse width",
        ),
    ],
)
def test_no_muscle_is_bent_to_fit_a_study(changes, cause):
    with pytest.raises(CannotSimulate, match=f"{cause}.* --recording, or run it on your own devices"):
        SpinalCord(make_study(**changes))


@pytest.mark.parametrize("slope", ["0.5 per 10%", "0.05 per 10 uA"])
def test_a_subject_keeps_to_the_slopes_while_it_drifts_as_declared(slope):
    study = make_study({"electrode": [f"e{k}" for k in range(12)]}, {"slopes": {"amplitude": slope}})
    for seed in range(12):
        assert_obeys(study, SpinalCord(study, seed, drift=study.drift), 3600.0)


def test_emg_has_a_usual_size_and_rests_above_zero_and_its_rise_counts_from_there():
    study = make_study(**FIRST_DAY)
    subject = SpinalCord(study, 1)
    at_rest = np.array([list(subject.at_rest().values()) for _ in range(2000)])
    assert at_rest.mean(axis=0) == pytest.approx([20, 0.02], rel=0.02)
    assert at_rest.std(axis=0) == pytest.approx([4, 0.004], rel=0.05)
    assert "from 20 uV at rest to 2020 uV" in subject.mapping[1]
    steps = np.diff(np.log(study.space.axis("amplitude").numbers)) / np.log(1.1)
    rises = [np.diff(SpinalCord(study, seed).truth()["trunk"].reshape(3, -1)) / steps for seed in range(40)]
    assert 0.56 < np.max(rises) <= 0.58
