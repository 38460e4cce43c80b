"""A fit as YAML to paste into a study."""

import json
import math
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from safeopt_hil.analysis.fit.estimate import TEN_PERCENT, SignalFit, round_up
from safeopt_hil.domain.formatting import printable
from safeopt_hil.domain.study import ModelSpec

STEPS_TO_LIMIT = 3
"""The suggested amplitude step costs this fraction of the way from rest to the limit: a third."""


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(printable(text, " "), 110, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _key(signal: str) -> str:
    if re.fullmatch(r"[A-Za-z]\w*", signal, re.ASCII):
        return signal
    return json.dumps(signal, ensure_ascii=not signal.isprintable())


def _at_the_limit(fit: SignalFit) -> list[str]:
    """What the limit and its slope mean for a study, a sentence each."""
    step = math.expm1(min((fit.limit - fit.rest) / STEPS_TO_LIMIT / fit.slope.rate, TEN_PERCENT))
    return [
        f"The slope holds below this limit; for a higher one, fit again. It equals rises_over: {fit.rises_over:.1%}.",
        f"Use amplitude steps of about {100 * step:.2g}%.",
    ]


def _constraint(signal: str, fit: SignalFit) -> list[str]:
    noise = fit.noise
    return [
        f"  {_key(signal)}:",
        *(line for note in fit.notes for line in _comment(note, "    ")),
        f"    at_most: {fit.limit:.12g}  # {fit.limit_origin}. Responses reached {round_up(fit.largest)}.",
        *(
            [f"    stop_at: {round_up(fit.stop_at)}  # the default would lie above every reading"]
            if fit.stop_at
            else []
        ),
        f"    noise: {{floor: {round_up(noise.floor)}, relative: {round_up(noise.relative)}, shape: {noise.shape}}}",
        f"    slopes: {{amplitude: {round_up(fit.slope.rate * TEN_PERCENT)} per 10%}}",
        *["    worsens_with: [amplitude]"] * fit.worsens_with_amplitude,
        *(line for sentence in _at_the_limit(fit) for line in _comment(sentence, "    ")),
    ]


def _model(signal: str, model: ModelSpec) -> str:
    spans = ", ".join(f"{name}: {100 * np.expm1(span):.0f}%" for name, span in model.lengthscales.items())
    return f"  {_key(signal)}: {{kernel: {model.kernel}, lengthscales: {{{spans}}}, sd: {round_up(model.sd or 0)}}}"


def as_yaml(
    signals: Mapping[str, SignalFit], silent: Collection[str], trials: int, columns: Mapping[str, Sequence[str]]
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
        lines.append("constraints:")
        lines += [line for signal, fit in signals.items() for line in _constraint(signal, fit)]
        lines += ["model:", *(_model(signal, fit.model) for signal, fit in signals.items())]
    return "\n".join(lines) + "\n"
