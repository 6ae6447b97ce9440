"""A tool's result, reduced to what its return hint declares.

The tool has run by now, so a result that does not fit is sent as far as that is safe. The message
for one that is not holds nothing of the result.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import typing
from collections import abc
from collections.abc import Callable
from typing import Any

from .. import _values
from . import _constraints, _hints, _pydantic, _pydantic_dump
from ._hints import Field, Parts, take_apart
from ._resolve import Unknown, found
from ._secrets import MASK, is_secret, is_secret_type

Shape = Callable[[Any], Any]

_SCALARS = (*_hints.PLAIN, bytes, bytearray)
_MANY = (abc.Sequence, abc.Set, abc.Iterator)
_ABSENT = object()


class _Misfit(TypeError):
    pass


def _as_it_is(value: Any) -> Any:
    return value


def _derives_from(origin: Any, *bases: type) -> bool:
    return isinstance(origin, type) and issubclass(origin, bases)


def _is_map(value: Any) -> bool:
    """A database's row may have keys without being a Mapping."""
    return hasattr(type(value), "keys") and hasattr(type(value), "__getitem__")


def _is_sequence(value: Any) -> bool:
    has_names = _is_map(value) or hasattr(value, "_fields") or _has_fields(type(value))
    return isinstance(value, abc.Iterable) and not isinstance(value, _SCALARS) and not has_names


def _is_old_model(origin: Any) -> bool:
    return (
        isinstance(origin, type)
        and hasattr(origin, "__fields_set__")
        and not _hints.is_model(origin)
    )


def _has_fields(origin: Any) -> bool:
    return _hints.is_model(origin) or _hints.is_record(origin) or _is_old_model(origin)


def _fields_of(parts: Parts) -> dict[str, Field]:
    if _is_old_model(parts.origin):
        return {
            name: Field(each.outer_type_, each.required, stored=not each.field_info.exclude)
            for name, each in parts.origin.__fields__.items()
        }
    if not hasattr(parts.origin, "model_fields"):
        return _hints.fields_of(parts)
    declared = parts.origin.model_fields.items()
    return {name: Field(each.annotation, each.is_required()) for name, each in declared}


def _members(value: Any, names: abc.Iterable[str]) -> dict[str, Any]:
    if _is_map(value):
        wanted = set(names)
        return {name: value[name] for name in value.keys() if name in wanted}  # noqa: SIM118
    present = {name: getattr(value, name, _ABSENT) for name in names}
    return {name: item for name, item in present.items() if item is not _ABSENT}


def _misfit(value: Any, origin: Any) -> _Misfit:
    return _Misfit(f"a {type(value).__name__} does not fit the return hint's {origin.__name__}")


def _for_records(origin: Any, shape: Shape) -> Shape:
    """A bare value, such as None or a message, has no fields to leak. A row without names may."""
    is_root = getattr(origin, "__pydantic_root_model__", False)

    def shaped(value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return value
        if type(value) is dict or is_root or not (isinstance(value, _MANY) and _is_sequence(value)):
            return shape(value)
        items = list(value)
        if any(isinstance(item, _SCALARS) for item in items):
            raise _misfit(value, origin)
        return list(map(shaped, items))

    return shaped


class _Record:
    """A dataclass or a TypedDict: its declared members, from an instance, a map or any object."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    @functools.cached_property
    def _fields(self) -> dict[str, Field]:
        fields = _fields_of(self._parts)
        return {name: field for name, field in fields.items() if _hints.is_sent(field)}

    @functools.cached_property
    def _shapes(self) -> dict[str, Shape]:
        """Made on first use, since a record may contain itself."""
        shapes = {name: _shape_for(field.hint) for name, field in self._fields.items()}
        return {name: shape for name, shape in shapes.items() if shape is not _as_it_is}

    def __call__(self, value: Any) -> dict[str, Any]:
        if type(value) is dict and not self._shapes and value.keys() <= self._fields.keys():
            return value
        members = _members(value, self._fields)
        if not members and value != {} and any(field.required for field in self._fields.values()):
            raise _misfit(value, self._parts.origin)
        for name in members.keys() & self._shapes.keys():
            members[name] = self._shapes[name](members[name])
        return members


@functools.lru_cache(maxsize=256)
def _hiding_by(kind: Any) -> tuple[set[str] | None, bool]:
    """Return the fields that a value's own class excludes, and whether it overrides model_dump."""
    if not hasattr(kind, "model_fields"):
        return None, False
    excluded = {name for name, each in kind.model_fields.items() if each.exclude}
    return excluded or None, not kind.model_dump.__module__.startswith("pydantic.")


class _Model:
    """A Pydantic model or dataclass, serialised as the hinted class and not as the value's."""

    def __init__(self, parts: Parts) -> None:
        self._model, self._adapter = parts.origin, _pydantic.adapter(parts.bare)
        self._parts, self._declared = parts, _Record(parts)
        config = getattr(self._model, "model_config", {})
        self._bytes_mode = config.get("ser_json_bytes", "utf8")

    def __call__(self, value: Any) -> Any:
        instance = value if isinstance(value, self._model) else self._validated(value)
        try:
            with contextlib.suppress(ValueError):
                return self._dump(instance, _pydantic.warnings_as_errors())
            # Pydantic would write the whole of a member that is not of its declared type.
            return self._dump(self._unvalidated(instance), False)
        except ValueError:
            raise _Misfit(f"Pydantic cannot serialise it as {self._model.__name__}") from None

    def _dump(self, instance: Any, warnings: Any) -> Any:
        kind: Any = type(instance)
        hidden, has_own_dump = _hiding_by(kind)
        serializer, mode = self._adapter.serializer, self._bytes_mode
        data = _pydantic_dump.dump(serializer, instance, mode, warnings=warnings, exclude=hidden)
        if has_own_dump and isinstance(data, dict):
            return _members(
                data, data.keys() - (kind.model_fields.keys() - instance.model_dump().keys())
            )
        return data

    def _validated(self, value: Any) -> Any:
        by_name = {"by_name": True} if _pydantic.validates_by_name() else {}
        source = dict(value) if _is_map(value) else value
        if dataclasses.is_dataclass(self._model) and not _is_map(value):
            source = _members(value, self._model.__dataclass_fields__)
        with contextlib.suppress(Exception):
            return self._adapter.validate_python(source, from_attributes=True, **by_name)
        if self._has_validators():  # one of them may be what hides a value
            raise _misfit(value, self._model)
        return self._unvalidated(value)

    def _has_validators(self) -> bool:
        decorators = self._model.__pydantic_decorators__
        kinds = ("validators", "field_validators", "root_validators", "model_validators")
        fields = getattr(self._model, "model_fields", None) or self._model.__pydantic_fields__
        hints = [each.rebuild_annotation() for each in fields.values()]
        annotated = (_constraints.has_validator(p) for hint in hints for p in _hints.walk(hint))
        return any(getattr(decorators, kind) for kind in kinds) or any(annotated)

    def _unvalidated(self, value: Any) -> Any:
        members = self._declared(value)
        if hasattr(self._model, "model_construct"):
            extra = value.model_extra if isinstance(value, self._model) else None
            return self._model.model_construct(**{**(extra or {}), **members})
        instance = object.__new__(self._model)
        for name in self._model.__dataclass_fields__:
            object.__setattr__(instance, name, members.get(name))
        return instance


def _fit(fields: dict[str, Field], value: Any) -> tuple[bool, bool, int, int]:
    """How well a map or an object fits a record: by tags, required members, then their number."""
    members = _members(value, fields)
    hints = {name: take_apart(fields[name].hint) for name in members}
    tags = [(members[n], p.arguments) for n, p in hints.items() if p.origin is typing.Literal]
    is_tagged_so = all(tag in choices for tag, choices in tags)
    is_complete = all(name in members for name, field in fields.items() if field.required)
    return is_tagged_so, is_complete, len(members), -len(fields)


class _Union:
    def __init__(self, members: tuple[Any, ...]) -> None:
        self._members = [(take_apart(member), _shape_for(member)) for member in members]
        self._records = [each for each in self._members if _has_fields(each[0].origin)]
        apart = [parts for parts, _ in self._members]
        self._maps = _merged([each for each in apart if _map_value(each) is not _ABSENT], dict)
        self._lists = _merged([each for each in apart if _item(each) is not _ABSENT], list)
        self._is_open = any(each.origin in (Any, object) for each in apart)

    @functools.cached_property
    def _fields(self) -> list[dict[str, Field]]:
        return [_fields_of(parts) for parts, _ in self._records]

    def _by_class(self, value: Any) -> Shape | None:
        for kind in type(value).__mro__[:-1]:
            for parts, shape in self._members:
                named = isinstance(parts.origin, Unknown) and parts.origin.__name__ == kind.__name__
                if named or (parts.origin is kind and kind not in (dict, list, tuple, set)):
                    return shape
        return None

    def _by_form(self, value: Any) -> Shape:
        if isinstance(value, _SCALARS):  # which the hint may want masked
            secrets = [shape for parts, shape in self._members if is_secret_type(parts.origin)]
            return secrets[0] if secrets else _as_it_is
        if self._lists and _is_sequence(value):
            return self._lists
        fits = [_fit(fields, value) for fields in self._fields]
        best = max(range(len(fits)), key=fits.__getitem__, default=None)
        is_exact = (
            best is not None
            and all(fits[best][:2])
            and _is_map(value)
            and fits[best][2] == len(value)
        )
        if self._maps and _is_map(value) and not is_exact:
            return self._maps
        if best is None or (self._is_open and not is_exact):
            return _as_it_is if self._is_open else self._lists or self._maps or _as_it_is
        return self._records[best][1]

    def __call__(self, value: Any) -> Any:
        return (self._by_class(value) or self._by_form(value))(value)


def _map_value(parts: Parts) -> Any:
    if not _derives_from(parts.origin, abc.Mapping) or _has_fields(parts.origin):
        return _ABSENT
    return parts.arguments[1] if len(parts.arguments) == 2 else Any


def _item(parts: Parts) -> Any:
    """Return the hint for each item of a collection or a generator."""
    origin = parts.origin
    if not _derives_from(origin, abc.Iterable, abc.AsyncIterable) or _has_fields(origin):
        return _ABSENT
    if _derives_from(origin, abc.Mapping, *_SCALARS) or _hints.is_enum(origin):
        return _ABSENT
    if _hints.is_fixed_tuple(parts):
        return typing.Union[parts.arguments]
    return parts.arguments[0] if parts.arguments else Any


def _merged(alike: list[Parts], kind: type) -> Shape | None:
    """One shape for a union's lists, or for its maps: `list[A] | list[B]` is `list[A | B]`."""
    if len(alike) < 2:
        return _shape_for(_hints.annotated(alike[0].bare, *alike[0].metadata)) if alike else None
    inner = _union(tuple(map(_map_value if kind is dict else _item, alike)))
    return _each_value(inner) if kind is dict else _each_item(inner)


def _union(members: tuple[Any, ...]) -> Shape:
    shapes = [_shape_for(member) for member in members if member is not type(None)]
    if all(shape is _as_it_is for shape in shapes):
        return _as_it_is
    if len(shapes) == 1:
        return lambda value: None if value is None else shapes[0](value)
    return _Union(tuple(map(found, members)))


def _each_item(shape: Shape) -> Shape:
    def shaped(value: Any) -> Any:
        is_many = isinstance(value, (list, tuple)) or _is_sequence(value)
        return list(map(shape, _values.in_order(value))) if is_many else shape(value)

    return shape if shape is _as_it_is else shaped


def _each_value(shape: Shape) -> Shape:
    def shaped(value: Any) -> Any:
        if not _is_map(value):
            return shape(value)
        return {key: shape(item) for key, item in dict(value).items()}

    return shape if shape is _as_it_is else shaped


def _by_position(hints: tuple[Any, ...]) -> Shape:
    shapes, otherwise = list(map(_shape_for, hints)), _each_item(_union(hints))

    def shaped(value: Any) -> Any:
        if isinstance(value, (list, tuple)) and len(value) == len(shapes):
            return [shape(item) for shape, item in zip(shapes, value)]
        return otherwise(value)

    return otherwise if otherwise is _as_it_is else shaped


def _by_name(name: str) -> Shape:
    """A class that cannot be looked up may be among the bases of the value's own."""

    def shaped(value: Any) -> Any:
        kind = next((each for each in type(value).__mro__ if each.__name__ == name), None)
        if kind:
            return _shape_for_class(kind)(value)
        if isinstance(value, (list, tuple)):
            return list(map(shaped, value))
        if _is_map(value) or _has_fields(type(value)):  # which of its fields may be sent?
            raise _Misfit(f"the return hint's {name} cannot be found; define it at module level")
        return value

    return shaped


def _with_serialiser(parts: Parts) -> Shape:
    hint = _hints.annotated(parts.bare, *parts.metadata)
    serializer = _pydantic.adapter(hint, {"arbitrary_types_allowed": True}).serializer

    def shaped(value: Any) -> Any:
        try:
            return _pydantic_dump.dump(serializer, value, warnings=_pydantic.warnings_as_errors())
        except ValueError:
            raise _Misfit("the serialiser in the return hint failed") from None

    return shaped


def _needs_shaping(parts: Parts) -> bool:
    origin = parts.origin
    special = isinstance(origin, Unknown) or is_secret_type(origin) or _hints.has_serialiser(parts)
    return special or _has_fields(origin)


def _for_class(parts: Parts) -> Shape:
    origin = parts.origin
    if isinstance(origin, Unknown):
        real = found(parts.bare)
        return _by_name(origin.__name__) if real is parts.bare else _shape_for(real)
    if is_secret_type(origin):
        return lambda value: None if value is None else MASK
    if origin.__name__ == "BaseModel" and origin.__module__.startswith("pydantic."):
        return _as_it_is
    return _for_records(origin, _Model(parts) if _hints.is_model(origin) else _Record(parts))


def _for_container(parts: Parts) -> Shape:
    origin, arguments = parts.origin, parts.arguments
    if origin in _hints.UNIONS:
        return _union(arguments)
    if _hints.is_named_tuple(origin):
        return _by_position(tuple(field.hint for field in _hints.fields_of(parts).values()))
    if _hints.is_fixed_tuple(parts):
        return _by_position(arguments)
    if _derives_from(origin, abc.Awaitable) or getattr(origin, "__name__", "") == "Future":
        return _shape_for(arguments[-1])
    if (value := _map_value(parts)) is not _ABSENT:
        return _each_value(_shape_for(value))
    return _as_it_is if (item := _item(parts)) is _ABSENT else _each_item(_shape_for(item))


def _shape_for(hint: Any) -> Shape:
    """Return `_as_it_is` itself if there is nothing to do, so that plain data is never walked."""
    parts = take_apart(hint)
    if any(type(each).__name__ == "SerializeAsAny" for each in parts.metadata):
        return _as_it_is
    if not any(map(_needs_shaping, _hints.walk(hint))):
        return _as_it_is
    if _hints.has_serialiser(parts):
        build = _with_serialiser
    else:
        build = _for_class if _needs_shaping(parts) else _for_container
    built = functools.cache(lambda: build(parts))  # on first use, as a hint may contain itself
    return lambda value: built()(value)  # noqa: PLW0108


@functools.lru_cache(maxsize=256)  # a result may hold a great many of one class
def _shape_for_class(kind: Any) -> Shape:
    return _shape_for(kind)


def _from_other_type(value: Any) -> Any:
    """What else Pydantic can write, such as a pattern, a fraction or a type with its own schema."""
    if "pydantic" in sys.modules and not isinstance(value, abc.Iterator):
        with contextlib.suppress(Exception):
            return _pydantic.adapter(type(value)).dump_python(value, mode="json")
    return _values.convert(value)


def _convert(value: Any) -> Any:
    """Take one step towards plain data, for a value that no hint describes."""
    if is_secret(value):
        return MASK
    kind: Any = type(value)
    if _has_fields(kind):
        return _shape_for_class(kind)(value)
    return _values.convert(value, _from_other_type)


def encoder(hint: Any) -> Callable[[Any], bytes]:
    """Return the function that encodes the results of a tool with this return hint."""
    shape = _shape_for(hint)

    def encode(result: Any) -> bytes:
        try:
            return _values.encode_with(shape(result), _convert)
        except RecursionError:
            raise TypeError("the value contains itself, or is nested too deeply") from None

    return encode
