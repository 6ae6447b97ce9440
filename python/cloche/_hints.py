"""Type hints as JSON Schema for the gate, and plain data back into the hinted types."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import decimal
import enum
import functools
import inspect
import json
import pathlib
import sys
import types
import typing
import uuid
from collections import abc
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_SETS = (set, abc.Set, abc.MutableSet)
_LISTS = (
    list,
    tuple,
    frozenset,
    *_SETS,
    abc.Sequence,
    abc.MutableSequence,
    abc.Collection,
    abc.Iterable,
)
_MAPS = (dict, abc.Mapping, abc.MutableMapping)
_PLAIN = (type(None), bool, int, float, str)


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"a value of type {type(value).__name__} is not expected")
    return value


def _integer(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else _expect(value, int)


def _iso(kind: Any) -> Callable[[str], Any]:
    return lambda text: kind.fromisoformat(_expect(text, str).replace("Z", "+00:00"))


def _decimal(value: Any) -> decimal.Decimal:
    try:
        return decimal.Decimal(str(value))
    except decimal.InvalidOperation:
        raise ValueError(f"{value!r:.80} is not a decimal number") from None


_SCALARS: dict[Any, tuple[Schema, Callable[[Any], Any]]] = {
    type(None): ({"type": "null"}, lambda value: _expect(value, type(None))),
    bool: ({"type": "boolean"}, lambda value: _expect(value, bool)),
    int: ({"type": "integer"}, _integer),
    float: ({"type": "number"}, lambda value: _expect(value, float, int)),
    str: ({"type": "string"}, lambda value: _expect(value, str)),
    bytes: (
        {"type": "string", "format": "binary"},
        lambda value: value.encode() if isinstance(value, str) else _expect(value, bytes),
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


def _take_apart(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return a hint's class or form, and its arguments. A NewType or alias is what it names."""
    if hasattr(hint, "__supertype__"):
        return _take_apart(hint.__supertype__)
    origin = typing.get_origin(hint) or hint
    if type(origin).__name__ == "TypeAliasType":
        return _take_apart(origin.__value__)
    return origin, typing.get_args(hint)


def is_plain(hint: Any) -> bool:
    """Whether to_type leaves the data that fits this hint as it is."""
    origin, arguments = _take_apart(hint)
    if origin is typing.Literal:
        return all(type(choice) in _PLAIN for choice in arguments)
    if origin is dict and arguments and arguments[0] not in (str, Any):
        return False
    if origin in (list, dict, *_UNIONS):
        return all(map(is_plain, arguments))
    return origin in (Any, object, *_PLAIN)


def _is_array(hint: Any) -> bool:
    return hint is getattr(sys.modules.get("numpy"), "ndarray", object())


def _is_named_tuple(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, tuple) and hasattr(hint, "_fields")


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


@functools.lru_cache(maxsize=256)  # a list may hold a great many of one record
def _fields_of(record: Any) -> tuple[dict[str, Any], frozenset[str]]:
    """Return the hint of each field, and the names of those that are required."""
    if not dataclasses.is_dataclass(record):
        return hints_of(record), record.__required_keys__
    parameters = inspect.signature(record).parameters.values()  # type: ignore[arg-type]
    required = frozenset(each.name for each in parameters if each.default is each.empty)
    return hints_of(record), required


def _validates_by_name(model: Any) -> bool:
    """Before 2.11, Pydantic goes by a field's alias whatever it is told."""
    return "by_name" in inspect.signature(model.model_validate).parameters


def _allow_seconds(schema: Any) -> None:
    """Pydantic describes a timedelta as text. It takes seconds too, which is how ours cross."""
    if isinstance(schema, dict) and schema.get("format") == "duration":
        schema["type"] = ["string", "number"]
    elif isinstance(schema, (dict, list)):
        for part in schema.values() if isinstance(schema, dict) else schema:
            _allow_seconds(part)


def _model_schema(model: Any, definitions: Schema) -> Schema:
    try:
        prefix = f"{model.__name__}{len(definitions)}."  # two models may share a name
        schema: Schema = model.model_json_schema(
            by_alias=not _validates_by_name(model), ref_template=f"#/$defs/{prefix}{{model}}"
        )
    except Exception:  # it has a field that Pydantic cannot describe, and will check itself
        return {"type": "object"}
    _allow_seconds(schema)
    definitions.update({prefix + name: part for name, part in schema.pop("$defs", {}).items()})
    return schema


def schema_of(hint: Any, definitions: Schema, within: tuple[Any, ...] = ()) -> Schema:
    """Return the schema for a hint, which is empty if nothing is known. May add `definitions`."""
    if hint in within:  # it is recursive, and to_type checks the deeper levels
        return {}
    origin, arguments = _take_apart(hint)

    def part(inner: Any) -> Schema:
        return schema_of(inner, definitions, (*within, hint))

    if isinstance(origin, type) and origin in _SCALARS:
        return dict(_SCALARS[origin][0])
    if origin in _UNIONS:
        return {"anyOf": [part(member) for member in arguments]}
    if origin is typing.Literal or _is_enum(origin):
        choices = [getattr(choice, "value", choice) for choice in arguments or origin]
        plain = all(choice is None or isinstance(choice, (str, int, float)) for choice in choices)
        return {"enum": choices} if plain else {}
    if _is_fixed_tuple(origin, arguments):
        items, size = [part(item) for item in arguments], len(arguments)
        return {"type": "array", "prefixItems": items, "minItems": size, "maxItems": size}
    if origin in _LISTS:
        return {"type": "array", "items": part(arguments[0]) if arguments else {}}
    if origin in _MAPS:
        return {"type": "object", "additionalProperties": part(arguments[1]) if arguments else {}}
    if _is_array(origin) or _is_named_tuple(origin):
        return {"type": "array"}
    if _is_model(origin):
        return _model_schema(origin, definitions)
    if _is_record(origin):
        hints, required = _fields_of(origin)
        properties = {name: part(inner) for name, inner in hints.items()}
        return {"type": "object", "properties": properties, "required": sorted(required)}
    return {}


def _to_member(members: tuple[Any, ...], value: Any) -> Any:
    """The first member that fits wins, and those that need no conversion go first."""
    if type(value) in members or Any in members:
        return value
    *others, last = sorted(members, key=lambda member: member not in _PLAIN)
    for member in others:
        with contextlib.suppress(Exception):
            return to_type(member, value)
    return to_type(last, value)


def _to_choice(choices: tuple[Any, ...], value: Any) -> Any:
    for choice in choices:
        if getattr(choice, "value", choice) == value:
            return choice
    raise ValueError(f"{value!r:.80} is not one of the choices")


def _to_key(hint: Any, key: str) -> Any:
    """A key that was not a string has crossed as its JSON."""
    try:
        return to_type(hint, key)
    except (TypeError, ValueError):
        with contextlib.suppress(json.JSONDecodeError):
            return to_type(hint, json.loads(key))
        raise


def _to_tuple(hints: abc.Sequence[Any], value: Any, least: int) -> tuple[Any, ...]:
    if not least <= len(_expect(value, list)) <= len(hints):
        raise ValueError(f"it has {len(value)} items, and not {len(hints)}")
    return tuple(map(to_type, hints, value))


def _to_collection(origin: Any, arguments: tuple[Any, ...], value: Any) -> Any:
    if origin in _MAPS:
        keys, items = arguments or (Any, Any)
        return {_to_key(keys, k): to_type(items, v) for k, v in _expect(value, dict).items()}
    if _is_fixed_tuple(origin, arguments):
        return _to_tuple(arguments, value, len(arguments))
    kind = origin if origin in (tuple, frozenset) else set if origin in _SETS else list
    _expect(value, list)
    return kind(to_type(arguments[0], item) for item in value) if arguments else kind(value)


def _to_named_tuple(kind: Any, value: Any) -> Any:
    hints = hints_of(kind)
    fields = [hints.get(name, Any) for name in kind._fields]
    return kind(*_to_tuple(fields, value, len(fields) - len(kind._field_defaults)))


def _to_record(record: Any, value: Any) -> Any:
    hints, required = _fields_of(record)
    for name in required - _expect(value, dict).keys():
        raise ValueError(f"{name} is missing")
    return record(**{name: to_type(hints.get(name, Any), item) for name, item in value.items()})


def _to_model(model: Any, value: Any) -> Any:
    """Only by the names in its schema: an alias would override the value that the gate saw."""
    if _validates_by_name(model):
        return model.model_validate(value, by_name=True, by_alias=False)
    return model.model_validate(value)


def to_type(hint: Any, value: Any) -> Any:
    """Turn plain data into what the hint names. Raises if it does not fit."""
    origin, arguments = _take_apart(hint)
    if isinstance(origin, type) and origin in _SCALARS:
        return _SCALARS[origin][1](value)
    if origin in _UNIONS:
        return _to_member(arguments, value)
    if origin is typing.Literal:
        return _to_choice(arguments, value)
    if origin in _LISTS or origin in _MAPS:
        return _to_collection(origin, arguments, value)
    if _is_enum(origin):
        return origin(value)
    if _is_array(origin):
        return sys.modules["numpy"].array(_expect(value, list))
    if _is_named_tuple(origin):
        return _to_named_tuple(origin, value)
    if _is_model(origin):
        return _to_model(origin, value)
    return _to_record(origin, value) if _is_record(origin) else value
