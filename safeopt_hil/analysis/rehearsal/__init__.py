"""A study tried on many simulated subjects, beside the ramps by hand, and with its assumptions broken."""

from safeopt_hil.analysis.rehearsal.running import Rehearsal, rehearse

__all__ = ["Rehearsal", "rehearse"]
