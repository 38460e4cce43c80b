"""Loads a maker's library: a Windows DLL, or a Python package."""

import ctypes
import importlib
import sys
from typing import Any

from safeopt_devices.errors import LinkError

TRY_VIRTUAL = "To try the study with no hardware, use --port virtual."


def load_library(name: str) -> Any:
    """A name that ends in .dll is looked for in the system's own folders, and never in the working folder."""
    if not name.lower().endswith(".dll"):
        try:
            return importlib.import_module(name)
        except ImportError as error:
            raise LinkError(f"Cannot load the package {name} ({error}). Install it. {TRY_VIRTUAL}") from error
    if sys.platform != "win32":
        raise LinkError(f"The maker's library {name} exists only for Windows. Run the study there. {TRY_VIRTUAL}")
    try:
        return ctypes.WinDLL(name)
    except OSError as error:
        raise LinkError(f"Cannot load {name} ({error}). Install the maker's software. {TRY_VIRTUAL}") from error
