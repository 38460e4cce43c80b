"""Stimulators, sensors and routers. This package knows nothing of the optimiser."""

from safeopt_devices.errors import DeviceError, Interrupted, LinkError, ProtocolError, TrainError
from safeopt_devices.protocols import Delivery, Identity, Router, Sensor, Stimulator, Train

__all__ = [
    "Delivery",
    "DeviceError",
    "Identity",
    "Interrupted",
    "LinkError",
    "ProtocolError",
    "Router",
    "Sensor",
    "Stimulator",
    "Train",
    "TrainError",
]
