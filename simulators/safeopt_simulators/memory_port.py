"""A port that leads straight to an emulator. It lives with the devices, since their conformance suite needs it too."""

from safeopt_devices.emulated import MemoryPort

__all__ = ["MemoryPort"]
