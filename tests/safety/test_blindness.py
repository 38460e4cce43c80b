import math

import pytest

from safeopt_devices.manual import ManualConfig
from safeopt_hil.domain import records as r
from safeopt_hil.domain.study import Alive, ModelSpec, Noise, Reference
from safeopt_hil.safety.refusal import Reason
from tests.safety.journal import A1, A2, A3, A4, A5, B1, B2, B3, Run, at_rest, below, limit, person

ALIVE = limit(alive=Alive("blip", 1.0))
AFRESH = pytest.mark.parametrize(
    "afresh",
    [
        lambda run: run.rest(),
        lambda run: run.tell(r.Lapse),
        lambda run: run.tell(r.Placed, electrode="A"),
        lambda run: run.resume(rested=False),
    ],
)


def statuses(run, index, *values):
    return [run.trial(index, trunk=value)[0].status for value in values]


def quiet_for(run, jump, start=0.0):
    """The trial, up to the 20th, at which readings that jump to and fro by this much are a fault."""
    for number in range(1, 21):
        if run.read(A1, start + number % 2 * jump).supervisor.fault:
            assert "far less noise" in run.supervisor.fault
            return number
    return None


@pytest.mark.parametrize(("resting_sd", "sd"), [(1.0, 1.0), (3.0, 2.0), (None, 0.2)])
def test_noise_that_has_shrunk_is_a_fault_once_the_evidence_reaches_15(resting_sd, sd):
    """Ten jumps of this size give 1.5 each."""
    edge = 2 * sd * math.sqrt((math.log(8) - 1.5) / 63)
    for jump, number in ((edge * 0.9999, 11), (edge * 1.0001, 12)):
        run = Run(limit(noise=Noise(2.0)), rested=False)
        assert quiet_for(run.rest(trunk=at_rest(0.0, resting_sd)) if resting_sd else run, jump) == number


@pytest.mark.parametrize(("share", "number"), [(0.9999, 11), (1.0001, 12)])
def test_a_large_reading_that_is_far_steadier_than_rest_is_a_fault(share, number):
    jump = share * 2 * math.sqrt((math.log(64) - 1.5) / 4095)
    assert quiet_for(Run(limit(noise=Noise(2.0)), rested=False).rest(trunk=at_rest(0.0, 1.0)), jump, 3.0) == number


def test_a_large_reading_may_be_steady_if_rest_was_not_measured():
    assert quiet_for(Run(limit(noise=Noise(2.0)), rested=False), 1e-6, 3.0) is None


def test_a_noisy_past_does_not_hide_it_and_that_trial_is_invalid():
    run = Run().read(A1, *[-0.9, 0.9] * 3)
    assert statuses(run, A1, *[0.901, 0.902] * 4) == ["valid"] * 7 + ["invalid"]


def test_the_jump_is_from_the_last_reading_of_any_size():
    run = Run().read(A1, *[0.001, 0.002] * 4, 2.0, 0.001)
    assert run.supervisor.fault is None


@pytest.mark.parametrize(
    ("value", "start", "number"), [(20, 2.0, None), (20, -2.631, None), (20, 1.369, 9), (-20, -1.9, 9)]
)
def test_only_readings_under_a_tenth_of_the_limit_show_a_gain_that_is_turned_down(value, start, number):
    assert quiet_for(Run(limit(value, stop_at=99, noise=Noise(9.0))), 0.63, start) == number


@pytest.mark.parametrize(
    "make",
    [
        lambda: Run(limit(-10, -1)),
        lambda: Run(sensors=person("trunk")),
        lambda: Run(limit(noise=Noise(0.0, 0.25))),
        lambda: Run(format=1),
    ],
)
def test_the_noise_is_watched_only_in_an_instrument_with_an_upper_limit_and_a_floor(make):
    assert quiet_for(make(), 0.001) is None


def test_a_vast_jump_does_not_overflow():
    run = Run(limit(noise=Noise(1e-150), stop_at=1e30)).read(A1, -1e30, 0.0)
    assert run.supervisor.fault is None


def test_an_invalid_trial_adds_no_evidence():
    run = Run()
    for number in range(12):
        run.trial(A1, trunk=number / 1000, leg=None if number % 3 == 0 else number)
    assert run.supervisor.fault is None


@AFRESH
def test_the_watch_on_the_noise_starts_afresh(afresh):
    run = Run().read(A1, *[0.002, 0.003] * 4)
    afresh(run)
    assert quiet_for(run, 0.001) == 9


def blips(*pairs, run=None):
    run = run or Run(ALIVE)
    for index, blip in pairs:
        status = run.trial(index, blip=blip)[0].status
    assert (status == "invalid") == (run.supervisor.fault is not None)
    return run


@pytest.mark.parametrize(
    ("earlier", "least"),
    [
        ([], 1.0),
        ([(B1, 50.0), (B2, 60.0)], 10.0),
        ([(A4, 60.0)], 12.0),
        ([(A3, 60.0)], 20.0),
        ([(A1, 30.0), (A2, 60.0)], 10.0),
        ([(A1, 60.0), (A2, 30.0)], 10.0),
        ([(A2, 60.0), (A1, 30.0), (A3, 90.0)], 20.0),
        ([(A3, 90.0), (A2, 60.0), (A1, 30.0), (A4, 33.0)], 20.0),
        ([(A2, 60.0), (A3, 90.0), (A3, 120.0), (A3, 150.0)], 20.0),
        ([(A3, 90.0), (A3, 60.0), (A3, 120.0)], 20.0),
        ([(A1, 30.0), (A2, 90.0), (A2, 60.0), (A3, 75.0), (A3, 81.0)], 20.0),
        ([(A1, 30.0), (A1, 36.0), (A2, 90.0), (A2, 96.0)], 10.0),
        ([(A4, 90.0), (A5, 60.0), (A2, 120.0), (A2, 75.0)], 25.0),
    ],
)
def test_an_alive_signal_must_reach_its_bound_a_fifth_of_its_lowest_and_a_third_of_the_two_below(earlier, least):
    assert blips(*earlier, (A3, least)).supervisor.fault is None
    assert f"be at least {least:g}." in blips(*earlier, (A3, below(least))).supervisor.fault


def test_its_own_bound_is_all_that_the_first_alive_reading_must_reach():
    assert blips((A1, -9.0), run=Run(limit(alive=Alive("blip", -9.0)))).supervisor.fault is None


@AFRESH
def test_the_watch_on_an_alive_signal_starts_afresh(afresh):
    run = blips((A1, 90.0))
    afresh(run)
    assert blips((A1, 1.0), run=run).supervisor.fault is None


@pytest.mark.parametrize(("format", "status"), [(1, "valid"), (2, "invalid")])
def test_a_trial_needs_its_alive_signal_except_in_format_1(format, status):
    run = Run(ALIVE, format=format)
    assert (run.trial(A1)[0].status, run.supervisor.fault) == (status, None)


def watching(value=40, noise=None, **changes):
    """With a limit of 40, a size of 6 is clear and one of 10 is large. The slope is too steep to be contradicted."""
    return Run(limit(value, noise=noise or Noise(1.0), amplitude=9.0, **changes.pop("limit", {})), **changes)


def known(run):
    return run.supervisor.quality.known["trunk"].setting


def near(size, count):
    """Readings of about this size that differ and show their noise."""
    return [size + (-1) ** k * (0.25 + k / 1000) for k in range(count)]


@pytest.mark.parametrize(
    ("value", "floor", "sizes", "setting"),
    [
        (40, 1.0, [10.0], A2),
        (40, 1.0, [9.999], None),
        (40, 1.0, [6.0, 6.001], A2),
        (40, 1.0, [6.001, 6.0], A2),
        (40, 1.0, [5.999, 6.0], None),
        (40, 1.0, [6.0, 5.999], None),
        (40, 1.0, [6.0, 5.0, 6.0], None),
        (40, 2.0, [11.0], A2),
        (40, 2.0, [10.999], None),
    ],
)
@pytest.mark.parametrize("rest", [0.0, 16.0])
def test_a_response_is_known_once_it_is_clear_twice_running_or_clear_and_large(value, floor, sizes, setting, rest):
    run = watching(rest + value, Noise(floor)).rest(trunk=at_rest(rest, floor))
    assert known(run.read(A2, *[rest + size for size in sizes])) == setting


def test_only_an_instrument_with_an_upper_limit_and_no_alive_signal_has_a_known_response():
    for run in (Run(ALIVE), Run(limit(-10, -1)), Run(sensors=person("trunk"))):
        assert run.supervisor.quality.known == {}


@pytest.mark.parametrize(("floor", "first", "heard"), [(1.0, 12.0, 6.0), (2.0, 12.0, 7.0)])
def test_it_is_heard_at_half_its_size_and_three_and_a_half_floors_and_a_miss_makes_a_repeat_due(floor, first, heard):
    assert watching(noise=Noise(floor)).read(A2, first, heard).supervisor.repeat_due is None
    assert watching(noise=Noise(floor)).read(A2, first, below(heard)).supervisor.repeat_due == A2


@pytest.mark.parametrize(
    ("index", "worsens_with", "due"),
    [(A1, ["amplitude"], None), (A3, ["amplitude"], A2), (B3, ["amplitude"], None), (A3, [], None), (A2, [], A2)],
)
def test_silence_is_a_miss_at_the_known_setting_and_above_it_if_the_signal_can_only_rise(index, worsens_with, due):
    run = watching(limit={"worsens_with": worsens_with}).read(A2, 12.0).read(index, 0.0)
    assert run.supervisor.repeat_due == due


def test_a_repeat_is_due_once_eight_trials_are_not_vouched_for_invalid_ones_among_them():
    run = watching().read(A2, 12.0)
    assert list(run.supervisor.repeatable()) == []
    run.read(B1, None, *near(20, 6))
    assert (run.supervisor.repeat_due, [each.setting for each in run.supervisor.repeatable()]) == (None, [A2])
    assert run.read(A1, 0.0).supervisor.repeat_due == A2


def test_with_no_known_response_none_is_due():
    run = watching().read(A1, None)
    assert list(run.supervisor.repeatable()) == []
    assert not run.read(A1, *[None] * 8).supervisor.quality.known["trunk"].due


def missed(**changes):
    return watching(seeds=[A1, A2, A3, B1, B2], **changes).read(A2, 12.0, 0.0)


def test_then_only_that_setting_those_below_it_and_a_reference_check_may_fire():
    assert [missed().refusal(each) for each in (A1, A2, A3, B1)] == [None, None, Reason.UNCHECKED, Reason.UNCHECKED]
    assert missed(reference=Reference(B1, "leg", 0.0, 9)).refusal(B1, "reference") is None
    assert watching(seeds=[A1, B1, B2]).read(B2, 12.0, 0.0).refusal(A1) == Reason.UNCHECKED


def test_none_is_due_if_that_setting_is_vetoed_or_barred_or_cannot_be_climbed_back_to():
    run = missed()
    run.veto(A3)
    assert run.supervisor.repeat_due == A2
    run.veto(A2)
    assert run.supervisor.repeat_due is None
    run = missed()
    run.trial(A2, leg=None, trunk=99.0)
    assert run.supervisor.repeat_due is None
    assert (
        watching(seeds=[B1], allowed=[index != A1 for index in range(10)]).read(A2, 12.0, 0.0).supervisor.repeat_due
        is None
    )


@pytest.mark.parametrize(("seeds", "due"), [([A1, B1], None), ([A1, A2, B1], A2)])
def test_under_another_certificate_the_setting_itself_must_be_certified(seeds, due):
    run = watching(certificate="lipschitz", models={"trunk": ModelSpec(sd=50.0, noise=50.0)}, seeds=seeds)
    assert run.read(A2, 12.0, 0.0).supervisor.repeat_due == due


def test_the_latest_candidate_takes_over_only_once_the_known_response_is_heard():
    run = watching().read(A2, 12.0).read(B1, 30.0).read(B2, 20.0, 2.0)
    assert known(run) == A2
    assert known(run.read(A1, 5.0)) == A2
    assert known(run.read(A3, 6.0)) == B2
    assert run.read(B2, 9.999).supervisor.repeat_due == B2
    assert run.read(B2, 10.0).supervisor.repeat_due is None


def test_a_candidate_is_forgotten_when_it_is_heard():
    """The known size falls to (12 + 0 + 0 + 6) / 4, which is not clear."""
    run = watching().read(A2, 12.0, 0.5, -0.5, 6.0)
    assert known(run) is None
    assert known(run.read(A1, 0.0)) is None


@pytest.mark.parametrize(
    ("readings", "size"),
    [
        ([(A2, 20.0), (A2, 12.0)], 16.0),
        ([(A2, 20.0), (A2, 2.0), (A3, 5.0), (A2, 13.0)], 10.0),
        ([(A2, 32.0), (A2, 20.0), (A2, 18.0), (A2, 14.0), (A2, 12.0)], 16.0),
        ([(A2, 12.0), (A3, 1.0), (A1, 7.0)], 12.0),
    ],
)
def test_the_known_size_is_the_mean_of_the_last_four_at_its_setting_with_their_misses(readings, size):
    for last, due in ((size / 2, None), (size / 2 - 0.001, A2)):
        run = watching()
        for each in [*readings, (A2, last)]:
            run.read(*each)
        assert run.supervisor.repeat_due == due


def test_from_the_third_miss_until_it_is_heard_trials_from_that_setting_on_are_invalid():
    run = watching().read(A2, 20.0)
    assert statuses(run, A2, *near(0, 3)) == ["valid", "valid", "invalid"]
    assert [run.trial(each)[0].status for each in (A1, A3, B1)] == ["valid", "invalid", "invalid"]
    assert statuses(run, A2, 10.0) == ["valid"]


def test_that_holds_at_every_other_electrode_too_but_not_for_a_reference_check():
    run = watching(reference=Reference(A1, "leg", -1.0, 99)).read(B2, 20.0).read(B2, *near(0, 3))
    assert [run.trial(each)[0].status for each in (B1, A1)] == ["valid", "invalid"]
    assert run.trial(A1, "reference")[0].status == "valid"


def test_a_repeat_does_not_displace_the_response_that_is_to_take_over():
    run = watching().read(A2, 20.0).read(B2, 21.0).read(A2, 22.0)
    assert run.supervisor.quality.known["trunk"].setting == B2


@pytest.mark.parametrize(("relative", "misses"), [(0.0, 10), (0.25, 10), (1.0, 17), (2.0, 52)])
def test_too_many_misses_for_an_all_or_none_response_are_a_fault_that_voids_what_was_not_vouched_for(relative, misses):
    """ln 10⁻⁵ / ln p is 16.6 for p = 1/2, and 51.6 for p = 4/5."""
    run = watching(noise=Noise(1.0, relative)).read(A2, 12.0).read(B1, 1.0).read(A2, *near(2, misses - 1))
    assert run.supervisor.fault is None
    invalid, void = run.trial(A2, trunk=2.0)
    assert (invalid.status, void.status, void.trials) == ("invalid", "void", (2, 3, 4))
    assert "raised it by 12 now raises it by 2." in run.supervisor.fault


def blinded():
    return watching().read(A2, 12.0).read(B2, 30.0).read(A2, *near(0, 10))


@AFRESH
def test_a_known_response_is_forgotten_unless_it_caused_a_fault_and_has_not_been_heard_since(afresh):
    runs = missed(), blinded(), blinded().read(A2, 12.5, 0.0)
    for run in runs:
        afresh(run)
        afresh(run)
    assert [run.supervisor.repeat_due for run in runs] == [None, A2, None]


def test_the_fault_forgets_the_misses_and_the_candidate():
    run = blinded()
    run.resume()
    assert statuses(run, A2, 0.5) == ["valid"]
    assert (known(run.read(A2, 6.0)), run.supervisor.repeat_due) == (A2, None)


def test_a_response_that_was_kept_is_measured_from_the_new_resting_level():
    """An offset that came with the lead's repair must not pass for the response."""
    run = blinded()
    run.resume()
    assert run.rest(trunk=at_rest(8.0, 1.0)).read(A2, 8.5).supervisor.repeat_due == A2
    assert run.read(A2, 14.0).supervisor.repeat_due is None


def test_a_move_to_the_same_electrode_forgets_nothing():
    run = watching(router=ManualConfig(driver="manual"))
    run.tell(r.Placed, electrode="A")
    run.read(A2, 12.0).tell(r.Placed, electrode="A")
    assert known(run) == A2


@pytest.mark.parametrize(("share", "faults"), [(0.9999, True), (1.0001, False)])
def test_the_evidence_of_shrunken_noise_starts_at_zero(share, faults):
    jump = share * 2 * math.sqrt((math.log(8) - 1.5) / 63)
    assert (Run().read(A1, *[1 - k * jump for k in range(11)]).supervisor.fault is not None) == faults


def test_a_warning_stands_from_a_fault_until_the_response_is_heard():
    run = blinded()
    run.resume()
    runs = watching(), run
    assert [each.supervisor.quality.known["trunk"].warned for each in runs] == [False, True]


@pytest.mark.parametrize(("most", "sd"), [(0.1, 0.25), (0.0, 2.0)])
def test_strays_at_rest_are_not_the_noise_that_must_stay(most, sd):
    edge = 2 * sd * math.sqrt((math.log(8) - 1.5) / 63)
    for jump, number in ((edge * 0.9999, 11), (edge * 1.0001, 12)):
        run = Run(limit(noise=Noise(2.0)), rested=False)
        resting = [*at_rest(1.0, most, 23), -8.0, 10.0]
        assert quiet_for(run.rest(trunk=resting), jump) == number


@pytest.mark.parametrize(
    ("others", "missed", "index", "size", "setting"),
    [
        (8, False, A2, 11.0, A2),
        (7, False, A2, 11.0, A3),
        (8, True, A2, 11.0, A3),
        (8, False, A2, 7.0, A3),
        (8, False, A4, 11.0, A3),
    ],
)
def test_once_a_repeat_is_due_a_large_response_just_below_it_takes_over(others, missed, index, size, setting):
    run = watching().read(A3, 30.0, *[0.0] * missed).read(B1, *near(0, others))
    assert known(run.read(index, size)) == setting


def test_silence_below_a_known_response_never_stands_in_for_it():
    run = Run().read(A3, 9.0).read(A1, *(0.1 * (-1) ** k * (k + 1) for k in range(12)))
    assert run.supervisor.quality.known["trunk"].due
