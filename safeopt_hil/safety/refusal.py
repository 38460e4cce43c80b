"""Why a setting was not delivered."""

from enum import StrEnum


class Reason(StrEnum):
    """The values are written to the journal."""

    NOT_A_SETTING = "not_a_setting"
    DEVICE = "device"
    AMPLITUDE = "amplitude"
    CHARGE_PER_PHASE = "charge_per_phase"
    SHANNON = "shannon_k"
    TOTAL_CHARGE = "total_charge"
    DURATION = "duration"
    NOT_CERTIFIED = "not_certified"
    LAPSED = "lapsed"
    HALTED = "halted"
    CLOSED = "closed"
    VETOED = "vetoed"
    CEILING = "ceiling"
    UNAPPROVED = "unapproved"
    RESTING = "resting"
    NOT_PLACED = "not_placed"
    REFERENCE = "reference"
    STEP = "step"
    UNCHECKED = "unchecked"
    NET_CHARGE = "net_charge"


class Refused(Exception):
    """Nothing was fired."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
