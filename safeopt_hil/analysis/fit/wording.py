"""A fit as YAML to paste into a study."""

import json
import math
import re
import textwrap
from collections.abc import Collection, Mapping
from decimal import ROUND_CEILING, Context

import numpy as np

from safeopt_hil.analysis.fit.estimate import TEN_PERCENT, SignalFit
from safeopt_hil.domain.formatting import printable
from safeopt_hil.domain.study import ModelSpec

EXAMPLE_LIMIT = 0.3
"""The share of the largest response that stands in for the limit, which only the lab can choose."""


def round_up(value: float) -> str:
    """To two significant digits. Up is the cautious side for a slope and for noise."""
    return f"{Context(2, ROUND_CEILING).create_decimal(f'{value:.6g}'):f}"


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(printable(text, " "), 110, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _key(signal: str) -> str:
    if re.fullmatch(r"[A-Za-z]\w*", signal, re.ASCII):
        return signal
    return json.dumps(signal, ensure_ascii=not signal.isprintable())


def _constraint(signal: str, fit: SignalFit) -> list[str]:
    noise, baseline = fit.noise, max(fit.scatter.baseline, 0.0)
    room = EXAMPLE_LIMIT * (fit.largest - baseline)
    limit = f"{round_up(baseline + room)}  # an example: set your own"
    if fit.limit is not None:
        room, limit = max(fit.limit - baseline, 0.0), f"{fit.limit!r}  # as in the run"
    rise = round_up(fit.slope.rate * TEN_PERCENT)
    step = 100 * math.expm1(min(room / 3 / fit.slope.rate, TEN_PERCENT))
    return [
        f"  {_key(signal)}:",
        *(line for note in fit.notes for line in _comment(note, "    ")),
        f"    at_most: {limit}. Responses reached {round_up(fit.largest)}.",
        f"    noise: {{floor: {round_up(noise.floor)}, relative: {round_up(noise.relative)}, shape: {noise.shape}}}",
        f"    slopes: {{amplitude: {rise} per 10%}}  # at that limit, use amplitude steps of about {step:.2g}%",
        *["    worsens_with: [amplitude]"] * fit.worsens_with_amplitude,
    ]


def _model(signal: str, model: ModelSpec) -> str:
    spans = ", ".join(f"{name}: {100 * np.expm1(span):.0f}%" for name, span in model.lengthscales.items())
    return f"  {_key(signal)}: {{kernel: {model.kernel}, lengthscales: {{{spans}}}, sd: {round_up(model.sd or 0)}}}"


def as_yaml(signals: Mapping[str, SignalFit], silent: Collection[str], trials: int) -> str:
    lines = _comment(f"Fitted to {trials:,} trials. Every figure is in its signal's own units.")
    if silent:
        lines += _comment(
            f"The data are too thin to fit {', '.join(silent)}: no clear rise was seen, which says nothing "
            "of what higher amplitudes would do. Record from below threshold to well above it, or start from a preset "
            "(safeopt-hil init --help)."
        )
    if signals:
        lines += _comment("Keep the signals that you constrain; under model, keep those and the objective's.")
        lines.append("constraints:")
        lines += [line for signal, fit in signals.items() for line in _constraint(signal, fit)]
        lines += ["model:", *(_model(signal, fit.model) for signal, fit in signals.items())]
    return "\n".join(lines) + "\n"
