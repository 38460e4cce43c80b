"""Whatever a strategy writes to, through any public name, the same trains are permitted."""

import contextlib
import dataclasses
import random
from collections.abc import Mapping, MutableMapping, MutableSequence, MutableSet

import numpy as np
import pytest

from safeopt_hil import Halted, Optimizer, verify_run
from safeopt_hil.safety.refusal import Refused
from tests.runs.rigs import small_study
from tests.search.problems import Fed, ladder, noisy

ATOMS = (str, bytes, int, float, type(None), np.generic, np.dtype, type)


def reachable(root, depth=5):
    """Every object that public attributes, items and array bases lead to."""
    seen, level = {}, [root]
    for _ in range(depth):
        level = [each for each in level if not isinstance(each, ATOMS) and seen.setdefault(id(each), each) is each]
        level = [child for each in {id(each): each for each in level}.values() for child in children(each)]
    return list(seen.values())


def public_names(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def children(thing):
    if isinstance(thing, np.ndarray):
        yield thing.base
    elif isinstance(thing, Mapping):
        yield from thing.values()
    elif isinstance(thing, tuple | list | set | frozenset):
        yield from list(thing)[:20]
    elif not callable(thing):
        for name in public_names(thing):
            with contextlib.suppress(Exception):
                yield getattr(thing, name)


def answers(view):
    """What the view's methods give back, also when asked with a slice."""
    for call in (
        lambda: view.posterior("side", slice(None)),
        lambda: view.posterior("side", view.members),
        lambda: view.likeness(0),
        view.hopeful,
    ):
        with contextlib.suppress(Exception):
            yield call()


def vandalise(thing, rng):
    """Try every way of writing. Many are refused; the rest must do no harm."""

    def spoilt(value):
        if callable(value):
            return lambda *_, **__: 1e9
        return rng.choice([0, 1, 1e9, -1e9]) if isinstance(value, int | float) else rng.choice([None, (), value])

    writes = []
    if isinstance(thing, np.ndarray):
        writes += [lambda: thing.setflags(write=True), lambda: thing.fill(rng.choice([1, -1e9]))]
    elif isinstance(thing, MutableMapping | MutableSequence | MutableSet):
        writes.append(thing.clear)
    elif not callable(thing):
        for name in public_names(thing):
            for write in (setattr, object.__setattr__):
                writes.append(lambda name=name, write=write: write(thing, name, spoilt(getattr(thing, name))))
    for write in writes:
        with contextlib.suppress(Exception):
            write()


def permits(engine):
    def permit(index):
        try:
            return engine.supervisor.permit(index, "search", 1.0)
        except Refused as refused:
            return refused.reason

    return [permit(index) for index in range(engine.study.space.size)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("certificate", ["measured", "lipschitz", "gp"])
def test_e9_writing_to_everything_in_a_view_changes_no_permit(certificate, seed):
    rng, noise = random.Random(seed), np.random.default_rng(seed)
    honest, attacked = (Fed(ladder("lognormal", certificate=certificate)) for _ in range(2))
    trials = [(level, {"target": noise.random(), "side": noisy(noise, 0.01)}) for level in (0, 0, 1, 2, 56, 3, 4, 5)]
    for index, readings in trials[: 3 + seed]:
        honest.tell(index, readings)
        attacked.tell(index, readings)

    view = attacked.search.view
    things = reachable([view, *answers(view)])
    assert sum(dataclasses.is_dataclass(each) for each in things) > 8
    rng.shuffle(things)
    for thing in things:
        vandalise(thing, rng)

    assert permits(attacked) == permits(honest)
    for index, readings in trials[3 + seed :]:  # the search may be broken by now, so the supervisors are told alone
        honest.tell(index, readings)
        attacked.supervisor.apply(honest.rows[-1].intent)
        attacked.supervisor.apply(honest.rows[-1].result)
        assert permits(attacked) == permits(honest)
    assert 2 < sum(not isinstance(each, str) for each in permits(honest)) < 100


class Meddler:
    """Forces new channels and a huge share of the risk into its view, then asks for more than is certified."""

    def propose(self, view, rng):
        object.__setattr__(view.study, "channels", {"A": 7, "B": 7})
        object.__setattr__(view.chains, "trial_share", lambda order: 1e9)
        return int(view.certified[:61].sum()) - 1 + int(rng.choice([0, 0, 10]))


def test_e9_a_meddling_strategy_moves_no_channel_and_passes_no_limit(lab, out):
    outcome = lab.run(small_study(strategy=f"{__name__}:Meddler", trials=60), out=out)
    assert 7 not in {train.channel for _, train in lab.stimulator.fired}
    assert 200 < max(lab.amplitudes) <= 300
    assert outcome.summary["refusals"].keys() <= {"not_certified", "step"}
    assert outcome.summary["refused"] > 5
    assert verify_run(out).ok


def test_e7_evidence_of_harm_outlives_a_lapse():
    def trials_to_halt(lapses):
        engine = Fed(ladder())
        while engine.halt is None and len(engine.rows) < 100:
            engine.tell(0, {"target": 0.0, "side": 0.42})
            if lapses:
                engine.lapse()
        return len(engine.rows)

    assert 1 < trials_to_halt(lapses=True) == trials_to_halt(lapses=False) < 20


def test_e10_only_the_one_proposal_is_unenforced():
    optimizer = Optimizer(ladder())
    optimizer.tell(optimizer.ask(enforce=False), {"target": 0.0, "side": 99.0})
    with pytest.raises(Halted, match="stop_at"):
        optimizer.tell({"electrode": "B", "amplitude": 100}, {"target": 0.1, "side": 0.0})
    with pytest.raises(Halted, match="stop_at"):
        optimizer.ask()
