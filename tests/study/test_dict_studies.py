"""Studies for the Python API."""

import math

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from safeopt_hil import StudyError, load_study
from safeopt_hil.analysis.explain import explain
from safeopt_hil.domain.study import ModelSpec, Noise, Schedule, Slope
from safeopt_hil.study.loader import parse_study
from tests.study.samples import RAT, essence, plain


def one_axis(axis, seed="all", **changes):
    constraints = {"f": {"at_least": 0, "noise": 0.05}}
    return load_study(plain(**{"space": {"x": axis}, "seeds": {"x": seed}, "constraints": constraints, **changes}))


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ({"from": 0, "to": 0.3, "step": 0.1}, (0, 0.1, 0.2, 0.3)),
        ({"from": -1, "to": 1, "count": np.int64(3)}, (-1, 0, 1)),
        ({"from": 1, "to": 4, "step": "100%"}, (1, 2, 4)),
        (np.array([0.5, 0.25]), (0.25, 0.5)),
        ({"values": range(3)}, (0, 1, 2)),
        (["1 mA", "0.5 uA"], (0.5, 1000)),
        (7, (7,)),
        (("b", "a"), ("b", "a")),
        ({"options": [3, 1]}, ("3", "1")),
        ({"options": np.eye(2)}, ("0", "1")),
    ],
)
def test_forms_of_an_axis(axis, values):
    assert one_axis(axis).space.axes[0].values == values


def test_the_text_of_a_dict_loads_as_the_same_study_whatever_becomes_of_the_dict():
    options = {"no": np.array([0, 1e-7]), "3:4": (1, 2), "null": [2.5, 3], 7: [0, 0], "a, b": [1, 1]}
    data = plain(space={"x": np.linspace(0, 1, 11), "y": {"options": options}}, seeds=[{"x": 0.3, "y": [7, "null"]}])
    study = load_study(data)
    options.clear()
    assert essence(parse_study(study.text)) == essence(study)
    assert len(study.seeds) == 2


def test_a_dict_may_describe_a_device():
    assert essence(load_study(yaml.safe_load(RAT))) == essence(parse_study(RAT))


def test_both_directions_and_stop_at():
    both = {"at_least": 1, "at_most": 3, "noise": 0.1, "stop_at": 0.5, "worsens_with": "x", "slopes": {"x": "1 per 4"}}
    upper, lower = load_study(plain(constraints={"g": both})).constraints
    assert (upper.sign, upper.limit, upper.stop_at, upper.worsens_with) == (1, 3, 3.4, {"x"})
    assert (lower.sign, lower.limit, lower.stop_at, lower.worsens_with) == (-1, 1, 0.5, set())
    assert upper.slopes == {"x": Slope(0.25)}


def test_models():
    model = {"kernel": "Matérn", "lengthscales": {"x": "50%", "y": [1, 2]}, "sigmas": {"norm_bound": 2, "delta": 0.05}}
    space = {"x": [0.3, 1], "y": {"options": {0: [0, 0], 1: [1, 1]}}}
    study = load_study(plain(space=space, model={"objective": model}))
    lengthscales = {"x": math.log1p(0.5), "y": (1, 2)}
    assert study.models == {"f": ModelSpec("matern52", lengthscales, frozenset("x"), sigmas=Schedule(2, 0.05))}


def test_the_model_of_a_minimised_signal_is_turned_over():
    study = load_study(plain(objective={"minimize": "cost"}, model={"cost": {"mean": 5, "lengthscales": 0.5}}))
    assert study.models == {"objective": ModelSpec(lengthscales={"x": 0.5, "y": 0.5}, mean=-5)}


def test_only_a_certificate_that_trusts_the_gp_takes_its_noise():
    data = plain(constraints={"f": {"at_least": 0}}, model={"f": {"noise": 0.2}})
    assert load_study({**data, "certificate": "gp"}).constraints[0].noise == Noise(0.2)
    with pytest.raises(StudyError, match="no noise"):
        load_study(data)


def test_o9_a_prior_that_certifies_by_itself_is_refused():
    constraints = {"f": {"at_most": 3, "noise": 0.1}}
    with pytest.raises(StudyError, match="by itself"):
        load_study(plain(certificate="gp", constraints=constraints, model={"f": {"mean": 0, "sd": 1, "sigmas": 2}}))


def test_a_users_strategy_is_not_imported():
    assert load_study(plain(strategy="no_such.module:Class")).strategy == "no_such.module:Class"


def grid(*counts):
    return {name: {"from": 0, "to": 1, "count": count} for name, count in zip("xyzw", counts, strict=False)}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"space": grid(1000, 1000, 1000, 1000)}, "1,000,000,000,000 settings"),
        ({"space": grid(10**12)}, "limit of 100,000"),
        ({"space": {"x": {"from": 0, "to": 1, "step": 1e-90}}}, "limit of 100,000"),
        ({"space": {"x": {"options": range(100_001)}}}, "100,001 values on one axis"),
        ({"space": {"x": range(10**12)}}, "limit of 2,500,000 values"),
        ({"space": {f"x{k}": 0 for k in range(25)}}, "25 axes"),
        ({"seeds": [{}] * 10_001}, "10,001 entries"),
        ({"trials": 20_001}, "20,001 trials is more than the limit of 20,000"),
        (
            {"space": grid(100_000) | {"y": 0}, "seeds": {"x": 0}, "trials": 5000},
            r"4,\d{3} MB of memory for the models",
        ),
        ({"constraints": {f"g{k}": {"at_most": 1} for k in range(33)}}, "33 constraints"),
        ({"space": grid(4000, 2500), "constraints": {f"g{k}": {"at_most": 1} for k in range(5)}}, "10,000,000 × 6"),
        ({"space": {"x": {"options": {"a": [0], "b": [1, 2]}}}}, r"space\.x\.options\.b: it has 2 features"),
        ({"space": {"x": {"options": {"a": [0], "b": [math.nan]}}}}, "finite"),
        ({"space": {"x": [1, 1.0]}}, "appears twice"),
        ({"constraints": {"f": {"at_most": math.nan}}}, r"constraints\.f\.at_most"),
        ({"objective": {"weights": {"a": 1, "b": 1}}, "model": {"a": {}}}, "model.objective"),
        ({"seeds": [object()]}, "cannot hold this object"),
    ],
)
def test_refusals(changes, words):
    with pytest.raises(StudyError, match=words):
        load_study(plain(**changes))


def test_a_dict_that_holds_itself_is_refused():
    data = plain()
    data["model"] = data
    with pytest.raises(StudyError, match="nested"):
        load_study(data)


WORDS = ["all", "from", "to", "step", "count", "values", "options", "driver", "amplitude", "L2", "x", "", "0", "2%"]
WORDS += ["0 uA", "1e99 uA", "1e-99 Hz", "0 per 0", "1 per 1e-99%", "1e99%", "pulsepal", "manual", "lsl", "text"]
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=5,
)


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


def loads_or_is_refused(load, source):
    try:
        study = load(source)
    except StudyError as error:
        return len(str(error)) < 2000
    return study.space.allowed[study.seeds].all() and explain(study)


@settings(max_examples=300)
@given(st.booleans(), st.integers(0, 1000), JUNK)
def test_junk_in_any_place_gives_only_our_own_error(device, place, junk):
    model = {"f": {"kernel": "se", "lengthscales": {"x": 1}, "sd": 1, "sigmas": {"norm_bound": 1, "delta": 0.1}}}
    data = yaml.safe_load(RAT) if device else plain(model=model, certificate="lipschitz", epsilon=0.1)
    holder, key = (found := list(places(data)))[place % len(found)]
    holder[key] = junk
    assert loads_or_is_refused(load_study, data)
    assert loads_or_is_refused(parse_study, yaml.safe_dump(data))


@settings(max_examples=300)
@given(
    st.integers(0, len(RAT)),
    st.integers(0, 12),
    st.text("{}[],:&*!#-?|>'\"%<\n\t 019e.", max_size=4) | st.text(max_size=2),
)
def test_a_slip_in_any_place_gives_only_our_own_error(start, lost, typed):
    assert loads_or_is_refused(parse_study, RAT[:start] + typed + RAT[start + lost :])
