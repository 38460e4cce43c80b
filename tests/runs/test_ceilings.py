"""What `carry_over` takes from a run with another train, or in other units."""

import pytest

from safeopt_hil import InputError
from safeopt_hil.runs.folder import read_run
from tests.runs.first_day import Rat, first_day_study

SINGLE = {"electrode": ["A"], "amplitude": {"from": "100 uA", "to": "700 uA", "step": "2%"}, "pulse_width": "200 us"}
TRAINS = SINGLE | {"frequency": ["30 Hz", "50 Hz"], "pulses": 10}
SEEDS = {"amplitude": "100 uA", "frequency": "all"}


@pytest.fixture(scope="module")
def singles(tmp_path_factory):
    return Rat(0).run(first_day_study(space=SINGLE), tmp_path_factory.mktemp("singles") / "run", report=False).folder


def ceilings(earlier, out, rat=None, **changes):
    study = first_day_study(**{"space": SINGLE, "carry_over": "95%"} | changes)
    (rat or Rat(0)).run(study, out, after=earlier, trials=30, report=False)
    return [each["amplitude"] for each in read_run(out).header.ceilings]


def test_a_train_starts_below_where_single_pulses_began_to_respond(singles, tmp_path):
    rat = Rat(0)
    threshold, slope, plateau = rat.curves["A"]["trunk"]
    rat.curves["A"]["trunk"] = (0.87 * threshold, slope, plateau)
    (same,), other = (
        ceilings(singles, tmp_path / "a"),
        ceilings(singles, tmp_path / "b", rat, space=TRAINS, seeds=SEEDS),
    )
    assert same > threshold
    assert other == pytest.approx([0.8 * threshold] * 2, rel=0.04)
    assert max(row.train.amplitude_ua for row in read_run(tmp_path / "b").rows) > 0.7 * threshold
    assert rat.beyond == 0


def test_readings_are_compared_with_todays_limit_in_todays_unit(singles, tmp_path):
    def under(limit, unit, gain):
        trunk = {"at_most": limit, "rises_over": "10%", "worsens_with": "amplitude"}
        changes = {"signals": {"ta": unit, "trunk": unit}, "constraints": {"trunk": trunk}}
        return ceilings(singles, tmp_path / f"{limit} {unit}", Rat(0, gain), **changes)

    assert under("250 uV", "uV", 1000) == under("250 uV", "mV", 1) < under("600 uV", "uV", 1000)
    with pytest.raises(InputError, match=r"has ta in N, trunk in N\. Use the same space, signals and units"):
        under(0.6, "N", 1)


def test_nothing_is_carried_to_another_pulse(singles, out):
    with pytest.raises(InputError, match="no valid trial that is on this study's grid"):
        ceilings(singles, out, space=TRAINS | {"pulse_width": "190 us"}, seeds=SEEDS)
