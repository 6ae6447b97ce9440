"""The constraints and validators that Annotated adds to a hint."""

from __future__ import annotations

import decimal
import functools
import math
import numbers
import operator
import re
import sys
import typing
from collections.abc import Callable, Iterator, Sized
from typing import Any

from .._errors import ConfigError
from . import _hints, _pydantic
from ._hints import ParsedHint, is_instance, parse_hint
from ._resolve import Unresolved

Convert = Callable[[Any], Any]

# By the class of annotated-types: its attribute, the test, and what a value that fails must be.
_BOUNDS: dict[str, tuple[str, Callable[[Any, Any], Any], str]] = {
    "Gt": ("gt", operator.gt, "greater than"),
    "Ge": ("ge", operator.ge, "at least"),
    "Lt": ("lt", operator.lt, "less than"),
    "Le": ("le", operator.le, "at most"),
    "MultipleOf": ("multiple_of", lambda value, step: value % step == 0, "a multiple of"),
    "MinLen": ("min_length", lambda value, size: len(value) >= size, "of a length of at least"),
    "MaxLen": ("max_length", lambda value, size: len(value) <= size, "of a length of at most"),
}
_NUMBER_KEYWORDS = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
}
_SIZE_KEYWORDS = {"string": "Length", "array": "Items", "object": "Properties"}
_TAKES_RAW_INPUT = ("BeforeValidator", "WrapValidator", "PlainValidator", "Json")
_SERIALISERS = ("PlainSerializer", "WrapSerializer", "SerializeAsAny")
# The text of a hint that could not be resolved, if it is a call or one of Pydantic's names.
_LOOKS_CONSTRAINED = re.compile(
    r"Annotated\[|\(|\b((Non)?(Positive|Negative)|Strict|Finite)(Int|Float|Str|Bool|Bytes)\b"
    r"|\b(EmailStr|NameEmail|(Any\w*|Http|File|Ftp|Websocket)Url|\w+Dsn|UUID\d|IPvAny\w+"
    r"|(File|Directory|New)Path|(Past|Future|Aware|Naive)Date(time)?|PaymentCardNumber)\b"
)


def _is_marker(item: Any, *names: str) -> bool:
    """Whether the metadata is one of these classes of the annotated-types package."""
    return is_instance(item, "annotated_types", *names)


def _from_pydantic(item: Any) -> bool:
    marked = is_instance(item, "pydantic._internal._fields", "PydanticMetadata")
    return marked or hasattr(item, "__get_pydantic_core_schema__") or _hints.is_field_info(item)


def _flatten(metadata: Any) -> Iterator[Any]:
    for item in metadata:
        if _hints.is_field_info(item) and hasattr(item, "metadata"):
            yield from _flatten(item.metadata)
            if item.discriminator:
                yield sys.modules["pydantic"].Field(discriminator=item.discriminator)
        elif getattr(item, "__is_annotated_types_grouped_metadata__", False):
            yield from _flatten(item)
        else:
            yield item


def _is_constraint(item: Any) -> bool:
    if type(item).__name__ in _SERIALISERS or _is_marker(item, "Unit"):
        return False
    unsupported = isinstance(item, Unresolved) or is_instance(item, "msgspec", "Meta")
    return unsupported or _from_pydantic(item) or _is_marker(item, "BaseMetadata", "Not")


def constraints_of(parts: ParsedHint) -> list[Any]:
    """Return the metadata that checks or changes a value, and not what only describes it."""
    return [item for item in _flatten(parts.metadata) if _is_constraint(item)]


def has_validator(parts: ParsedHint) -> bool:
    """Whether the metadata runs code that may change a value."""
    return any(hasattr(item, "__get_pydantic_core_schema__") for item in constraints_of(parts))


def is_constrained(hint: Any) -> bool:
    return any(
        constraints_of(parts) or _hints.is_pydantic_type(parts.origin) or _has_hidden_checks(parts)
        for parts in _hints.walk(hint)
    )


def _has_hidden_checks(parts: ParsedHint) -> bool:
    if isinstance(parts.origin, Unresolved):
        return bool(_LOOKS_CONSTRAINED.search(parts.origin.__name__))
    return hasattr(parts.origin, "__get_validators__") and not _hints.is_pydantic_type(parts.origin)


def _unresolved(name: str) -> ConfigError:
    return ConfigError(
        f"{name} cannot be resolved, so a constraint cannot be enforced;"
        " import or define it at the top level of the module"
    )


def _check_bound_applies(item: Any, origin: Any) -> None:
    """Refuse a bound that no value of the type could be compared with."""
    if origin not in (*_hints.PLAIN, bytes, decimal.Decimal, list, dict, set, tuple):
        return
    attribute = _BOUNDS[type(item).__name__][0]
    by_size = attribute.endswith("_length")
    by_number = not by_size and isinstance(getattr(item, attribute), numbers.Number)
    if by_number if issubclass(origin, Sized) else by_size:
        raise ConfigError(f"{item!r} cannot be applied to {origin.__name__}")


def _check_item(item: Any, parts: ParsedHint) -> None:
    inner = [getattr(item, each, None) for each in ("func", "pattern", "tz", "max_digits")]
    inner += [getattr(item, attribute, None) for attribute, _, _ in _BOUNDS.values()]
    for each in [item] if isinstance(item, Unresolved) else [parts.origin, *inner]:
        if isinstance(each, Unresolved):
            raise _unresolved(each.__name__)
    is_from_v1 = _hints.is_field_info(item) and not hasattr(item, "metadata")
    known = _from_pydantic(item) or _is_marker(item, *_BOUNDS, "Predicate", "Not", "Timezone")
    if is_from_v1 or not known:
        raise ConfigError(f"the constraint {item!r:.80} cannot be enforced")
    if type(item).__name__ in _BOUNDS and not has_validator(parts):
        _check_bound_applies(item, parts.origin)


def check_enforceable(parts: ParsedHint) -> None:
    """Raise ConfigError for a constraint that would otherwise be skipped."""
    if _has_hidden_checks(parts):
        if isinstance(parts.origin, Unresolved):
            raise _unresolved(parts.origin.__name__)
        raise ConfigError(f"{parts.origin.__name__} is of Pydantic 1, and only 2 is supported")
    for item in constraints_of(parts):
        _check_item(item, parts)


def _in_zone(value: Any, zone: Any) -> bool:
    if zone is None or zone is ...:
        return (value.utcoffset() is None) == (zone is None)
    return bool(value.tzinfo == zone or str(value.tzinfo) == zone)


def _comparable(value: Any, other: Any) -> Any:
    """Compare a float with a Decimal by its printed digits, and not by its binary value."""
    mixed = isinstance(value, float) and isinstance(other, decimal.Decimal)
    return decimal.Decimal(str(value)) if mixed else value


def _check(item: Any, value: Any) -> Any:
    """Apply a constraint of annotated-types."""
    if _is_marker(item, "Timezone"):
        holds, wanted = value is None or _in_zone(value, item.tz), f"as {item!r} says"
    elif _is_marker(item, "Predicate", "Not"):
        holds = bool(item.func(value)) == _is_marker(item, "Predicate")
        wanted = f"as {type(item).__name__}({getattr(item.func, '__name__', '...')}) says"
    else:
        attribute, test, words = next(_BOUNDS[name] for name in _BOUNDS if _is_marker(item, name))
        bound = getattr(item, attribute)
        holds = test(_comparable(value, bound), _comparable(bound, value))
        wanted = f"{words} {bound}"
    if not holds:
        raise ValueError(f"it must be {wanted}")
    return value


def _without_pydantic(constraints: list[Any], convert: Convert) -> Convert:
    def checked(data: Any) -> Any:
        value = convert(data)
        for item in constraints if value is not None else ():
            _check(item, value)
        return value

    return checked


def _outer_type(hint: Any) -> Any:
    """Return the type without its arguments, so that Pydantic checks no item a second time."""
    origin, arguments, _, _ = parse_hint(hint)
    if origin in _hints.UNIONS:
        return typing.Union[tuple(map(_outer_type, arguments))]
    builtin = origin in (*_hints.PLAIN, bytes, list, dict, set, frozenset, tuple)
    modules = ("datetime", "decimal", "pathlib", "uuid", "pydantic_core")
    standard = isinstance(origin, type) and origin.__module__.split(".")[0] in modules
    return origin if builtin or standard else Any


def _has_only_pydantic_types(hint: Any) -> bool:
    origin, arguments, _, _ = parse_hint(hint)
    if origin in _hints.UNIONS:
        return all(each is type(None) or _has_only_pydantic_types(each) for each in arguments)
    return _hints.is_pydantic_type(origin)


def _as_value_errors(convert: Convert) -> Convert:
    def converted(value: Any) -> Any:
        try:
            return convert(value)
        except TypeError as error:
            raise ValueError(str(error)) from None

    return converted


def _with_pydantic(bare: Any, constraints: list[Any], convert: Convert) -> Convert:
    import pydantic

    steps = [  # Pydantic skips a Timezone
        pydantic.AfterValidator(functools.partial(_check, item))
        if _is_marker(item, "Timezone")
        else item
        for item in constraints
    ]
    if not _has_only_pydantic_types(bare):
        # After the validators that want the input as it came, and before the constraints.
        raw = (at for at, item in enumerate(steps) if type(item).__name__ in _TAKES_RAW_INPUT)
        steps.insert(next(raw, len(steps)), pydantic.BeforeValidator(_as_value_errors(convert)))
        bare = _outer_type(bare)
    return _pydantic.validator(_hints.annotated(bare, *steps))


def with_constraints(parts: ParsedHint, convert: Convert) -> Convert:
    """Wrap `convert`, which produces the bare type, so that it checks the hint's constraints."""
    constraints = constraints_of(parts)
    if not constraints:
        return convert
    if "pydantic" in sys.modules or any(map(_from_pydantic, constraints)):
        return _with_pydantic(parts.bare, constraints, convert)
    return _without_pydantic(constraints, convert)


def _json_number(bound: Any) -> int | float | None:
    if type(bound) not in (int, float, decimal.Decimal) or not math.isfinite(bound):
        return None
    return int(bound) if bound == int(bound) else float(bound)


def _keywords(item: Any, schema: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    kind = "number" if schema.get("format") == "decimal" else str(schema.get("type"))
    if kind in ("integer", "number") and schema.get("format") in (None, "decimal"):
        for attribute, keyword in _NUMBER_KEYWORDS.items():
            yield keyword, _json_number(getattr(item, attribute, None))
        step = getattr(item, "multiple_of", None)
        yield "multipleOf", step if type(step) is int and step > 0 else None
    elif kind in _SIZE_KEYWORDS and "format" not in schema:
        for end in ("min", "max"):
            yield end + _SIZE_KEYWORDS[kind], getattr(item, f"{end}_length", None)


def add_to_schema(parts: ParsedHint, schema: dict[str, Any]) -> dict[str, Any]:
    """Add to a schema the bounds that apply to the value as the program sends it."""
    constraints = constraints_of(parts)
    names = [type(item).__name__ for item in constraints]
    if {"PlainValidator", "Json"} & set(names):
        return {}
    if "anyOf" in schema:
        return {**schema, "anyOf": [add_to_schema(parts, member) for member in schema["anyOf"]]}
    for item in () if set(names) & set(_TAKES_RAW_INPUT) else constraints:
        if hasattr(item, "__get_pydantic_core_schema__"):
            break
        schema = {**schema, **{key: at for key, at in _keywords(item, schema) if at is not None}}
    return schema
