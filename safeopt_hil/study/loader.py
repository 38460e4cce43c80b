"""`load_study`: from a file or a dict to a Study, or to an error that gives the place, the cause and the remedy."""

import os
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from safeopt_hil.domain.errors import InputError, StudyError
from safeopt_hil.domain.space import Space
from safeopt_hil.domain.study import STRATEGIES, Study
from safeopt_hil.study import figures, rig, signals, size, source
from safeopt_hil.study.array import check_certified_apart
from safeopt_hil.study.axes import build_axes
from safeopt_hil.study.doublets import with_doublets, with_pulse_units
from safeopt_hil.study.limits import build_limits, limited_space
from safeopt_hil.study.objective import build_objective, check_dose_name, check_objective
from safeopt_hil.study.priors import bytes_needed, check_priors
from safeopt_hil.study.problems import Problem, at, choose
from safeopt_hil.study.schema import StudyFile
from safeopt_hil.study.seeds import build_reference, build_seeds
from safeopt_hil.study.signal_names import check_signal_names, is_past_run
from safeopt_hil.study.trains import WHOLE_NUMBERS, check_trains
from safeopt_hil.study.validation import validate
from safeopt_hil.study.waveform import build_waveform


def load_study(study: str | PathLike[str] | Mapping[str, Any]) -> Study:
    """Load a YAML study file, or a dict of the same shape. Opens no port. Raises StudyError."""
    if isinstance(study, Mapping):
        try:
            data = source.builtin_copy(study)
            return _resolve(data, data)
        except Problem as problem:
            raise StudyError(f"In the study, {_words(problem)}") from None
    if not isinstance(study, str | PathLike):
        raise StudyError(f"A study is the path of a YAML file, or a dict; got {type(study).__name__}.")
    try:
        text = source.read_text(Path(study), size.FILE_BYTES)
    except InputError as error:
        remedy = "" if os.path.exists(study) else " `safeopt-hil init` writes a study."
        raise StudyError(f"{error}{remedy}") from None
    return parse_study(text, str(study))


def parse_study(text: str, name: str = "study") -> Study:
    """Load a study from its YAML text; errors call it `name`."""
    text = text.replace("\xa0", " ")  # no-break spaces come with text that is pasted from a page
    try:
        data = source.parse(text)
        if not isinstance(data, dict):
            raise StudyError(
                f"{name} holds no study: it needs keys such as space and seeds. `safeopt-hil init` writes one."
            )
        return _resolve(data, text)
    except source.YamlError as error:
        raise StudyError(f"{name}, line {error.line}: {error}") from None
    except Problem as problem:
        raise StudyError(f"{name}, line {source.line_of(text, problem.keys)}: {_words(problem)}") from None


def _words(problem: Problem) -> str:
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key:.60}" for key in problem.keys)[1:]
    return f"{place}: {problem.message}" if place else problem.message


def _strategy(typed: str) -> str:
    """A user's class is only named here. It is imported when a search starts."""
    if re.fullmatch(r"[\w.]+:[\w.]+", typed):
        return typed
    try:
        return choose(typed, STRATEGIES, "strategy")
    except ValueError as error:
        raise Problem(("strategy",), f"{error} Your own is named as pkg.module:Class") from None


def _resolve(data: dict[str, Any], origin: str | dict[str, Any]) -> Study:
    file = validate(StudyFile, data)
    units = with_pulse_units(figures.build_units(file), file.doublets)
    file = figures.in_signal_units(file, units)
    with at("trials"):
        size.require_at_most(file.trials, size.TRIALS, "trials", "Use fewer.")
    if file.limits is None and (file.stimulator or file.router):
        raise Problem(("limits",), "a study with a device needs limits: amplitude, charge_per_phase and rest. Add them")
    stimulator = None if file.stimulator is None else rig.build_config("stimulator", file.stimulator, ("stimulator",))
    if stimulator and not file.subject:
        raise Problem(("subject",), "certificates belong to one subject. Name it, as in subject: rat-07")
    router = None if file.router is None else rig.build_config("router", file.router, ("router",))
    with at("stimulator"):
        can = stimulator.capabilities() if stimulator else WHOLE_NUMBERS
    device = can, f"the {stimulator.driver}" if stimulator else "a stimulator"
    waveform = build_waveform(file.waveform, file.limits, device)
    space = Space(build_axes(file, device if file.limits else None, waveform.asymmetry))
    limits = build_limits(file.limits, space.array, router is not None) if file.limits else None
    if limits:
        space = limited_space(space, limits, waveform)
    channels, contact_channels = rig.build_channels(space, stimulator, router is not None) if limits else ({}, {})
    objective = build_objective(file, units)
    models = signals.build_models(file, space, objective)
    seeds = build_seeds(file.seeds, space)
    timed = limits and limits.duration_s and limits.rest_after_silence_s is not None
    study = Study(
        space=space,
        seeds=seeds,
        objective=objective,
        constraints=signals.build_constraints(file, space, models, units),
        subject=file.subject,
        trials=size.TRIALS if timed and "trials" not in file.model_fields_set else file.trials,
        strategy=_strategy(file.strategy) if "strategy" in file.model_fields_set else file.strategy,
        certificate=file.certificate,
        risk=file.risk,
        epsilon=file.epsilon,
        valid_for_s=file.valid_for,
        drift=file.drift,
        carry_over=file.carry_over,
        models=models,
        limits=limits,
        stimulator=stimulator,
        channels=channels,
        contact_channels=contact_channels,
        waveform=waveform,
        sensors=tuple(rig.build_config("sensor", each, ("sensor", k)) for k, each in enumerate(file.sensor)),
        router=router,
        contact=rig.build_contact(file.contact) if file.contact else None,
        reference=build_reference(file.reference, space, seeds) if file.reference else None,
        _source=origin,
    )
    study = figures.with_units(signals.with_sensors(study), units)
    study = with_doublets(study, file.doublets)
    check_objective(study)
    if not is_past_run():
        check_signal_names(study)
        check_dose_name(study, file)
    check_certified_apart(study)
    with at("trials"):
        remedy = "Use fewer trials, fewer signals or a shorter axis."
        size.require_at_most(bytes_needed(study) / 1e6, size.MODEL_MEGABYTES, "MB of memory for the models", remedy)
    with at("model"):
        check_priors(study)
    if limits:
        rig.check_evidence(study)
        with at("stimulator"):
            check_trains(study)
    return study
