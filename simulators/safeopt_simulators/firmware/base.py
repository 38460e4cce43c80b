"""The two names that every emulator needs. `safeopt_devices` defines them, for its conformance suite uses them too."""

from safeopt_devices.emulated import Emulator, Pulse

__all__ = ["Emulator", "Pulse"]
