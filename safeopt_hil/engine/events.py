"""The records that whoever drives the engine makes of what it has done."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from numbers import Real

from safeopt_devices.protocols import Delivery
from safeopt_hil.domain import records as r
from safeopt_hil.domain.errors import SettingError
from safeopt_hil.domain.space import Space
from safeopt_hil.domain.stimulus import Trial, train_record
from safeopt_hil.domain.study import Schedule, Study
from safeopt_hil.safety.refusal import Reason, Refused
from safeopt_hil.safety.witness import Witness
from safeopt_hil.study.priors import modelled, prior_for

LATEST_TRIALS = 5
"""How many of the trials that a witness rests on are named in the journal."""


def header(study: Study, backend: r.Backend, seed: int) -> r.Header:
    """Its time, devices and fingerprint are still blank."""
    sigmas = {name: prior_for(study, name, 1.0).sigmas for name in modelled(study)}
    return r.Header(
        t=0.0,
        wall=0.0,
        software="",
        trials=study.trials,
        devices={},
        ports=r.Ports(),
        subject=study.subject,
        study_sha256="",
        seed=seed,
        backend=backend,
        recording=None,
        strategy=study.strategy,
        certificate=study.certificate,
        risk=study.risk,
        sigmas={name: asdict(each) if isinstance(each, Schedule) else each for name, each in sigmas.items()},
    )


def intent(space: Space, trial: Trial, witnesses: Iterable[Witness], wall: float) -> r.Intent:
    return r.Intent(
        t=trial.start_s,
        wall=wall,
        trial=trial.number,
        purpose=trial.purpose,
        setting=space.setting(trial.index),
        train=train_record(trial.train) if trial.train else {},
        witnesses=[_grounds(witness) for witness in witnesses],
        rated=trial.rated,
    )


def result(trial: Trial, delivery: Delivery, end_s: float, readings: Mapping[str, object], now: r.Stamp) -> r.Result:
    return r.Result(
        **now,
        trial=trial.number,
        train_ended=end_s,
        pulses=delivery.pulses,
        current_ua=_finite(delivery.current_ua),
        readings={str(signal): _finite(value) for signal, value in readings.items()},
    )


def rest(samples: Iterable[Mapping[str, object]], now: r.Stamp) -> r.Rest:
    readings: dict[str, list[float | None]] = {}
    for sample in samples:
        for signal, value in sample.items():
            readings.setdefault(str(signal), []).append(_finite(value))
    return r.Rest(**now, readings=readings)


def refusal(space: Space, proposal: object, refused: Refused, now: r.Stamp) -> r.Refusal:
    setting = None
    if refused.reason != Reason.NOT_A_SETTING:
        with suppress(SettingError):
            setting = space.setting(space.index(proposal))
    return r.Refusal(**now, setting=setting, reason=refused.reason.value, detail=str(refused))


def _finite(value: object) -> float | None:
    """Anything but a finite number is no reading."""
    try:
        return float(value) if isinstance(value, (float, Real)) and math.isfinite(value) else None
    except OverflowError:
        return None


def _grounds(witness: Witness) -> r.Grounds:
    return r.Grounds(
        constraint=witness.constraint,
        kind=witness.kind,
        words=witness.words,
        readings=len(witness.trials),
        latest=sorted(witness.trials)[-LATEST_TRIALS:],
        source=witness.source,
        bound=_finite(witness.bound),
    )
