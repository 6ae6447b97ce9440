"""Bound arguments as the rules, the reviewer, the log and replay see them.

Each value is walked beside what the program gave for it. That tells a default from an argument,
and is what is shown for an argument that became something with no data form.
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

# In the place of what the program gave: nothing, or some part that cannot be told from the rest.
_NOT_GIVEN = object()
_UNPAIRED = object()


class _NotData(Exception):
    pass


def _texts_in(data: Any) -> Iterator[str | bytes]:
    if isinstance(data, (str, bytes)):
        yield data
    elif isinstance(data, (list, dict)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts_in(item)


def _as_given(given: Any) -> Any:
    if given is _NOT_GIVEN or given is _UNPAIRED:
        raise _NotData
    return _values.to_plain(given)


def _decimal(value: decimal.Decimal, given: Any) -> Any:
    if value.is_finite():
        return {_values.TAG: "decimal", "data": str(value)}
    if given is not _NOT_GIVEN:
        raise ValueError(f"{value} is not a finite decimal number")
    return _values.to_plain(float("nan" if value.is_nan() else value))


def _attributes(value: Any, given: Any) -> dict[str, Any] | None:
    """Read as the tool would read them, so that no serialiser or `exclude` comes between."""
    if _hints.is_instance(value, "pydantic.main", "BaseModel") and hasattr(value, "model_extra"):
        names, extra = list(type(value).model_fields), value.model_extra or {}
    elif hasattr(type(value), "__fields_set__"):  # of Pydantic 1, which LangChain still takes
        names, extra = list(vars(value)), {}
    elif dataclasses.is_dataclass(type(value)):
        names, own = (
            [each.name for each in dataclasses.fields(value)],
            getattr(value, "__dict__", {}),
        )
        passed = given if isinstance(given, dict) else {}
        # An InitVar is declared and not kept. An extra is kept and not declared.
        extra = {name: item for name, item in passed.items() if name in value.__dataclass_fields__}
        extra.update({name: own[name] for name in passed if name in own})
    else:
        return None
    fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
    return {**fields, **{name: item for name, item in extra.items() if name not in fields}}


class _View:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given

    @functools.cached_property
    def _texts(self) -> set[str | bytes]:
        return set(_texts_in(self._given))

    def show(self, value: Any, given: Any) -> Any:
        if value is None or isinstance(value, (str, int, float, bytes, bytearray)):
            return _values.to_plain(value)
        if isinstance(value, decimal.Decimal):
            return _decimal(value, given)
        if is_secret(value):
            return self._secret(value.get_secret_value(), given)
        try:
            return self._compound(value, given)
        except (_NotData, TypeError):
            return _as_given(given)

    def _secret(self, content: Any, given: Any) -> Any:
        """What the program passed is no secret from it, and must differ from another secret."""
        if given == MASK:
            raise ValueError("this is the mask of a secret, not its value")
        if isinstance(content, (str, bytes)) and content in self._texts:
            return _values.to_plain(content)
        return MASK if given is _NOT_GIVEN else _as_given(given)

    def _compound(self, value: Any, given: Any) -> Any:
        if isinstance(value, dict):
            return self.members(value, given)
        if isinstance(value, (list, tuple)):
            return self._items(value, given)
        if isinstance(value, (set, frozenset)):
            unordered = given if given is _NOT_GIVEN else _UNPAIRED
            return self._items(_values.convert(value), unordered)
        if isinstance(value, MutableMapping) and given is _NOT_GIVEN:
            raise _NotData  # a default such as os.environ, or a store that is open
        if getattr(value, "__pydantic_root_model__", False):
            return self.show(value.root, given)
        members = _attributes(value, given)
        if members is None:
            return self.show(_values.convert(value), given)
        return self.members(members, given)

    def _items(self, items: Any, given: Any) -> list[Any]:
        paired = list(given) if isinstance(given, list) else []
        if paired and hasattr(items, "_fields"):
            paired += [_NOT_GIVEN] * (len(items) - len(paired))
        if len(paired) != len(items):
            paired = [given if given is _NOT_GIVEN else _UNPAIRED] * len(items)
        return [self.show(item, source) for item, source in zip(items, paired)]

    def members(self, members: Mapping[Any, Any], given: Any) -> dict[str, Any]:
        is_paired = isinstance(given, dict)
        sources = {_values.plain_key(key): item for key, item in given.items()} if is_paired else {}
        absent = _NOT_GIVEN if is_paired or given is _NOT_GIVEN else _UNPAIRED
        shown = {}
        for key, item in members.items():
            name = _values.plain_key(key)
            source = sources.pop(name, absent)
            try:
                shown[name] = self.show(item, source)
            except (_NotData, RecursionError):
                if source is not _NOT_GIVEN:
                    raise
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        if len(shown) < len(members):  # what was left out may have come under another name
            shown.update({name: _as_given(item) for name, item in sources.items()})
        return shown


def encode(values: Mapping[str, Any], given: Mapping[str, Any]) -> bytes:
    """Return the JSON of the bound `values`. Raises ValueError for one that cannot be judged."""
    return json.dumps(_View(given).members(values, given), separators=(",", ":")).encode()


def is_data(default: Any) -> bool:
    return bool(_View({}).members({"default": default}, {}))
