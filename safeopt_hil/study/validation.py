"""Check plain data against a pydantic model, ours or a driver's, forgiving letter case and wording the errors."""

from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from safeopt_hil.study import size
from safeopt_hil.study.problems import Keys, Problem, at, folded, hint, spelled

Model = TypeVar("Model", bound=BaseModel)
_SHAPES = {
    "dict_type": "`key: value` pairs",
    "model_type": "`key: value` pairs",
    "list_type": "a list, such as [a, b]",
    "tuple_type": "a list, such as [a, b]",
    "string_type": "a name or text",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number",
}


def _respell(kind: Any, data: Any, keys: Keys, known: dict[Keys, list[str]]) -> Any:
    """Spell keys and enumerated words as the type does, and note in `known` which keys each section takes."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind not in (Any, None) and origin is not Annotated and isinstance(data, dict | list):
        with at(*keys):
            size.require_at_most(len(data), size.ENTRIES, "entries", "Use fewer.")
    if origin is Annotated:
        return _respell(inner[0], data, keys, known)
    if origin in (Union, UnionType):
        for each in inner:
            data = _respell(each, data, keys, known)
    elif origin is Literal and isinstance(data, str):
        return next((word for word in inner if folded(word) == folded(data)), data)
    elif origin in (dict, Mapping) and isinstance(data, dict):
        return {key: _respell(inner[1], value, (*keys, key), known) for key, value in data.items()}
    elif origin in (list, tuple) and isinstance(data, list):
        return [_respell(inner[0], value, (*keys, k), known) for k, value in enumerate(data)]
    elif origin in (list, tuple) and isinstance(data, dict):  # one item in place of a list
        return _respell(inner[0], data, (*keys, 0), known)
    elif origin is None and isinstance(kind, type) and issubclass(kind, BaseModel) and isinstance(data, dict):
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
        known[keys] = list(fields)
        result = {}
        for typed, value in data.items():
            key = spelled(typed, fields) or spelled(typed.lower().replace("ise", "ize"), fields) or typed
            if key in result:
                raise Problem((*keys, typed), f"{key} appears twice, in different spellings. Keep one")
            result[key] = _respell(fields.get(key), value, (*keys, key), known)
        return result
    return data


def _message(error: Mapping[str, Any], keys: Keys, known: Mapping[Keys, list[str]]) -> str:
    kind, typed = error["type"], error["input"]
    if kind == "extra_forbidden":
        spacing = "Put a space after the colon. " if ":" in str(keys[-1]) else ""
        return f"unknown key. {spacing}{hint(str(keys[-1]), known[keys[:-1]]) if keys[:-1] in known else 'Remove it'}"
    if kind == "missing":
        return "this key is required, and is missing or empty. Add it with a value"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if typed is None:
        return "it is empty. Give it a value"
    wanted = f"it must be {_SHAPES[kind]}" if kind in _SHAPES else error["msg"].replace("Input should", "it must")
    return f"{wanted}, not {typed!r:.60}"


def validate(model: type[Model], data: Any, keys: Keys = ()) -> Model:
    """Raises Problem for the first fault; an unknown key comes first, since it often explains a missing one."""
    known: dict[Keys, list[str]] = {}
    try:
        return model.model_validate(_respell(model, data, keys, known))
    except ValidationError as failure:
        error = min(failure.errors(include_url=False), key=lambda each: each["type"] != "extra_forbidden")
        keys = (*keys, *error["loc"])
        raise Problem(keys, _message(error, keys, known)) from None
