"""A signal's figures may be typed in any unit that is like the signal's own."""

import pytest

from safeopt_hil import StudyError, load_study


def study(trunk=None, **keys):
    return {
        "space": {"amplitude": {"from": "100 uA", "to": "400 uA", "step": "5%"}},
        "seeds": {"amplitude": "100 uA"},
        "signals": {"trunk": {"unit": "mV"}, "ta": "V", "shock": {"unit": "uV"}},
        "objective": {"maximize": "ta"},
        "constraints": {"trunk": {"at_most": 0.6, "noise": 0.01, "rises_over": "10%", **(trunk or {})}},
        **keys,
    }


@pytest.mark.parametrize("typed", [0.6, "0.6 mV", "600 uV", "600µV", "0,6 MV", "6e-4 V", "600 microvolts"])
def test_a_limit_is_held_in_the_signals_unit(typed):
    (trunk,) = load_study(study({"at_most": typed})).constraints
    assert (trunk.limit, str(trunk)) == (0.6, "trunk at most 0.6 mV")


def test_each_figure_takes_the_unit_of_its_own_signal():
    trunk = {
        "stop_at": "0.002 V",
        "noise": {"floor": "8 uV", "relative": 0.3},
        "rises_over": None,
        "slopes": {"amplitude": "50 uV per 10 uA"},
        "alive": {"signal": "shock", "at_least": "0.1 mV"},
    }
    typed = study(
        trunk,
        objective={"maximize": "ta", "scale": "4 mV", "noise": "10 uV"},
        model={"trunk": {"mean": "100 uV", "sd": "500 uV"}, "objective": {"noise": "1 mV"}},
        contact={"signal": "shock", "at_least": "1 mV"},
        reference={"setting": {"amplitude": "100 uA"}, "signal": "ta", "at_least": "2 mV"},
    )
    del typed["constraints"]["trunk"]["rises_over"]
    loaded = load_study(typed)
    (trunk,) = loaded.constraints
    assert (trunk.stop_at, trunk.noise.floor, trunk.slopes["amplitude"].rate) == (2, 0.008, 0.005)
    assert (trunk.alive.at_least, loaded.contact.at_least, loaded.reference.at_least) == (100, 1000, 0.002)
    assert (loaded.objective.scale, loaded.objective.noise.floor, loaded.models["ta"].noise) == (0.004, 1e-5, 0.001)
    assert (loaded.models["trunk"].mean, loaded.models["trunk"].sd) == (0.1, 0.5)


@pytest.mark.parametrize(
    ("unit", "typed", "limit", "shown"),
    [("mV ms", "2 uV·s", 2, "2 mV*ms"), ("Nm", "50 mN m", 0.05, "0.05 N*m"), ("points", "4 Points", 4, "4 points")],
)
def test_areas_torques_and_a_labs_own_units(unit, typed, limit, shown):
    loaded = load_study(study({"at_most": typed}, signals={"Trunk": {"unit": unit}}))
    assert (loaded.constraints[0].limit, loaded.level("trunk", limit)) == (limit, shown)


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        (study({"at_most": "600 uA"}), r"constraints.trunk.at_most: '600 uA' is not a number in mV or a like unit"),
        (study({"at_most": "600 uV"}, signals={}), r"does not say in which unit trunk is read. Add signals: \{trunk:"),
        (study({"noise": "-1 uV"}), "noise.floor: it must be greater than or equal to 0"),
        (study(signals={"trunk": "5 mV"}), "signals.trunk.unit: '5 mV' is not a unit"),
    ],
)
def test_a_figure_is_never_misread(typed, words):
    with pytest.raises(StudyError, match=words):
        load_study(typed)
