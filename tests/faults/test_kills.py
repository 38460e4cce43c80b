import pytest

from benchmarks import kills


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_j1_a_process_killed_outright_resumes_with_nothing_lost_or_fired_twice(seed):
    kill = kills.kill_and_resume(seed)
    assert (kill.problems, kill.after != "nothing") == ([], True)


def test_a_lost_reading_and_a_second_train_would_be_noticed():
    kill = kills.Kill("text", after="intent")
    kills.check_reported(kill, "  read leg 0.5\n  read leg 0.6\n", [{"type": "result", "readings": {"leg": 0.5}}])
    intents = [{"type": "intent", "train": {"amplitude_ua": 200}}]
    kills.check_wire(kill, [200, 200], 1, intents, intents)
    assert [problem.split(":")[0] for problem in kill.problems] == ["lost a reading", "fired twice or unjournalled"]
