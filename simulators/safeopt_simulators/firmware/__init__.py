"""Emulators of device firmware. None imports the codec that it checks."""
