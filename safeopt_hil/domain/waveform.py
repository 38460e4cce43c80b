"""The shape that all of a study's pulses have."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Waveform:
    """The fields are those of `Train`, except that the ramp is a time. The defaults are symmetric and biphasic."""

    monophasic: bool = False
    asymmetry: int = 1
    burst: int = 1
    carrier_us: int = 0
    ramp_us: int = 0

    def __str__(self) -> str:
        """Such as "bursts of 10 symmetric biphasic pulses at 10 kHz"."""
        shape = (
            "monophasic" if self.monophasic else "asymmetric biphasic" if self.asymmetry > 1 else "symmetric biphasic"
        )
        words = f"{shape} pulses"
        if self.asymmetry > 1:
            words += f" (the second phase {self.asymmetry} times weaker and longer)"
        if self.burst > 1:
            words = f"bursts of {self.burst} {words} at {1000 / self.carrier_us:.4g} kHz"
        return f"{words}, ramped up over {self.ramp_us / 1e6:g} s" if self.ramp_us else words
