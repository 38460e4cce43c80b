"""A fit as YAML to paste into a study."""

import json
import math
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from safeopt_devices.signal_units import is_known
from safeopt_hil.analysis.fit.estimate import TEN_PERCENT, SignalFit, round_up
from safeopt_hil.domain.formatting import duration, printable
from safeopt_hil.domain.study import Constraint, ModelSpec
from safeopt_hil.search.feasibility import Climb, silent_climb
from safeopt_hil.study.loader import load_study

STEPS_TO_LIMIT = 3
"""The suggested amplitude step costs this fraction of the way from rest to the limit: a third."""
REST, SHORT_REST = "5 s", "0.5 s"
"""The rests with which a limit's cost is worked out."""
FINEST_STEP = 0.001


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(printable(text, " "), 110, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _key(signal: str) -> str:
    if re.fullmatch(r"[A-Za-z]\w*", signal, re.ASCII):
        return signal
    return json.dumps(signal, ensure_ascii=not signal.isprintable())


def grid_step(fit: SignalFit) -> float:
    """The share by which the grid's amplitudes should rise."""
    return math.expm1(min((fit.limit - fit.rest) / STEPS_TO_LIMIT / fit.slope.rate, TEN_PERCENT))


def _at_the_limit(fit: SignalFit) -> list[str]:
    """What the limit and its slope mean for a study, a sentence each."""
    step = grid_step(fit)
    return [
        f"The slope holds below this limit; for a higher one, fit again. It equals rises_over: {fit.rises_over:.1%}.",
        f"Use amplitude steps of about {100 * step:.2g}%.",
        _cost(fit, step),
    ]


def _cost(fit: SignalFit, step: float) -> str:
    short, whole = (_doubling(fit, step, rest) for rest in (SHORT_REST, REST))
    if short is None:
        return "No run could climb under this limit: it is too near the noise for so steep a slope. Try a higher one."
    otherwise = f"It takes {duration(whole.seconds)}" if whole else "Drift would outrun the climb"
    return (
        f"Under this limit, doubling the amplitude below threshold takes {duration(short.seconds)} on each "
        f"electrode ({short.trials:,} trials), with rest_after_silence: {SHORT_REST}. {otherwise} if every rest is "
        f"{REST}."
    )


def _doubling(fit: SignalFit, step: float, rest_after_silence: str) -> Climb | None:
    """A silent climb to twice the seed's amplitude, under the default drift and risk."""
    if step < FINEST_STEP:
        return None
    limits = {"amplitude": "20 mA", "charge_per_phase": "4 uC", "rest": REST, "rest_after_silence": rest_after_silence}
    study = load_study(
        {
            "space": {"amplitude": {"from": "10 mA", "to": "20 mA", "step": f"{step:.3%}"}, "pulse_width": "200 us"},
            "seeds": [{"amplitude": "10 mA"}],
            "limits": limits,
            "objective": "signal",
            "constraints": {"signal": {"at_most": 1, "noise": 1}},
        }
    )
    noise = replace(fit.noise, correlation=study.constraints[0].noise.correlation, rest=max(fit.rest, 0.0))
    fitted = Constraint("signal", fit.limit, 1, noise, math.inf, {"amplitude": fit.slope}, frozenset({"amplitude"}))
    return silent_climb(replace(study, constraints=(fitted,)))


def _constraint(signal: str, fit: SignalFit, unit: str) -> list[str]:
    noise, unit = fit.noise, f" {unit}" if is_known(unit) else ""
    floor = round_up(noise.floor) + unit
    return [
        f"  {_key(signal)}:",
        *(line for note in fit.notes for line in _comment(note, "    ")),
        f"    at_most: {fit.limit:.12g}{unit}  # {fit.limit_origin}. Responses reached {round_up(fit.largest)}{unit}.",
        *(
            [f"    stop_at: {round_up(fit.stop_at)}{unit}  # the default would lie above every reading"]
            if fit.stop_at
            else []
        ),
        f"    noise: {{floor: {floor}, relative: {round_up(noise.relative)}, shape: {noise.shape}}}",
        f"    slopes: {{amplitude: {round_up(fit.slope.rate * TEN_PERCENT)}{unit} per 10%}}",
        *["    worsens_with: [amplitude]"] * fit.worsens_with_amplitude,
        *(line for sentence in _at_the_limit(fit) for line in _comment(sentence, "    ")),
    ]


def _model(signal: str, model: ModelSpec) -> str:
    spans = ", ".join(f"{name}: {100 * np.expm1(span):.0f}%" for name, span in model.lengthscales.items())
    return f"  {_key(signal)}: {{kernel: {model.kernel}, lengthscales: {{{spans}}}, sd: {round_up(model.sd or 0)}}}"


def as_yaml(
    signals: Mapping[str, SignalFit],
    silent: Collection[str],
    trials: int,
    columns: Mapping[str, Sequence[str]],
    units: Mapping[str, str],
) -> str:
    lines = _comment(f"Fitted to {trials:,} trials. Every figure is in its signal's own units.")
    for table, uses in columns.items():
        lines += [f"# Columns of {printable(table, ' ')}:", *(f"#   {printable(use, ' ')}" for use in uses)]
    if silent:
        lines += _comment(
            f"The data are too thin to fit {', '.join(silent)}: no clear rise was seen, which says nothing "
            "of what higher amplitudes would do. Record from below threshold to well above it, or start from a preset "
            "(safeopt-hil init --help)."
        )
    if signals:
        lines += _comment("Keep the signals that you constrain; under model, keep those and the objective's.")
        if named := [f"  {_key(signal)}: {{unit: {_key(units[signal])}}}" for signal in signals if signal in units]:
            lines += ["signals:  # each unit must be that of the readings in the new study", *named]
        lines.append("constraints:")
        lines += [line for signal, fit in signals.items() for line in _constraint(signal, fit, units.get(signal, ""))]
        lines += ["model:", *(_model(signal, fit.model) for signal, fit in signals.items())]
    return "\n".join(lines) + "\n"
