"""Renders bound arguments as the JSON that rules, reviewers, the audit log and replay see.

Each converted value is walked together with the data that the program sent for it. That shows
whether the value is a default or an argument. If the value has no JSON form, the program's data is
shown in its place.
"""

from __future__ import annotations

import dataclasses
import decimal
import functools
import json
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from .. import _values
from . import _hints
from ._secrets import MASK, is_secret

# Markers for `given`: the program sent nothing, or it is not known which part of its data matches.
_NOT_GIVEN = object()
_UNMATCHED = object()


class _NoJsonForm(Exception):
    pass


def _strings_in(data: Any) -> Iterator[str | bytes]:
    if isinstance(data, (str, bytes)):
        yield data
    elif isinstance(data, (list, dict)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _strings_in(item)


def _as_given(given: Any) -> Any:
    if given is _NOT_GIVEN or given is _UNMATCHED:
        raise _NoJsonForm
    return _values.to_plain(given)


def _decimal(value: decimal.Decimal, given: Any) -> Any:
    if value.is_finite():
        return {_values.TAG: "decimal", "data": str(value)}
    if given is not _NOT_GIVEN:
        raise ValueError(f"{value} is not a finite decimal number")
    return _values.to_plain(float("nan" if value.is_nan() else value))


def _attributes(value: Any, given: Any) -> dict[str, Any] | None:
    """Read a record's fields directly, as the tool will, so that no serialiser can hide one."""
    if _hints.is_instance(value, "pydantic.main", "BaseModel") and hasattr(value, "model_extra"):
        names, extra = list(type(value).model_fields), value.model_extra or {}
    elif hasattr(type(value), "__fields_set__"):  # of Pydantic 1, which LangChain still takes
        names, extra = list(vars(value)), {}
    elif dataclasses.is_dataclass(type(value)):
        names = [each.name for each in dataclasses.fields(value)]
        own = getattr(value, "__dict__", {})
        passed = given if isinstance(given, dict) else {}
        # An InitVar is declared and not kept. An extra is kept and not declared.
        extra = {name: item for name, item in passed.items() if name in value.__dataclass_fields__}
        extra.update({name: own[name] for name in passed if name in own})
    else:
        return None
    fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
    return {**fields, **{name: item for name, item in extra.items() if name not in fields}}


class _Renderer:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given

    @functools.cached_property
    def _given_strings(self) -> set[str | bytes]:
        return set(_strings_in(self._given))

    def render(self, value: Any, given: Any) -> Any:
        if value is None or isinstance(value, (str, int, float, bytes, bytearray)):
            return _values.to_plain(value)
        if isinstance(value, decimal.Decimal):
            return _decimal(value, given)
        if is_secret(value):
            return self._secret(value.get_secret_value(), given)
        try:
            return self._compound(value, given)
        except (_NoJsonForm, TypeError):
            return _as_given(given)

    def _secret(self, content: Any, given: Any) -> Any:
        """Mask a secret default. Show one that the program sent, so that two calls differ."""
        if given == MASK:
            raise ValueError("this is the mask of a secret, not its value")
        if isinstance(content, (str, bytes)) and content in self._given_strings:
            return _values.to_plain(content)
        return MASK if given is _NOT_GIVEN else _as_given(given)

    def _compound(self, value: Any, given: Any) -> Any:
        if isinstance(value, dict):
            return self.members(value, given)
        if isinstance(value, (list, tuple)):
            return self._items(value, given)
        if isinstance(value, (set, frozenset)):
            unordered = given if given is _NOT_GIVEN else _UNMATCHED
            return self._items(_values.convert(value), unordered)
        if isinstance(value, MutableMapping) and given is _NOT_GIVEN:
            raise _NoJsonForm  # a default such as os.environ, or a store that is open
        if getattr(value, "__pydantic_root_model__", False):
            return self.render(value.root, given)
        members = _attributes(value, given)
        if members is None:
            return self.render(_values.convert(value), given)
        return self.members(members, given)

    def _items(self, items: Any, given: Any) -> list[Any]:
        matched = list(given) if isinstance(given, list) else []
        if matched and hasattr(items, "_fields"):
            matched += [_NOT_GIVEN] * (len(items) - len(matched))
        if len(matched) != len(items):
            matched = [given if given is _NOT_GIVEN else _UNMATCHED] * len(items)
        return [self.render(item, source) for item, source in zip(items, matched)]

    def members(self, members: Mapping[Any, Any], given: Any) -> dict[str, Any]:
        is_map = isinstance(given, dict)
        sources = {_values.plain_key(key): item for key, item in given.items()} if is_map else {}
        absent = _NOT_GIVEN if is_map or given is _NOT_GIVEN else _UNMATCHED
        rendered = {}
        for key, item in members.items():
            name = _values.plain_key(key)
            source = sources.pop(name, absent)
            try:
                rendered[name] = self.render(item, source)
            except (_NoJsonForm, RecursionError):
                if source is not _NOT_GIVEN:
                    raise
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        if len(rendered) < len(members):  # what was left out may have come under another name
            rendered.update({name: _as_given(item) for name, item in sources.items()})
        return rendered


def encode(values: Mapping[str, Any], given: Mapping[str, Any]) -> bytes:
    """Return the bound `values` as JSON. Raise ValueError for one that the gate cannot check."""
    return json.dumps(_Renderer(given).members(values, given), separators=(",", ":")).encode()


def is_data(default: Any) -> bool:
    return bool(_Renderer({}).members({"default": default}, {}))
