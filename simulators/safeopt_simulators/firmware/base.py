"""The names that emulators need. `safeopt_devices` defines them, for its conformance suite uses them too."""

from safeopt_devices.emulated import Cable, CallFailed, Emulator, LibraryEmulator, Pulse

__all__ = ["Cable", "CallFailed", "Emulator", "LibraryEmulator", "Pulse"]
