"""Cautious slopes, noise and a kernel for a study, from pilot data."""

from safeopt_hil.analysis.fit.estimate import SignalFit
from safeopt_hil.analysis.fit.pilot import PilotFit, fit_pilot

__all__ = ["PilotFit", "SignalFit", "fit_pilot"]
