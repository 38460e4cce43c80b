import math

import pytest
from pydantic import ValidationError

from safeopt_devices.errors import DeviceError, Interrupted
from safeopt_devices.host import Host
from safeopt_devices.manual import ManualConfig
from safeopt_devices.prompt import PromptConfig
from tests.operator.people import Scripted


def rate(*answers, **keys):
    operator = Scripted(*answers)
    sensor = PromptConfig(driver="prompt", **keys).build(Host(operator=operator))
    sensor.open()
    sensor.arm(7, None)
    readings = sensor.read(7)
    assert not operator.answers
    return readings, operator


@pytest.mark.parametrize(
    ("answers", "rating"),
    [
        (["3", "3"], 3),
        (["2,5", "2.50"], 2.5),
        (["0", "0"], 0),
        (["10", "10"], 10),
        (["1", "7", "7", "7"], 7),
        (["1", "", "7", "7"], 7),
        (["10.1", "-0.1", "", "nan", "inf", "three", "1 2", "1_0", "4", "4"], 4),
    ],
)
def test_a_rating_counts_once_it_is_on_the_scale_and_typed_twice(answers, rating):
    assert rate(*answers)[0] == {"discomfort": rating}


def test_the_confirming_question_does_not_give_the_answer_away():
    assert rate("4", "4")[1].asked == [
        "Trial 7: rate discomfort (0 to 10, or skip):",
        "Trial 7: rate discomfort again to confirm:",
    ]


@pytest.mark.parametrize("answers", [["skip"], ["SKIP"], ["3", "skip"]])
def test_o6_a_skip_is_no_reading_and_the_other_ratings_are_still_asked(answers):
    readings, _ = rate(*answers, "9", "9", signals=["pain", "tingling"])
    assert math.isnan(readings["pain"])
    assert readings["tingling"] == 9


def test_a_study_gives_its_own_scale():
    readings, operator = rate("0", "55", "55", signals={"pain": {"from": "1", "to": "100"}})
    assert readings == {"pain": 55}
    assert "1 to 100" in operator.said[0]


@pytest.mark.parametrize("signals", [{}, [], {"pain": {"from": 5, "to": 5}}, {"pain": {"to": ".nan"}}, [["pain"]]])
def test_a_scale_that_cannot_be_used_is_refused(signals):
    with pytest.raises(ValidationError):
        PromptConfig(driver="prompt", signals=signals)


def test_endless_nonsense_is_a_fault():
    with pytest.raises(DeviceError, match="No confirmed rating"):
        rate(*["y"] * 100)
    with pytest.raises(DeviceError, match="not confirmed"):
        ManualConfig(driver="manual").build(Host(operator=Scripted(*["y"] * 100))).select(1, "L4")


@pytest.mark.parametrize("config", [PromptConfig(driver="prompt"), ManualConfig(driver="manual")])
def test_without_an_operator_it_does_not_open(config):
    with pytest.raises(DeviceError, match="needs a person"):
        config.build(Host()).open()


def test_a_question_feeds_the_watchdog_and_heeds_a_stop():
    fed = []
    host = Host(operator=Scripted("1", "1", "L4", "2", "2"), keepalive=lambda: fed.append(True))
    sensor = PromptConfig(driver="prompt").build(host)
    sensor.read(1)
    ManualConfig(driver="manual").build(host).select(1, "L4")
    assert len(fed) == 3
    host.abort.set()
    with pytest.raises(Interrupted):
        sensor.read(2)


def test_a_move_is_asked_for_only_on_a_change_and_confirmed_by_name():
    operator = Scripted("", "yes", "T12", "t11", "T12  left")
    router = ManualConfig(driver="manual").build(Host(operator=operator))
    router.open()
    router.select(1, "T11")
    assert len(operator.asked) == 4
    router.select(2, "T11")
    router.select(3, "T12 left")
    assert operator.asked[3:] == [f"Move the electrode to {name}, then type its name:" for name in ("T11", "T12 left")]


def test_after_an_unconfirmed_move_the_old_position_is_not_trusted():
    operator = Scripted("T11")
    router = ManualConfig(driver="manual").build(Host(operator=operator))
    router.select(1, "T11")
    for electrode in ("T12", "T11"):
        with pytest.raises(DeviceError, match="ended"):
            router.select(2, electrode)
