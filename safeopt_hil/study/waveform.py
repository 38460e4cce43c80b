"""From the `waveform` section to a waveform that the stimulator has declared."""

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.units import parse_quantity, parse_whole, unit_of
from safeopt_hil.domain.waveform import Waveform
from safeopt_hil.study.grids import FREQUENCY_TOLERANCE, Resolution
from safeopt_hil.study.problems import Problem, at
from safeopt_hil.study.schema import LimitsPart, WaveformPart


def build_waveform(part: WaveformPart | None, limits: LimitsPart | None, device: tuple[Capabilities, str]) -> Waveform:
    """`device` is what the stimulator can make, and its name."""
    if part is None:
        return Waveform()
    if limits is None:
        raise Problem(("waveform",), "only a study with limits has trains. Add limits, or remove it")
    can, name = device
    for key, what, is_asked, is_declared in (
        ("monophasic", "monophasic pulses", part.monophasic, can.monophasic),
        ("asymmetry", "asymmetric pulses", part.asymmetry > 1, can.asymmetry),
        ("carrier", "bursts on a carrier", part.carrier, can.burst and can.carrier_us),
        ("ramp", "ramps", part.ramp, can.ramp),
    ):
        if is_asked and not is_declared:
            raise Problem(("waveform", key), f"{name} cannot make {what}. Remove it, or use another stimulator")
    if part.monophasic and part.asymmetry > 1:
        raise Problem(("waveform", "asymmetry"), "a monophasic pulse has no second phase. Keep one of the two")
    if part.monophasic and limits.net_charge is None:
        raise Problem(
            ("limits",),
            "monophasic pulses leave their charge at the electrode. Add net_charge, the most that the run may leave",
        )
    if (part.carrier is None) != (part.burst is None):
        raise Problem(("waveform",), "carrier and burst go together, as in {carrier: 10 kHz, burst: 1 ms}. Give both")
    burst, carrier_us = 1, 0
    if part.carrier and can.carrier_us:
        with at("waveform", "carrier"):
            carrier_us = round(1e6 / Resolution(can.carrier_us, "Hz", name).exact(part.carrier))
        with at("waveform", "burst"):
            burst = _pulses_in(part.burst, carrier_us)
    return Waveform(part.monophasic, part.asymmetry, burst, carrier_us, round(part.ramp))


def _pulses_in(burst: object, carrier_us: int) -> int:
    """A burst is typed as its pulses, or as a time that holds a whole number of the carrier's periods."""
    periods = parse_whole(burst) if unit_of(burst) is None else parse_quantity(burst, "us") / carrier_us
    if (pulses := round(periods)) < 2:
        raise ValueError(f"a burst has at least 2 pulses, which take {2 * carrier_us} us. Lengthen it")
    if abs(pulses - periods) > FREQUENCY_TOLERANCE * periods:
        raise ValueError(f"{burst} is no whole number of the carrier's periods. Use {pulses * carrier_us} us")
    return pulses
