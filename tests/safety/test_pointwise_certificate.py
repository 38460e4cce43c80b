import math

import pytest

from safeopt_hil.domain import records as r
from safeopt_hil.domain.space import Axis
from safeopt_hil.domain.study import Noise
from safeopt_hil.safety.witness import Witness
from tests.safety.formulas import e_value, root
from tests.safety.journal import A1, A2, A3, A4, A5, B1, B2, NORMAL, Run, limit

OPENING, TRIAL = 0.01 * 0.1 / (2 * 1 * 2), 0.01 * 0.8 / 2
STEP = 1e-7


@pytest.mark.parametrize("noise", [NORMAL, Noise(0.1), Noise(0.2, 0.25, "lognormal")])
def test_a_setting_passes_when_its_e_value_reaches_one(noise):
    edge = root(lambda y: (OPENING + TRIAL) * e_value(noise, 1, y, 6, 0) - 1, 0, 6)
    assert Run(limit(noise=noise)).read(A1, edge - STEP).certified == [A1, A2, B1]
    assert Run(limit(noise=noise)).read(A1, edge + STEP).certified == [A1, B1]


def test_at_least_is_the_mirror_image():
    edge = root(lambda y: (OPENING + TRIAL) * e_value(NORMAL, -1, y, 12, 14) - 1, 10, 20)
    assert Run(limit(10, -1, amplitude=0.02)).read(A1, edge + STEP).certified == [A1, A2, B1]
    assert Run(limit(10, -1, amplitude=0.02)).read(A1, edge - STEP).certified == [A1, B1]


def test_a_trial_share_is_multiplied_only_by_its_own_trial_and_later_ones():
    """Two readings at B count for A2, at a cost of 5, before A's chain is first tried."""
    before = OPENING * e_value(NORMAL, 1, 2.0, 5, 0) * e_value(NORMAL, 1, 3.0, 5, 2.0)
    after = (before + TRIAL) * e_value(NORMAL, 1, 4.0, 6, 2.5)
    forecast = (4.0 + (2.0 + 3.0) / math.e) / (1 + 2 / math.e)
    edge = root(lambda y: after * e_value(NORMAL, 1, y, 6, forecast) - 1, 0, 9)
    for reading, holds in ((edge - STEP, True), (edge + STEP, False)):
        run = Run(limit(amplitude=0.04, electrode=1)).read(B1, 2.0, 3.0).read(A1, 4.0, reading)
        assert (A2 in run.certified) == holds


def test_a_chain_that_was_never_tried_has_its_own_electrodes_opening_share_alone():
    edge = root(lambda y: OPENING * e_value(NORMAL, 1, y, 5, 0) - 1, 0, 5)
    for reading, holds in ((edge - STEP, True), (edge + STEP, False)):
        assert (B2 in Run(limit(amplitude=0.04, electrode=1)).read(A1, reading).certified) == holds


def test_after_a_lapse_a_setting_needs_more():
    edge = root(lambda y: (OPENING / 3 + TRIAL) * e_value(NORMAL, 1, y, 6, 0) - 1, 0, 6)
    for reading, holds in ((edge - STEP, True), (edge + STEP, False)):
        run = Run().read(B1, 0.5)
        run.tell(r.Lapse)
        assert (A2 in run.read(A1, reading).certified) == holds


@pytest.mark.parametrize(("first", "trials"), [(6.0, (1, 3)), (5.999, (1, 2, 3))])
def test_a_reading_counts_only_if_its_forecast_is_strictly_on_the_safe_side(first, trials):
    run = Run().read(A1, first, -2.0, 0.0)
    assert run.supervisor.certificate.witnesses(A2)[0].trials == trials


def test_a_setting_that_has_passed_stays_passed():
    run = Run().read(A1, 2.0, 9.0, 8.9)
    assert (run.supervisor.halt, run.certified) == (None, [A1, A2, B1])


def test_every_constraint_must_pass():
    for arm, certified in ((0.0, [A1, A2, B1]), (5.0, [A1, B1])):
        run = Run(limit(), limit(signal="arm"))
        run.trial(A1, trunk=0.0, arm=arm)
        assert run.certified == certified


@pytest.mark.parametrize(("seeds", "certified"), [([A1, A4, B1], [A1, A4, B1]), ([A1, A2, A4, B1], [0, 1, 2, 3, 4, 5])])
def test_each_setting_below_must_be_a_seed_or_have_passed(seeds, certified):
    """A reading at A4 passes A3 and A5, a step to either side, but not A2."""
    assert Run(limit(worsens_with=()), seeds=seeds).read(A4, 0.0).certified == certified


def test_a_chain_is_climbed_a_step_at_a_time_whichever_axis_it_lies_on():
    run = Run(axes=[Axis("amplitude", (100, 200, 300, 400)), Axis("electrode", ("A", "B"))], seeds=[0, 1], limits=None)
    for top in (1, 3, 5):
        assert run.read(top, top / 100).certified == [0, *range(1, top + 3, 2)]


def test_a_very_long_chain_is_proved_in_pieces():
    edge = root(lambda m: (0.0005 + 0.008) * e_value(NORMAL, 1, 0, m, 0) - 1, 1, 10)
    top = int((10 - edge) / 0.01)
    run = Run(limit(amplitude=0.01), axes=[Axis("amplitude", tuple(range(1000)))], seeds=[0], limits=None).read(0, 0.0)
    assert top > 600
    assert [run.supervisor.certificate.holds(index) for index in (top + 1, top, 999, 1)] == [False, True, False, True]


def test_a_witness_names_the_readings_that_counted_until_it_passed_and_the_latest_of_the_nearest():
    run = Run().read(B1, 0.5).read(A1, 1.0).read(A2, 5.5).read(A2, 1.0).read(A2, 0.25).read(A3, 0.1)
    words = "1 reading of 1; from the nearest, at electrode A, amplitude 100 uA, the slopes allow a change of 4"
    words += ", which makes 5"
    assert run.supervisor.certificate.witnesses(A2) == (Witness("trunk at most 10", "readings", words, (2,), A1),)
    (witness,) = run.supervisor.certificate.witnesses(A3)
    assert (witness.trials, witness.source) == ((2, 3, 4, 5), A2)
    assert witness.words.startswith("4 readings average 1.9; ")


def test_a_witness_of_at_least_takes_the_change_off_the_readings():
    (witness,) = Run(limit(10, -1, amplitude=0.02)).read(A1, 20.0).supervisor.certificate.witnesses(A2)
    assert witness.words.endswith("allow a change of 2, which makes 18")


def test_of_two_readings_that_are_as_near_the_later_is_the_source():
    run = Run(limit(worsens_with=()), seeds=[A1, A3, B1]).read(A1, 3.0).read(A3, 2.0)
    (witness,) = run.supervisor.certificate.witnesses(A2)
    assert (witness.trials, witness.source) == ((1, 2), A3)


def test_a_share_alone_passes_nothing():
    """A reading at B1 brings A2 to 0.999. A trial at A5 adds the chain's share, but is too far off to count."""
    reading = root(lambda y: OPENING * e_value(NORMAL, 1, y, 5, 0) - 0.999, 0, 5)
    run = Run(limit(worsens_with=(), amplitude=0.04, electrode=1)).read(B1, reading).read(A5, 0.0)
    assert A2 not in run.certified


@pytest.mark.parametrize(("lost", "reading"), [({"trunk": None}, 1e30), ({"trunk": 6.5, "leg": None}, 6.5)])
def test_a_missing_reading_counts_as_the_worst_and_an_invalid_one_can_lose_evidence(lost, reading):
    left = (OPENING + TRIAL) * e_value(NORMAL, 1, reading, 6, 0)
    edge = root(lambda y: left * e_value(NORMAL, 1, y, 6, 0) - 1, 0, 6)
    for last, holds in ((edge - STEP, True), (edge + STEP, False)):
        run = Run()
        run.trial(A1, **lost)
        assert (A2 in run.read(A1, last).certified) == holds


def test_an_invalid_reading_gains_nothing_and_is_no_witness():
    run = Run()
    run.trial(A1, leg=None, trunk=0.0)
    assert run.certified == [A1, B1]
    assert run.read(A1, 1.0).supervisor.certificate.witnesses(A2)[0].trials == (2,)


def test_a_share_and_an_untrusted_reading_pass_nothing():
    """A reading at B1 brings A2 to 0.999, and an invalid trial at A1 adds the chain's share."""
    reading = root(lambda y: OPENING * e_value(NORMAL, 1, y, 5, 0) - 0.999, 0, 5)
    run = Run(limit(amplitude=0.04, electrode=1)).read(B1, reading)
    run.trial(A1, leg=None, trunk=0.0)
    assert A2 not in run.certified


def test_with_no_chain_axis_a_setting_passes_by_its_opening_share_alone():
    edge = root(lambda y: 0.01 / (2 * 2) * e_value(NORMAL, 1, y, 6, 0) - 1, 0, 6)
    for reading, certified in ((edge - STEP, [0, 1]), (edge + STEP, [0])):
        run = Run(
            limit(worsens_with=(), x=4.0), axes=[Axis("x", ("a", "b"))], seeds=[0], limits=None, backend="optimizer"
        )
        assert run.read(0, reading).certified == certified


def test_with_no_chain_axis_a_settings_own_trial_brings_no_share():
    axes = [Axis("x", ("a", "b"))]
    edge = root(lambda y: 0.01 / (2 * 2) * e_value(NORMAL, 1, y, 10, 0) - 1, 0, 10)
    for reading, certified in ((edge - STEP, [0, 1]), (edge + STEP, [0])):
        run = Run(limit(worsens_with=(), x=4.0), axes=axes, seeds=[0], limits=None, backend="optimizer")
        assert run.read(1, reading).certified == certified


def test_a_witness_is_worked_out_once():
    certificate = Run().read(A1, 0.0).supervisor.certificate
    assert certificate.witnesses(A2)[0] is certificate.witnesses(A2)[0]
