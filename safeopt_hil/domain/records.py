"""The records of a journal. docs/journal.md describes each field."""

from typing import Annotated, Literal, TypedDict

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

FORMAT = 2
MAX_TEXT = 2000

Backend = Literal["sim", "virtual", "serial", "python", "outside", "optimizer"]
Ended = Literal["budget", "converged", "stalled", "halted", "fault", "interrupted"]
Purpose = Literal["search", "reference", "repeat", "confirm"]
SIMULATED: tuple[Backend, ...] = ("sim", "virtual")


def _storable(value: object) -> object:
    return value[:MAX_TEXT].encode(errors="replace").decode() if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_storable)]
Values = dict[str, int | float | str]


class Stamp(TypedDict):
    t: float
    wall: float


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Device(_Model):
    model: Text
    detail: Text


class Ports(_Model):
    """The ports that were given in place of the study's own."""

    stimulator: str | None = None
    sensors: list[str] = []
    router: str | None = None


class Grounds(_Model):
    """A witness. Of the trials that it rests on, only the count and the latest few are kept."""

    constraint: Text
    kind: Literal["seed", "readings", "bound"]
    words: Text
    readings: int
    latest: list[int]
    source: int | None
    bound: float | None


class _Record(_Model):
    """`t` is seconds on the run's own clock, which never runs backwards. `wall` is seconds since 1970."""

    type: str
    t: float = Field(ge=0, le=1e12)
    wall: float = Field(ge=-1e9, le=1e11)


class Opening(_Record):
    """What the start of a run and a resume both tell. `format` is that of the records that follow."""

    format: int = FORMAT
    software: str
    trials: int = Field(ge=0)
    devices: dict[str, Device]
    ports: Ports
    confirm: bool = False
    signals_checked: list[Text] = []
    no_stated_risk_accepted: bool = False


class Header(Opening):
    type: Literal["header"] = "header"
    subject: Text
    study_sha256: str
    seed: int = Field(ge=0)
    backend: Backend
    recording: str | None
    strategy: Text
    certificate: str
    risk: float
    sigmas: dict[str, float | dict[str, float]]
    ceilings: list[Values] = []


class Resume(Opening):
    type: Literal["resume"] = "resume"


class Guide(_Record):
    type: Literal["guide"] = "guide"
    setting: Values
    readings: dict[str, float]


class Rest(_Record):
    type: Literal["rest"] = "rest"
    readings: dict[Text, list[float | None]]


class Epoch(_Record):
    type: Literal["epoch"] = "epoch"
    start: float
    length_s: float = Field(gt=0, le=1e6)


class Placed(_Record):
    type: Literal["placed"] = "placed"
    electrode: str


class Lapse(_Record):
    type: Literal["lapse"] = "lapse"
    reason: Literal["age", "asked", "moved"] = "age"


class Refusal(_Record):
    type: Literal["refusal"] = "refusal"
    setting: Values | None
    reason: str
    detail: Text


class Approval(_Record):
    type: Literal["approval"] = "approval"
    setting: Values


class Range(_Record):
    type: Literal["range"] = "range"
    up_to: float


class Ceiling(_Record):
    type: Literal["ceiling"] = "ceiling"
    electrodes: list[str]
    amplitude: float | None


class Unveto(_Record):
    type: Literal["unveto"] = "unveto"
    setting: Values


class Comment(_Record):
    type: Literal["comment"] = "comment"
    text: Text


class Pause(_Record):
    type: Literal["pause"] = "pause"
    paused: bool


class Intent(_Record):
    type: Literal["intent"] = "intent"
    trial: int
    purpose: Purpose
    setting: Values
    train: Values
    witnesses: list[Grounds]
    rated: bool = True


class Cancel(_Record):
    type: Literal["cancel"] = "cancel"
    trial: int


class Result(_Record):
    type: Literal["result"] = "result"
    trial: int
    train_ended: float
    pulses: int | None
    current_ua: float | None
    readings: dict[Text, float | None]


class Note(_Record):
    type: Literal["note"] = "note"
    text: Text


class Halt(_Record):
    type: Literal["halt"] = "halt"
    reason: Text


class Cleared(_Record):
    type: Literal["cleared"] = "cleared"
    reason: Text = Field(min_length=1)


class End(_Record):
    type: Literal["end"] = "end"
    ended: Ended
    reason: Text
    output: Literal["off", "unknown"]
    problems: list[Text]


Record = (
    Header
    | Resume
    | Guide
    | Rest
    | Epoch
    | Placed
    | Lapse
    | Refusal
    | Approval
    | Range
    | Ceiling
    | Unveto
    | Comment
    | Pause
    | Intent
    | Cancel
    | Result
    | Note
    | Halt
    | Cleared
    | End
)
