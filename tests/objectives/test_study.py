import pytest

from safeopt_hil import StudyError
from safeopt_hil.domain.merit import doses
from safeopt_hil.study.signal_names import any_signal_names
from tests.objectives.muscles import CHARGE, PROVIDED, SELECTIVITY, study, typed

MILLIVOLTS = {"ta": {"unit": "mV"}, "sol": {"unit": "uV"}, "trunk": {"unit": "mV"}}


@pytest.mark.parametrize(
    ("objective", "words", "signals"),
    [
        (PROVIDED, "maximise ta, with sol at most 0.3", ("ta", "sol", "trunk")),
        ({"maximize": "ta", "provided": {"Trunk": {"at_most": "0,3"}}}, "with trunk at most 0.3", ("ta", "trunk")),
        (SELECTIVITY, "selectivity of ta (its response less the mean of sol and trunk", ("ta", "sol", "trunk")),
        (CHARGE | {"minimize": "Charge"}, "minimise the charge, with ta at least 0.5", ("ta", "trunk")),
        ({"minimize": "tremor"}, "minimise tremor", ("tremor", "trunk")),
        ({"thresholds": {"ta": 0.1, "sol": 0.2}}, "ta reaches 0.1 and sol reaches 0.2", ("ta", "sol", "trunk")),
    ],
)
def test_each_form_is_read(objective, words, signals):
    loaded = study(objective)
    assert words in loaded.objective.describe(loaded.units)
    assert loaded.signals == signals


def test_figures_are_in_their_own_signals_units():
    loaded = study(
        {"maximize": "ta", "provided": {"sol": {"at_most": "0.3 mV"}}, "scale": "900 uV"}, signals=MILLIVOLTS
    )
    assert (loaded.objective.provided[0].limit, loaded.objective.scale) == (300, 0.9)
    assert study(SELECTIVITY, signals=MILLIVOLTS).objective.value({"ta": 1, "sol": 400, "trunk": 0.2}) == pytest.approx(
        0.7
    )


@pytest.mark.parametrize(
    ("objective", "changes", "message"),
    [
        ({"selectivity": "ta"}, {}, "selectivity and against go together"),
        ({"maximize": "ta", "against": "sol"}, {}, "selectivity and against go together"),
        ({"selectivity": "ta", "against": ["sol", "ta"]}, {}, "ta is named twice"),
        (SELECTIVITY, {"signals": {"ta": {"unit": "mV"}}}, "like units"),
        ({"maximize": "ta", "provided": {"sol": {}}}, {}, "at_most or at_least"),
        ({"maximize": "ta", "provided": {"sol": {"at_most": None}}}, {}, "it is empty"),
        ({"maximize": "ta", "provided": {"sol": {"at_most": 1, "at_least": 1}}}, {}, "below at_most"),
        ({"maximize": "ta", "provided": {"trunk": {"at_least": 0.6}}}, {}, "no setting can have both"),
        ({"minimize": "charge"}, {}, "none at all"),
        ({"minimize": "amplitude", "provided": {"sol": {"at_most": 1}}}, {}, "none at all"),
        (CHARGE, {"signals": {"charge": {"unit": "mV"}}}, "both a dose and a signal"),
        ({"thresholds": {"ta": 0.1}, "provided": {"sol": {"at_most": 1}}}, {}, "under no condition"),
        ({"thresholds": {"ta": 0}}, {}, "above zero"),
    ],
)
def test_a_mistake_is_named(objective, changes, message):
    with pytest.raises(StudyError, match=message):
        study(objective, **changes)


def test_a_signal_called_charge_keeps_its_meaning():
    declared = study({"minimize": "charge"}, model={"charge": {"sd": 1}})
    with any_signal_names():
        of_a_past_run = study({"minimize": "charge"})
    for each in (declared, of_a_past_run):
        assert (each.objective.least, dict(each.objective.weights)) == (None, {"charge": -1})


def test_the_charge_is_that_of_the_whole_train():
    space = typed(CHARGE, widths=(100, 400))["space"] | {"pulses": {"values": [1, 3]}, "frequency": "20 Hz"}
    loaded = study(CHARGE, space=space, seeds=[{"amplitude": "100 uA", "pulse_width": "all", "pulses": "all"}])
    assert doses(loaded)[loaded.space.index({"amplitude": 102, "pulse_width": 400, "pulses": 3})] == pytest.approx(
        122.4
    )
