"""Other programs that some tests need."""

import os
import shutil

import pytest


def require_program(*names):
    """The first of these that is installed. With none the test is skipped, except in `.ci/run`."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return (pytest.fail if os.environ.get("SAFEOPT_REQUIRE_PROGRAMS") else pytest.skip)(f"{names[0]} is not installed")
