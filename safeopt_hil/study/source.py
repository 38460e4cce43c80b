"""From YAML text, or a user's dict, to plain dicts and lists.

Scalars stay the text that was typed, and the schema gives each its type: YAML's own rules would read 3:4 as 184, 010
as 8 and `no` as False. The parser's events are read in a loop, so that a size limit stops it before much is built.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from safeopt_hil.domain.errors import InputError
from safeopt_hil.study import size
from safeopt_hil.study.problems import Keys, Problem, folded

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))
_WHOLE = re.compile(r"[+-]?[0-9]+")
_DECIMAL_COMMA = re.compile(r"^[^#\n]*?:[ \t]+[+-]?[0-9]+,[0-9]", re.MULTILINE)
_TOO_DEEP = f"it is nested more than {size.NESTING} levels deep, which no study needs."
_TOO_MANY = f"it holds more than the limit of {size.VALUES:,} values. Use fewer options or features."


class YamlError(Exception):
    """The text cannot be read as a study. `line` counts from 1."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _refuse(event: Any, message: str) -> YamlError:
    return YamlError(_line(event), message)


@dataclass(slots=True)
class _Collection:
    """A mapping or list that is being read: its items, and the event with which each began."""

    start: Any
    values_before: int
    items: list[Any] = field(default_factory=list)
    events: list[Any] = field(default_factory=list)


def _columns_between(left: Any, right: Any) -> int | None:
    """How many characters lie between two unquoted scalars on one line; None for any other two events."""
    if type(left) is type(right) is yaml.ScalarEvent and not (left.style or right.style):
        end: Any = left.end_mark
        start: Any = right.start_mark
        return int(start.column - end.column) if start.line == end.line else None
    return None


def _mapping(done: _Collection) -> dict[str, Any]:
    """YAML reads {at_most: 0,3} as 0 and a key 3 with no value. That can only be a decimal comma, so it is mended."""
    result: dict[str, Any] = {}
    lines: dict[str, int] = {}
    merged: dict[str, Any] = {}
    last_key, last_event = "", None
    for event, value, value_event in zip(done.events[::2], done.items[1::2], done.events[1::2], strict=True):
        if type(event) is not yaml.ScalarEvent:
            raise _refuse(event, "a key must be a plain name. Put text with { or [ in quotes.")
        key, line = event.value, _line(event)
        if value is None and _columns_between(last_event, event) == 1 and key[:1].isdigit() and result.get(last_key):
            result[last_key] += f",{key}"
            last_event = event
            continue
        if key in lines:
            raise _refuse(event, f"{key:.60} appears twice, on lines {lines[key]} and {line}. Keep one.")
        lines[key] = line
        last_key, last_event = key, value_event
        if key != "<<":
            result[key] = value
            continue
        for other in reversed(value if isinstance(value, list) else [value]):
            if not isinstance(other, dict):
                raise _refuse(event, "<< must be followed by the alias of a mapping.")
            merged |= other
    return merged | result if merged else result


def _list(done: _Collection, commas_elsewhere: bool) -> list[Any]:
    """[0,1,2] is three numbers. But [0,5 mA], [0,05] and [0,5, 1,5] may hold decimal commas, and are refused."""
    if done.start.flow_style:
        pairs = [(left, right, _columns_between(left, right)) for left, right in pairwise(done.events)]
        for left, right, gap in pairs:
            if gap == 1 and _WHOLE.fullmatch(left.value) and re.match(r"[0-9]+(?![0-9.])", right.value):
                not_an_integer = not re.fullmatch(r"0|[1-9][0-9]*", right.value)
                if not_an_integer or (commas_elsewhere and len(pairs) == 1) or any((gap or 0) > 1 for *_, gap in pairs):
                    typed = f"{left.value:.30},{right.value:.30}"
                    raise _refuse(
                        left,
                        f"{typed} is ambiguous in a [list], where a comma parts the items. For one number use a "
                        f"decimal point ({typed.replace(',', '.')}); for two, put a space after every comma.",
                    )
                break
    return done.items


def _build(text: str) -> Any:
    top = root = _Collection(None, 0)
    stack: list[_Collection] = []
    anchors: dict[str, tuple[Any, int]] = {}
    values = aliased = 0
    commas_elsewhere = _DECIMAL_COMMA.search(text[:100_000]) is not None
    event: Any
    for event in yaml.parse(text, _LOADER):
        kind, count = type(event), 1
        item: Any
        if kind is yaml.ScalarEvent:
            item = None if event.value in _NULLS and not event.style else event.value
            values += 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            stack.append(top)
            top = _Collection(event, values)
            values += 1
            if len(stack) > size.NESTING:
                raise _refuse(event, _TOO_DEEP)
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            item = _mapping(top) if kind is yaml.MappingEndEvent else _list(top, commas_elsewhere)
            event, count, top = top.start, values - top.values_before, stack.pop()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _refuse(
                    event, f"*{event.anchor} names no &anchor above it. Put text that starts with * in quotes."
                )
            item, count = anchors[event.anchor]
            values, aliased = values + count, aliased + count
            if aliased > size.ALIASED_VALUES:
                raise _refuse(event, f"its aliases repeat more than the limit of {size.ALIASED_VALUES:,} values.")
        else:
            continue
        if values > size.VALUES:
            raise _refuse(event, _TOO_MANY)
        if kind is not yaml.AliasEvent:
            if event.tag and event.tag not in _TAGS:
                raise _refuse(
                    event, f"a study takes no YAML tags ({event.tag:.60}). Remove it, or put the text in quotes."
                )
            if event.anchor:
                anchors[event.anchor] = item, count
        top.items.append(item)
        top.events.append(event)
    documents = [(item, event) for item, event in zip(root.items, root.events, strict=True) if item is not None]
    if len(documents) > 1:
        raise _refuse(documents[1][1], "a second YAML document starts here. Remove the --- line, or split the file.")
    if not documents:
        return None
    return builtin_copy(documents[0][0]) if aliased else documents[0][0]  # the copy checks how deep aliases nest


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """A study's or a table's file, of which no more than the limit is ever read. Raises InputError."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path!s:.200}: {getattr(error, 'strerror', error)}. Check the path.") from None
    if len(data) > most_bytes:
        raise InputError(
            f"{path} is larger than the limit of {most_bytes // 10**6} MB. Check that it is the right file."
        )
    return data


def read_text(path: Path, most_bytes: int) -> str:
    """The text of a YAML file, with plain line endings. Raises InputError."""
    try:
        return read_bytes(path, most_bytes).decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file with the encoding UTF-8."
        ) from None


def parse(text: str) -> Any:
    """Raises YamlError, or Problem."""
    try:
        return _build(text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line if mark else 0
        typed = "".join(text.split("\n", line + 1)[line : line + 1])
        if re.match(r" *\t", typed):
            raise YamlError(line + 1, "it is indented with a tab. Use spaces.") from None
        if "nesting" in str(error.problem):  # the parser looks ahead, and may meet its own limit first
            raise YamlError(line + 1, _TOO_DEEP) from None
        began = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise YamlError(
            line + 1,
            f"this is not valid YAML ({error.problem}{began}). Check the indentation, the brackets and the space after "
            "each colon, and put text that holds : # { [ or starts with % in quotes.",
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(max(0, int(error.character)))))) + 1
        raise YamlError(line, "it holds a control character. Save the study as plain UTF-8 text.") from None


def _skip(first: Any, events: Iterator[Any]) -> None:
    """Pass over the rest of the item that begins with `first`."""
    depth = int(isinstance(first, yaml.CollectionStartEvent))
    while depth:
        event = next(events)
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)


def _find(start: Any, events: Iterator[Any], key: str | int) -> tuple[int, Any] | None:
    """In the mapping or list that `start` opens: the line of a key or a position, and the first event of its item."""
    for position, event in enumerate(takewhile(lambda each: not isinstance(each, yaml.CollectionEndEvent), events)):
        if isinstance(start, yaml.MappingStartEvent):
            item, found = next(events), folded(event.value) == folded(key)
        else:
            item, found = event, key == position
        if found:
            return _line(event), item
        _skip(item, events)
    return None


def line_of(text: str, keys: Keys) -> int:
    """The line of the last of these keys that the text holds. The text must be one that `parse` accepts."""
    events = yaml.parse(text, _LOADER)
    start: Any = next(event for event in events if isinstance(event, yaml.MappingStartEvent))
    line = _line(start)
    for key in keys:  # a shorthand leaves out a level of the text, so a key of the wrong kind is skipped
        if isinstance(start, yaml.SequenceStartEvent if isinstance(key, int) else yaml.MappingStartEvent):
            if (found := _find(start, events, key)) is None:
                break
            line, start = found
    return line


def builtin_copy(data: Any) -> Any:
    """A copy that holds only dicts with text keys, lists, text, numbers and None. Raises Problem."""
    values = 0

    def count(more: int, keys: Keys) -> None:
        nonlocal values
        values += more
        if values > size.VALUES or len(keys) >= size.NESTING:
            raise Problem(keys[:3], _TOO_MANY if values > size.VALUES else _TOO_DEEP)

    def copy(item: Any, keys: Keys) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            count(item.size if item.size > size.VALUES else 0, keys)
            item = item.tolist()
        if isinstance(item, list | tuple | range | set | frozenset):
            count(len(item), keys)
            return [each if type(each) is float else copy(each, (*keys, k)) for k, each in enumerate(item)]
        if isinstance(item, Mapping):
            count(2 * len(item), keys)
            result = {str(key): copy(value, (*keys, str(key))) for key, value in item.items()}
            if len(result) < len(item):
                raise Problem(keys, "two of its keys read the same, as 1 and '1' do. Keep one")
            return result
        if item is None or type(item) in (str, float, bool) or (type(item) is int and abs(item) < 10**300):
            return item
        if isinstance(item, PathLike):
            return fspath(item)
        raise Problem(keys, f"a study cannot hold this {type(item).__name__}. Use numbers, text, lists and dicts")

    return copy(data, ())
