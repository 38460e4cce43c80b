"""What a study says of a line-based stimulator: its commands, its replies and its ranges."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from safeopt_devices.capabilities import Capabilities
from safeopt_devices.config import Baud, Section, StimulatorConfig, Timeout
from safeopt_devices.protocols import Polarity
from safeopt_devices.text.placeholders import ANY, DELIVERED, FIELDS, MEASURED, PLACEHOLDER, fields_in, names_in
from safeopt_devices.text.ranges import Ranges

ENDINGS = {"LF": b"\n", "CR": b"\r", "CRLF": b"\r\n"}


def _one_line(text: str) -> str:
    if not (text.strip() and text.isascii() and text.isprintable()):
        raise ValueError("this must be one line of printable ASCII; `terminator` supplies its ending")
    if set("{}") & set(PLACEHOLDER.sub("", text)):
        raise ValueError("braces may only enclose a placeholder, such as {amplitude_ua}")
    if "}{" in text or text.count("{any}") > 2:
        raise ValueError("put some text between placeholders, and use {any} at most twice")
    return text


def _ending_name(value: Any) -> Any:
    names = {ending.decode(): name for name, ending in ENDINGS.items()}
    return names.get(value, value.upper().replace(" ", "")) if isinstance(value, str) else value


Line = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_+-]{1,20}$")]
Ending = Annotated[Literal["LF", "CR", "CRLF"], BeforeValidator(_ending_name)]


class Command(Section):
    """A line to send, and the line that must come back, if the device answers it."""

    send: Line
    expect: Line | None = None


class Query(Command):
    """A command that must be answered."""

    expect: Line


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


Commands = Annotated[tuple[Command, ...], BeforeValidator(_listed, json_schema_input_type=list[Command] | Command)]
Queries = Annotated[tuple[Query, ...], BeforeValidator(_listed, json_schema_input_type=list[Query] | Query)]


class Description(StimulatorConfig):
    """The keys of `TextConfig` and their checks. The driver imports this class, and `TextConfig` the driver."""

    driver: str = "text"
    baud: Baud = 115200
    terminator: Ending = "LF"
    reply_terminator: Ending = "LF"
    timeout: Timeout = 1.0
    startup: Timeout = 5.0
    ranges: Ranges
    polarities: dict[Polarity, Word] = Field(default={"cathodic": "cathodic"}, min_length=1)
    identify: Query
    setup: Commands = ()
    program: Commands = ()
    read_back: Queries = ()
    fire: Command
    done: Line | None = None
    stop: Query

    @model_validator(mode="after")
    def _placeholders_are_known(self) -> Self:
        for key, commands, allowed in (
            ("identify", (self.identify,), ()),
            ("setup", self.setup, ()),
            ("stop", (self.stop,), ()),
            ("program", self.program, FIELDS),
            ("read_back", self.read_back, FIELDS),
            ("fire", (self.fire,), FIELDS),
        ):
            for command in commands:
                _allow(f"{key}: send", command.send, allowed)
                _allow(f"{key}: expect", command.expect, [*allowed, ANY])
        _allow("done", self.done, [*FIELDS, *MEASURED, DELIVERED, ANY])
        return self

    @model_validator(mode="after")
    def _every_field_reaches_the_device(self) -> Self:
        sent = fields_in(self.fire.send, *(command.send for command in self.program))
        varying = [field for field, steps in self.ranges.by_field().items() if steps.low < steps.high]
        for field in varying + ["polarity"] * (len(self.polarities) > 1):
            if field not in sent:
                raise ValueError(f"no `program` or `fire` command sends {{{field}}}; add it, or give it one value")
        if "pulses" not in sent and self.done is None:
            raise ValueError("trains must be finite: send {pulses}, or give the `done` line that ends a fixed train")
        if len(set(self.polarities.values())) < len(self.polarities):
            raise ValueError("the two polarities need different words")
        return self

    @model_validator(mode="after")
    def _every_step_is_confirmed(self) -> Self:
        read = fields_in(*(query.expect for query in self.read_back))
        for command in self.program:
            if command.expect is None and not fields_in(command.send) <= read:
                raise ValueError(f"nothing confirms {command.send!r}; give it an `expect`, or add a `read_back`")
        if self.fire.expect is None and self.done is None:
            raise ValueError("nothing confirms the fire; give it an `expect`, or add the `done` line")
        for key, query in (("identify", self.identify), ("stop", self.stop)):
            if not PLACEHOLDER.sub("", query.expect).strip():
                raise ValueError(f"`{key}` would accept any reply; write some of its text in `expect`")
        others = (self.identify, *self.setup, *self.program, *self.read_back, self.stop)
        if self.fire.send in [command.send for command in others]:
            raise ValueError(f"{self.fire.send!r} starts a train, so only `fire` may send it")
        return self

    def capabilities(self) -> Capabilities:
        steps = self.ranges.by_field()
        return Capabilities(
            channels=steps["channel"],
            amplitude_ua=steps["amplitude_ua"],
            width_us=steps["width_us"],
            gap_us=steps["gap_us"],
            period_us=steps["period_us"],
            pulses=steps["pulses"],
            measures_current=bool(names_in(self.done) & MEASURED.keys()),
            default_gap_us=steps["gap_us"].low,
            polarities=tuple(self.polarities),
        )


def _allow(where: str, template: str | None, allowed: Collection[str]) -> None:
    if unknown := sorted(names_in(template) - set(allowed)):
        choice = f"use one of: {', '.join(allowed)}" if allowed else "it takes no placeholders"
        raise ValueError(f"{{{unknown[0]}}} cannot stand in `{where}`; {choice}")
