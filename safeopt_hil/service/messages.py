"""What a rig and the service say to each other. docs/serve.md describes each field."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MOST_READINGS = 500
Number = Annotated[float | None, BeforeValidator(lambda value: None if value == [] else value)]
"""None is a reading that could not be taken. MATLAB writes that as an empty list."""


class Report(BaseModel):
    """A rig's result of one trial. It is `lost` if the rig does not know what became of that trial."""

    model_config = ConfigDict(extra="forbid", strict=True)
    trial: Annotated[int, BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)]
    readings: dict[Annotated[str, Field(max_length=200)], Number] = Field({}, max_length=MOST_READINGS)
    current_ua: Number = None
    lost: bool = False


class Answer(NamedTuple):
    body: dict[str, Any]
    status: HTTPStatus = HTTPStatus.OK


@dataclass(frozen=True)
class Request:
    """With no `report`, it asks for the next trial. The thread that took it in waits for `answer`."""

    report: Report | None
    answer: Future[Answer] = field(default_factory=Future)


def error(status: HTTPStatus, code: str, message: str, **more: object) -> Answer:
    """`code` is for a program, and `message` for a person."""
    return Answer({"error": message, "code": code, **more}, status)
