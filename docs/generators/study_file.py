"""The study file's reference, from the descriptions in its schema and from its size limits."""

import inspect
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from safeopt_hil.study import size
from safeopt_hil.study.schema import Part, StudyFile

HEADER = ("Key", "Default", "Meaning")


def keys() -> str:
    """The top level, and then each key that has keys of its own."""
    rows, sections = [], []
    for name, field in StudyFile.model_fields.items():
        part, _ = _section_in(field.annotation)
        rows.append((f"[`{name}`](#{name})" if part else f"`{name}`", _default(field), field.description))
        if part:
            sections += [f"### {name}", _about(part), _table(HEADER, *_rows(part))]
    return "\n\n".join([_table(HEADER, *rows), *sections])


def size_limits() -> str:
    limits = {
        "Settings (the product of the axes)": size.SETTINGS,
        "Settings × modelled signals (the objective, and each with a constraint or a condition)": (
            size.SETTINGS_TIMES_SIGNALS
        ),
        "Axes": size.AXES,
        "Values or options on one axis": size.AXIS_LENGTH,
        "An array's contacts": size.CONTACTS,
        "An array's listed configurations": size.CONFIGURATIONS,
        "Constrained signals; and those under `against`, `provided` and `thresholds` together": size.CONSTRAINTS,
        "Sensors": size.SENSORS,
        "Trials": size.TRIALS,
        "MB for the models, which grow with the signals, the settings, the trials and the longest axis": (
            size.MODEL_MEGABYTES
        ),
        "Entries under `seeds`, or in any other section": size.ENTRIES,
        "Bytes in the file": size.FILE_BYTES,
        "Values in the file": size.VALUES,
        "Values repeated through YAML aliases": size.ALIASED_VALUES,
        "Levels of nesting": size.NESTING,
    }
    return _table(("What", "At most"), *((what, f"{most:,}") for what, most in limits.items()))


def _rows(part: type[Part], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in part.model_fields.items():
        key = prefix + (field.alias or name)
        if field.description:
            yield f"`{key}`", _default(field), field.description
            continue
        inner, is_by_name = _section_in(field.annotation)
        assert inner is not None, f"{key} needs a description in the schema"
        yield f"`{key}`", _default(field), _about(inner)
        yield from _rows(inner, f"{key}.NAME." if is_by_name else f"{key}.")


def _section_in(kind: Any) -> tuple[type[Part] | None, bool]:
    """The section that a key of this type holds, if any, and whether it holds one for each of several names."""
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Part):
        return kind, False
    for part, is_by_name in map(_section_in, get_args(kind)):
        if part:
            return part, is_by_name or get_origin(kind) is dict
    return None, False


def _about(part: type[Part]) -> str:
    return " ".join((inspect.getdoc(part) or "").split())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default in (None, "", [], {}) else f"`{str(field.default).lower()}`"


def _table(header: tuple[str, ...], *rows: tuple[Any, ...]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ("---",) * len(header), *rows))
