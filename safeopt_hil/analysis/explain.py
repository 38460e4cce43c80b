"""A study in plain lines: what it may deliver, on what grounds, and how long a climb takes."""

import math

import numpy as np

from safeopt_hil.domain.formatting import amount, charge, count, current, duration, level, printable
from safeopt_hil.domain.space import Axis, Space
from safeopt_hil.domain.stimulus import phase_charge_pc, train_for
from safeopt_hil.domain.study import Constraint, Slope, Study
from safeopt_hil.domain.waveform import Waveform
from safeopt_hil.safety.chains import Chains
from safeopt_hil.safety.slopes import ALL, AxisCost
from safeopt_hil.search.feasibility import silent_climb, trial_seconds
from safeopt_hil.study.problems import listed
from safeopt_hil.study.trains import extreme_settings

MOST_OF_THE_RUN, ROOM_TO_SPARE = 0.9, 2
"""A climb that takes this share of the run leaves too little. A run should have room for this many climbs."""
_CERTIFICATES = {
    "measured": "readings, noise and slopes",
    "lipschitz": "the GP's bounds and the slopes",
    "gp": "the GP's bounds alone; never on a real port",
}


def explain(study: Study) -> list[str]:
    """Lines of plain text, which hold the user's own names: print them without markup."""
    rows = facts(study)
    width = min(max(len(label) for label, _ in rows), 24)
    return [printable(f"{label:<{width}}  {text}") for label, text in rows]


def facts(study: Study) -> list[tuple[str, str]]:
    """Labels with their text. An indented label belongs to the one above it."""
    space = study.space
    allowed = int(np.count_nonzero(space.allowed))
    excluded = f"; the hard limits exclude {space.size - allowed:,} more" if allowed < space.size else ""
    rows = [
        *(("Warning", warning) for warning in warnings(study)),
        ("Subject", study.subject),
        ("Settings", f"{allowed:,}{excluded}"),
        *((f"  {axis.name}", _axis(axis)) for axis in space.axes),
        ("  array", _array(space)),
        ("Seeds", f"{len(study.seeds):,}: {_seeds(study)}"),
        ("  carried over", f"{len(study.carried):,} of them, from an earlier run" if study.carried else ""),
        ("Waveform", "" if study.waveform == Waveform() else str(study.waveform)),
        ("Units", ", ".join(f"{signal} in {unit}" for signal, unit in study.units.items())),
        ("Objective", format_objective(study)),
        ("  provided", "binds the result alone: a test pulse may pass it" if study.objective.provided else ""),
        *(row for constraint in study.constraints for row in _constraint(constraint, space)),
        ("Certificate", f"{study.certificate} ({_CERTIFICATES[study.certificate]})"),
        ("Risk", f"{100 * study.risk:g}% over the run" if study.certificate == "measured" else ""),
        ("Drift", _drift(study)),
        ("Search", f"{format_budget(study)} of {study.strategy}"),
        *(_dose(study) if study.limits else []),
        ("Step", _step(study)),
        *_devices(study),
        ("Climb", _climb(study)),
        *(("Note", note) for note in _notes(study)),
    ]
    return [(label, text) for label, text in rows if text]


def _axis(axis: Axis) -> str:
    if not axis.ordered:
        return listed([str(each) for each in axis.values], 16)
    if len(axis) <= 6:
        words = ", ".join(axis.label(each) for each in axis.values)
    else:
        words = f"{len(axis):,} values: {_numbers(axis.values[:3])}, ..., {_numbers(axis.values[-2:])} {axis.unit}"
    snapped = [f"{axis.label(typed)} is sent as {axis.label(made)}" for typed, made in axis.aliases.items()]
    return f"{words.rstrip()} ({listed(snapped, 2)})" if snapped else words.rstrip()


def _array(space: Space) -> str:
    if (array := space.array) is None:
        return ""
    return f"{count(len(array.configurations), 'configuration')} of {count(len(array.contacts), 'contact')}"


def _numbers(values: tuple[float | str, ...]) -> str:
    return ", ".join(f"{each:.6g}" for each in values)


def _seeded(study: Study, k: int) -> list[int]:
    """The positions on axis k that some seed has."""
    return np.flatnonzero(np.bincount(study.space.positions_on(k, study.seeds))).tolist()


def _seeds(study: Study) -> str:
    parts = []
    for k, axis in enumerate(study.space.axes):
        if len(axis) > 1:
            positions = _seeded(study, k)
            if len(positions) == len(axis):
                parts.append(f"every {axis.name}")
            elif axis.ordered and len(positions) > 3:
                parts.append(f"{axis.name} up to {axis.label(axis.values[positions[-1]])}")
            else:
                parts.append(f"{axis.name} {listed([axis.label(axis.values[at]) for at in positions], 4)}")
    return "; ".join(parts) or "the one setting"


def format_objective(study: Study) -> str:
    return study.objective.describe(study.units)


def format_slope(axis: Axis, slope: Slope, unit: str = "") -> str:
    if slope.log:
        return f"{level(slope.rate * math.log(1.1), unit)} per 10%"
    return f"{level(slope.rate, unit)} per {axis.unit or 'unit'}"


def _constraint(constraint: Constraint, space: Space) -> list[tuple[str, str]]:
    noise, slopes = constraint.noise, []
    for name, slope in constraint.slopes.items():
        if name == "amplitude" and (span := constraint.rises_over):
            more = f"{100 * math.expm1(span):.3g}%" if slope.log else space.axis(name).label(span)
            slopes.append(f"from rest to the limit in no less than {more} of amplitude")
        else:
            slopes.append(f"{format_slope(space.axis(name), slope, constraint.unit)} of {name}")
    floor = "measured at rest" if noise.measured else constraint.level(noise.floor, 6)
    stop_at = ("about " if noise.measured and constraint.stop_sds else "") + constraint.level(constraint.stop_at)
    return [
        ("Constraint", f"{constraint} on average; one reading past {stop_at} halts the run"),
        ("  noise", f"floor {floor}, relative {noise.relative:g}, shape {noise.shape}"),
        ("  slopes", ", ".join(slopes)),
        ("  alive", f"{constraint.alive.signal} must show every stimulus" if constraint.alive else ""),
        ("  worsens with", ", ".join(name for name in space.names if name in constraint.worsens_with)),
    ]


def _dose(study: Study) -> list[tuple[str, str]]:
    limits, space = study.limits, study.space
    assert limits is not None
    amplitudes, widths = space.axis("amplitude").numbers, space.axis("pulse_width").numbers
    others = tuple(k for k, name in enumerate(space.names) if name not in ("amplitude", "pulse_width"))
    usable = np.asarray(space.allowed.reshape(space.shape).any(axis=others))
    usable = usable if space.names.index("amplitude") < space.names.index("pulse_width") else usable.T
    charges = np.outer(amplitudes, widths) * usable
    a, w = np.unravel_index(charges.argmax(), charges.shape)
    trains = [train_for(study, index) for index in extreme_settings(study)]
    phase_pc = phase_charge_pc(amplitudes[a], widths[w], study.waveform)
    pulses = max(train.pulses for train in trains)
    longest = amount(max(train.duration_us for train in trains), ("us", "ms", "s"))
    hard = [
        current(limits.amplitude_ua),
        f"{charge(limits.charge_per_phase_pc)} per phase",
        f"{limits.rest_s:g} s of rest",
        limits.rest_after_silence_s is not None and f"{limits.rest_after_silence_s:g} s after a silent trial",
        limits.contact_area_cm2 and f"{charge(limits.shannon_pc)} per phase by Shannon's rule",
        limits.total_charge_pc and f"{charge(limits.total_charge_pc)} in all",
        study.waveform.monophasic and f"{charge(limits.net_charge_pc)} left unbalanced",
        limits.duration_s and f"{limits.duration_s / 60:g} min",
    ]
    return [
        ("Hard limits", ", ".join(str(each) for each in hard if each)),
        (
            "Largest dose",
            f"{current(amplitudes[usable.any(axis=1)].max())}; {charge(phase_pc)} per phase "
            f"({amplitudes[a]:g} uA for {widths[w]:g} us); {count(pulses, 'pulse')}, within {longest}",
        ),
    ]


def _devices(study: Study) -> list[tuple[str, str]]:
    rows = []
    for role, config in (
        ("Stimulator", study.stimulator),
        ("Router", study.router),
        *(("Sensor", sensor) for sensor in study.sensors),
    ):
        if config:
            port = getattr(config, "port", None)
            rows.append((role, f"{config.driver} on {port}" if port else config.driver))
        if config and config is study.stimulator:
            channels = study.contact_channels or study.channels
            used = sorted(set(channels.values()))
            pairs = [f"{name} on {channel}" for name, channel in channels.items()]
            rows.append(("  channels", listed(pairs, 8) if len(used) > 1 else str(used[0])))
    if contact := study.contact:
        sides = (("at least", contact.at_least), ("at most", contact.at_most))
        bounds = " and ".join(
            f"{side} {study.level(contact.signal, bound, 6)}" for side, bound in sides if bound is not None
        )
        rows.append(("Contact", f"{contact.signal} {bounds} in every trial"))
    if check := study.reference:
        setting = study.space.describe(check.index)
        least = study.level(check.signal, check.at_least, 6)
        rows.append(("Reference", f"{check.signal} at least {least} at {setting}, every {check.every} trials"))
    return rows


def _climb(study: Study) -> str:
    if (climb := silent_climb(study)) is None:
        return ""
    minutes = f" ({duration(climb.seconds)})" if study.limits else ""
    return f"at least {climb.trials:,} trials{minutes} from one seed to the top, if the subject stays silent"


def is_timed(study: Study) -> bool:
    """Whether the duration must run out before the trials do."""
    duration_s = study.limits and study.limits.duration_s
    return bool(duration_s and study.trials * trial_seconds(study, silent=True) > duration_s)


def format_budget(study: Study) -> str:
    duration_s = study.limits and study.limits.duration_s
    return duration(duration_s) if duration_s and is_timed(study) else count(study.trials, "trial")


def warnings(study: Study) -> list[str]:
    """Whether one climb alone takes the whole run, and what would work."""
    if (climb := silent_climb(study)) is None:
        return []
    limits, trials, problems = study.limits, ROOM_TO_SPARE * climb.trials, []
    if limits and limits.duration_s and climb.seconds >= MOST_OF_THE_RUN * limits.duration_s:
        train_s = trial_seconds(study, silent=False) - limits.rest_s
        rest_ms = math.floor(100 * (limits.duration_s / trials - train_s)) * 10
        shorter = f", set rest_after_silence to {rest_ms} ms or less" if rest_ms > 0 else ""
        allowed = f"the duration is {duration(limits.duration_s)}"
        remedy = f"{math.ceil(ROOM_TO_SPARE * climb.seconds / 60):,} min{shorter}"
        problems.append((duration(climb.seconds), allowed, remedy))
    if climb.trials >= MOST_OF_THE_RUN * study.trials:
        problems.append((count(climb.trials, "trial"), f"the run has {study.trials:,}", f"{trials:,} trials"))
    return [
        f"One climb from a seed to the top needs {needed}, and {allowed}, so the run may end below every threshold. "
        f"Allow {remedy}, or start from higher seeds."
        for needed, allowed, remedy in problems
    ]


def _drift(study: Study) -> str:
    if Chains.of(study).drifts:
        return f"thresholds may fall by {study.drift:.0%} an hour"
    why = "does not climb in amplitude" if study.certificate == "measured" else "trusts a GP"
    return "none is allowed for" + (f", since the certificate {why}" if study.drift else "")


def _step(study: Study) -> str:
    """The largest move up from the first seed that the slopes could certify, and what the hard limit makes of it."""
    chains, limits = Chains.of(study), study.limits
    if limits is None or limits.step is None:
        return ""
    words = f"at most {limits.step:.0%} above an electrode's highest amplitude so far, or the grid's next"
    if chains.axis is None or study.space.names[chains.axis] != "amplitude":
        return words
    axis, seed = study.space.axes[chains.axis], chains.level(int(study.seeds[0]))
    reaches = [AxisCost(axis, each).cost(seed, ALL) < each.limit for each in study.constraints if each.sign > 0]
    start, end = axis.numbers[seed], axis.numbers[np.logical_and.reduce(reaches)].max(initial=0) if reaches else 0
    if end <= start:
        return words
    doubt = "; that is far more, so check the slopes' unit" if end > start * (1 + limits.step) ** 2 else ""
    return f"{words}. By the slopes alone, one step could go from {current(start)} to {current(end)}{doubt}"


def _notes(study: Study) -> list[str]:
    """Values that can never be certified, because they have no seed and their axis has no slope."""
    notes = []
    for k, axis in enumerate(study.space.axes if study.certificate != "gp" else ()):
        seeded = _seeded(study, k)
        unreachable: set[int] = set()
        for constraint in study.constraints:
            if axis.name not in constraint.slopes:
                first = seeded[-1] if axis.name in constraint.worsens_with else 0
                unreachable |= set(range(first, len(axis))) - set(seeded)
        if unreachable:
            values = listed([axis.label(axis.values[at]) for at in sorted(unreachable)], 4)
            notes.append(f"{axis.name} {values} can never be tried: give each a seed, or give the axis a slope")
    return notes
