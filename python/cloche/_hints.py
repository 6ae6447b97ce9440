"""Type hints as JSON Schema for the gate, and plain data back into the hinted types."""

from __future__ import annotations

import collections.abc
import dataclasses
import datetime
import decimal
import enum
import inspect
import pathlib
import sys
import types
import typing
import uuid
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_LISTS = (list, set, frozenset, tuple, collections.abc.Sequence, collections.abc.Iterable)
_MAPS = (dict, collections.abc.Mapping)


def _same(value: Any) -> Any:
    return value


def _iso(kind: Any) -> Callable[[str], Any]:
    return lambda text: kind.fromisoformat(text.replace("Z", "+00:00"))


def _decimal(value: Any) -> decimal.Decimal:
    try:
        return decimal.Decimal(str(value))
    except decimal.InvalidOperation:
        raise ValueError(f"{value!r:.80} is not a decimal number") from None


_SCALARS: dict[Any, tuple[Schema, Callable[[Any], Any]]] = {
    type(None): ({"type": "null"}, _same),
    bool: ({"type": "boolean"}, _same),
    int: ({"type": "integer"}, lambda value: int(value) if isinstance(value, float) else value),
    float: ({"type": "number"}, _same),
    str: ({"type": "string"}, _same),
    bytes: (
        {"type": "string", "format": "binary"},
        lambda value: value.encode() if isinstance(value, str) else value,
    ),
    datetime.datetime: ({"type": "string", "format": "date-time"}, _iso(datetime.datetime)),
    datetime.date: ({"type": "string", "format": "date"}, _iso(datetime.date)),
    datetime.time: ({"type": "string", "format": "time"}, _iso(datetime.time)),
    datetime.timedelta: ({"type": "number"}, lambda value: datetime.timedelta(seconds=value)),
    decimal.Decimal: ({"type": ["string", "number"]}, _decimal),
    uuid.UUID: ({"type": "string", "format": "uuid"}, uuid.UUID),
    pathlib.Path: ({"type": "string"}, pathlib.Path),
}


def hints_of(owner: Any) -> dict[str, Any]:
    """Return what hints can be resolved. One that names something unknown spoils no other."""
    try:
        return typing.get_type_hints(owner)
    except Exception:
        module = sys.modules.get(getattr(owner, "__module__", ""))
        namespace = getattr(inspect.unwrap(owner), "__globals__", vars(module) if module else {})
    hints: dict[str, Any] = {}
    for name, hint in getattr(owner, "__annotations__", {}).items():
        try:
            holder = types.SimpleNamespace(__annotations__={name: hint})
            hints.update(typing.get_type_hints(holder, namespace))
        except Exception:
            hints[name] = Any
    return hints


def _is_model(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "model_validate")


def _is_enum(hint: Any) -> bool:
    return isinstance(hint, enum.EnumMeta)


def _is_record(hint: Any) -> bool:
    return isinstance(hint, type) and (
        dataclasses.is_dataclass(hint) or hasattr(hint, "__required_keys__")
    )


def _is_fixed_tuple(origin: Any, arguments: tuple[Any, ...]) -> bool:
    return origin is tuple and bool(arguments) and arguments[-1] is not ...


def _required_fields(record: Any) -> list[str]:
    if not dataclasses.is_dataclass(record):
        return sorted(record.__required_keys__)
    parameters = inspect.signature(record).parameters.values()  # type: ignore[arg-type]
    return [each.name for each in parameters if each.default is each.empty]


def _model_schema(model: Any, definitions: Schema) -> Schema:
    try:
        prefix = f"{model.__name__}{len(definitions)}."  # two models may share a name
        schema: Schema = model.model_json_schema(
            by_alias=False, ref_template=f"#/$defs/{prefix}{{model}}"
        )
    except Exception:  # it has a field that Pydantic cannot describe, and will check itself
        return {"type": "object"}
    definitions.update({prefix + name: part for name, part in schema.pop("$defs", {}).items()})
    return schema


def schema_of(hint: Any, definitions: Schema, within: tuple[Any, ...] = ()) -> Schema:
    """Return the schema for a hint, which is empty if nothing is known. May add `definitions`."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)

    def part(inner: Any) -> Schema:
        return schema_of(inner, definitions, (*within, hint))

    if isinstance(origin, type) and origin in _SCALARS:
        return dict(_SCALARS[origin][0])
    if origin in _UNIONS:
        return {"anyOf": [part(member) for member in arguments]}
    if origin is typing.Literal or _is_enum(hint):
        choices = [getattr(choice, "value", choice) for choice in arguments or hint]
        plain = all(choice is None or isinstance(choice, (str, int, float)) for choice in choices)
        return {"enum": choices} if plain else {}
    if _is_fixed_tuple(origin, arguments):
        items, size = [part(item) for item in arguments], len(arguments)
        return {"type": "array", "prefixItems": items, "minItems": size, "maxItems": size}
    if origin in _LISTS:
        return {"type": "array", "items": part(arguments[0]) if arguments else {}}
    if origin in _MAPS:
        return {"type": "object", "additionalProperties": part(arguments[1]) if arguments else {}}
    if _is_model(hint):
        return _model_schema(hint, definitions)
    if _is_record(hint) and hint not in within:
        properties = {name: part(inner) for name, inner in hints_of(hint).items()}
        return {"type": "object", "properties": properties, "required": _required_fields(hint)}
    return {}


def _to_member(members: tuple[Any, ...], value: Any) -> Any:
    if type(value) in members or Any in members:
        return value
    problem: Exception = TypeError(f"a value of type {type(value).__name__} is not expected")
    for member in members:
        if member in (type(None), bool, int, float, str):
            continue
        try:
            return to_type(member, value)
        except (TypeError, ValueError, AttributeError) as error:
            problem = error
    if isinstance(value, (int, float)) and (int in members or float in members):
        return value if float in members else int(value)
    raise problem


def _to_collection(origin: Any, arguments: tuple[Any, ...], value: Any) -> Any:
    expected: Any = dict if origin in _MAPS else list
    if not isinstance(value, expected):
        raise TypeError(f"a value of type {type(value).__name__} is not expected")
    if origin in _MAPS:
        keys, items = arguments or (Any, Any)
        return {
            keys(key) if keys in (int, float) else to_type(keys, key): to_type(items, item)
            for key, item in value.items()
        }
    if _is_fixed_tuple(origin, arguments):
        return tuple(map(to_type, arguments, value))
    converted = [to_type(arguments[0], item) for item in value] if arguments else value
    return origin(converted) if origin in (set, frozenset, tuple) else converted


def _to_model(model: Any, value: Any) -> Any:
    if "by_name" in inspect.signature(model.model_validate).parameters:
        return model.model_validate(value, by_name=True)
    return model.model_validate(value)


def to_type(hint: Any, value: Any) -> Any:
    """Turn data that passed the hint's schema into what the hint names."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if isinstance(origin, type) and origin in _SCALARS:
        return _SCALARS[origin][1](value)
    if origin in _UNIONS:
        return _to_member(arguments, value)
    if origin in _LISTS or origin in _MAPS:
        return _to_collection(origin, arguments, value)
    if _is_enum(hint):
        return hint(value)
    if _is_model(hint):
        return _to_model(hint, value)
    if _is_record(hint):
        hints = hints_of(hint)
        return hint(**{name: to_type(hints.get(name, Any), item) for name, item in value.items()})
    return value
