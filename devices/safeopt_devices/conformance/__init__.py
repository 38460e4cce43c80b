"""What every stimulator's driver must do, as tests. Subclass `StimulatorConformance` in a pytest file."""

import pytest

pytest.register_assert_rewrite("safeopt_devices.conformance.rig", "safeopt_devices.conformance.suite")

from safeopt_devices.conformance.rig import Rig  # noqa: E402
from safeopt_devices.conformance.suite import StimulatorConformance  # noqa: E402

__all__ = ["Rig", "StimulatorConformance"]
