"""What a device can raise. Each message names the cause and the remedy."""


class DeviceError(Exception):
    """A device cannot be trusted any more. The run stops the output and ends as a fault."""


class LinkError(DeviceError):
    """The port is missing, busy, unplugged or silent."""


class ProtocolError(DeviceError):
    """The device answered, but not as it must."""


class TrainError(ValueError):
    """The device cannot produce this train exactly. Nothing was sent."""


class Interrupted(Exception):
    """A wait was cut short because the run was asked to stop."""
