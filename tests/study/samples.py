from dataclasses import fields

import pytest

from safeopt_hil import StudyError
from safeopt_hil.study.loader import parse_study

RAT = """\
format: 1
subject: rat-07
space:
  electrode: {options: {L2: [0], L4: [1]}}
  amplitude: {from: 100 uA, to: 600 uA, step: 2%}
  pulse_width: {values: [100 us, 200 us]}
  frequency: 40 Hz
  pulses: 4
seeds:
  - {electrode: all, amplitude: 100 uA, pulse_width: all}
limits:
  amplitude: 600 uA
  charge_per_phase: 120 nC
  rest: 2 s
objective: {maximize: tibialis, scale: 1.0}
constraints:
  trunk:
    at_most: 0.3
    noise: {floor: 0.01, relative: 0.25, shape: lognormal}
    slopes: {amplitude: 0.5 per 10%}
    worsens_with: [amplitude, pulse_width]
trials: 150
strategy: safeopt-goal
certificate: measured
stimulator: {driver: stimjim, channels: {L2: 0, L4: 1}}
sensor: {driver: line}
"""
STIMJIM = "{driver: stimjim, channels: {L2: 0, L4: 1}}"
PULSEPAL = """{driver: pulsepal, channels: {L2: 1, L4: 2}, isolator: {gain: 5 mA/V, maximum: 50 mA}}
contact: {signal: artifact, at_least: 1}"""


def edited(*changes):
    """RAT, with each old text replaced by the new one that follows it."""
    text = RAT
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def rat(*changes):
    return parse_study(edited(*changes))


def refusal(*changes):
    with pytest.raises(StudyError) as caught:
        rat(*changes)
    return str(caught.value)


def plain(**changes):
    """A study for the Python API alone."""
    return {
        "space": {"x": {"from": 0, "to": 1, "count": 11}, "y": [0, 1, 2]},
        "seeds": [{"x": 0.3, "y": 0}],
        "objective": {"maximize": "f"},
        "constraints": {"f": {"at_least": 0, "noise": 0.05, "slopes": {"x": 2, "y": 1}}},
        **changes,
    }


def essence(study):
    """Everything that a study means, in a form that compares."""
    axes = [(a.name, a.values, a.unit, None if a.features is None else a.features.tolist()) for a in study.space.axes]
    rest = {f.name: getattr(study, f.name) for f in fields(study) if f.name not in ("space", "seeds", "_source")}
    return axes, study.space.allowed.tolist(), study.seeds.tolist(), rest
