"""Helpers that inspect type hints, including dataclasses, TypedDicts and Pydantic's types."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any, NamedTuple

from ._resolve import ForwardName, Unresolved, hints_of, namespace_of, resolve

UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
SETS = (set, abc.Set, abc.MutableSet)
LISTS = (
    list,
    tuple,
    frozenset,
    *SETS,
    abc.Sequence,
    abc.MutableSequence,
    abc.Collection,
    abc.Iterable,
)
MAPS = (dict, abc.Mapping, abc.MutableMapping)
PLAIN = (type(None), bool, int, float, str)
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")


class ParsedHint(NamedTuple):
    """A hint's class or form, its arguments, its Annotated metadata, and the hint without that."""

    origin: Any
    arguments: tuple[Any, ...]
    metadata: tuple[Any, ...]
    bare: Any


@dataclasses.dataclass(frozen=True)
class Field:
    """A parameter of a function, or a member of a record."""

    hint: Any
    required: bool = True
    #: Gives the default that a pydantic.Field declares, from the values that come before it.
    make_default: Callable[[dict[str, Any]], Any] | None = None
    settable: bool = True
    stored: bool = True


def is_instance(value: Any, module: str, *names: str) -> bool:
    """isinstance by name. It need not import, since the class of any value is already loaded."""
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in names)


def is_field_info(value: Any) -> bool:
    return any(is_instance(value, f"pydantic{v}.fields", "FieldInfo") for v in ("", ".v1"))


def _form_name(origin: Any) -> Any:
    return None if isinstance(origin, type) else getattr(origin, "_name", None)


def _substitute(hint: Any, given: dict[Any, Any]) -> Any:
    if isinstance(hint, typing.TypeVar):
        return given.get(hint, hint)
    variables = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    if not given or not variables:
        return hint
    return hint[tuple(given.get(each, each) for each in variables)]


@functools.lru_cache(maxsize=256)
def _alias_value(alias: Any) -> Any:
    try:
        value = alias.__value__
    except NameError as error:
        return Unresolved(f"{alias.__name__} ({error})", (), {})
    return resolve(value, namespace_of(alias), {alias.__name__: alias})


def _unalias(hint: Any) -> Any:
    """Return what a NewType, an alias or the like stands for, or else the hint itself."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is None:
        return type(None)
    if isinstance(hint, typing.TypeVar):
        choices = hint.__constraints__ or (hint.__bound__ or Any,)
        return resolve(typing.Union[choices], namespace_of(hint), {})
    if isinstance(hint, ForwardName):
        return hint.evaluate()
    if isinstance(hint, dataclasses.InitVar):
        return hint.type
    if type(origin).__name__ == "TypeAliasType":
        return _substitute(_alias_value(origin), dict(zip(origin.__type_params__, arguments)))
    if arguments and _form_name(origin) in _QUALIFIERS:
        return arguments[0]
    return getattr(hint, "__supertype__", hint)


def parse_hint(hint: Any) -> ParsedHint:
    if typing.get_origin(hint) is typing.Annotated:
        inner = parse_hint(hint.__origin__)
        return inner._replace(metadata=(*inner.metadata, *hint.__metadata__))
    named = _unalias(hint)
    if named is not hint:
        return parse_hint(named)
    return ParsedHint(typing.get_origin(hint) or hint, typing.get_args(hint), (), hint)


def annotated(hint: Any, *metadata: Any) -> Any:
    form: Any = typing.Annotated
    return form[(hint, *metadata)] if metadata else hint


def is_array(origin: Any) -> bool:
    return origin is getattr(sys.modules.get("numpy"), "ndarray", object())


def is_named_tuple(origin: Any) -> bool:
    return isinstance(origin, type) and issubclass(origin, tuple) and hasattr(origin, "_fields")


def is_typed_dict(origin: Any) -> bool:
    return isinstance(origin, type) and hasattr(origin, "__required_keys__")


def is_model(origin: Any) -> bool:
    """A Pydantic model, or a Pydantic dataclass."""
    if not isinstance(origin, type):
        return False
    return hasattr(origin, "model_validate") or "__pydantic_validator__" in vars(origin)


def is_pydantic_type(origin: Any) -> bool:
    """A class that tells Pydantic how to check it, such as a model, HttpUrl or EmailStr."""
    own = isinstance(origin, type) and hasattr(origin, "__get_pydantic_core_schema__")
    return own or is_model(origin)


def is_enum(origin: Any) -> bool:
    return isinstance(origin, enum.EnumMeta)


def is_record(origin: Any) -> bool:
    return is_typed_dict(origin) or (isinstance(origin, type) and dataclasses.is_dataclass(origin))


def is_fixed_tuple(parts: ParsedHint) -> bool:
    return parts.origin is tuple and bool(parts.arguments) and parts.arguments[-1] is not ...


def _declared_default(info: Any, earlier: dict[str, Any]) -> Any:
    if getattr(info, "default_factory_takes_validated_data", False):
        return info.default_factory(earlier)
    return info.get_default(call_default_factory=True)


def make_field(hint: Any, default: Any) -> Field:
    """A pydantic.Field may be given in the hint, or as the default."""
    if is_field_info(default):
        hint, default = annotated(hint, default), Parameter.empty
    if default is not Parameter.empty:
        return Field(hint, required=False)
    for info in filter(is_field_info, reversed(parse_hint(hint).metadata)):
        if hasattr(info, "is_required") and not info.is_required():
            return Field(hint, False, functools.partial(_declared_default, info))
    return Field(hint)


def _dataclass_fields(record: Any, hints: dict[str, Any]) -> dict[str, Field]:
    stored = {each.name for each in dataclasses.fields(record)}
    fields = {}
    for name, each in record.__dataclass_fields__.items():
        hint = hints.get(name, Any)
        if (typing.get_origin(hint) or hint) is not typing.ClassVar:
            optional = each.default_factory is not dataclasses.MISSING or not each.init
            absent = None if optional else Parameter.empty
            field = make_field(
                hint, absent if each.default is dataclasses.MISSING else each.default
            )
            fields[name] = dataclasses.replace(field, settable=each.init, stored=name in stored)
    return fields


def _typed_dict_field(hint: Any, listed: bool) -> Field:
    """Python's own list of required keys is wrong when annotations are postponed."""
    inner = hint
    while typing.get_origin(inner) is typing.Annotated:
        inner = inner.__origin__
    form = _form_name(typing.get_origin(inner))
    return Field(hint, {"Required": True, "NotRequired": False}.get(form, listed))


def _type_arguments(record: Any, arguments: tuple[Any, ...]) -> dict[Any, Any]:
    given = dict(zip(getattr(record, "__parameters__", ()), arguments))
    for base in getattr(record, "__orig_bases__", ()):
        inner = tuple(_substitute(each, given) for each in typing.get_args(base))
        given = {**_type_arguments(typing.get_origin(base) or base, inner), **given}
    return given


def fields_of(parts: ParsedHint) -> dict[str, Field]:
    """Return the members of a dataclass, a TypedDict or a NamedTuple."""
    record, given = parts.origin, _type_arguments(parts.origin, parts.arguments)
    hints = {name: _substitute(hint, given) for name, hint in hints_of(record).items()}
    if is_typed_dict(record):
        listed = record.__required_keys__
        return {name: _typed_dict_field(hint, name in listed) for name, hint in hints.items()}
    if is_named_tuple(record):
        defaults = {**dict.fromkeys(record._fields, Parameter.empty), **record._field_defaults}
        return {name: make_field(hints.get(name, Any), each) for name, each in defaults.items()}
    return _dataclass_fields(record, hints)


def walk(hint: Any, seen: list[Any] | None = None) -> Iterator[ParsedHint]:
    """Yield a hint and every hint inside it. What is inside a model is left to Pydantic."""
    seen = [] if seen is None else seen
    parts = parse_hint(hint)
    yield parts
    if parts.origin is typing.Literal or parts.bare in seen:
        return
    seen.append(parts.bare)
    inner = list(parts.arguments)
    if (is_record(parts.origin) or is_named_tuple(parts.origin)) and not is_model(parts.origin):
        inner += [field.hint for field in fields_of(parts).values()]
    for each in inner:
        yield from walk(each, seen)


def has_serialiser(parts: ParsedHint) -> bool:
    kinds = ("PlainSerializer", "WrapSerializer")
    return any(
        is_instance(each, "pydantic.functional_serializers", *kinds) for each in parts.metadata
    )


def is_in_result(field: Field) -> bool:
    """Whether a result includes this member of a record."""
    infos = filter(is_field_info, parse_hint(field.hint).metadata)
    return field.stored and not any(each.exclude for each in infos)
