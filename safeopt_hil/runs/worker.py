"""The run's worker thread is the one that drivers use for a library's calls."""

from safeopt_devices.worker import Worker

__all__ = ["Worker"]
