"""Simulated subjects, firmware emulators and the virtual bench."""
