"""What Pydantic would write as JSON, except for the values that cross in a form of their own.

Only Pydantic's JSON mode runs every serialiser, but it makes text of bytes and durations. So a
value is dumped in both modes, and the Python form is put back where no serialiser has changed it.
"""

from __future__ import annotations

import datetime
import functools
import math
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from .. import _values
from ._secrets import MASK, is_secret

Dump = Callable[..., Any]

_SEQUENCES = (list, tuple, deque)
_OWN_FORMS = (bytes, bytearray, datetime.timedelta, datetime.datetime, datetime.time)
_NOT_FINITE = (None, "NaN", "Infinity", "-Infinity")
_LEFT_OUT = object()


def _from_unknown(value: Any) -> Any:
    return MASK if is_secret(value) else _values.convert(value)


def _are_equal(rich: Any, plain: Any) -> bool:
    """Most records are the same in both modes, and comparing is far quicker than walking."""
    try:
        return type(rich) is dict and bool(rich == plain)
    except ValueError:  # an array has no one answer
        return False


class _Dumper:
    def __init__(self, dump: Dump, bytes_mode: Any) -> None:
        self._dump, self._bytes_mode = dump, bytes_mode

    def _usual(self, rich: Any) -> Any:
        return sys.modules["pydantic_core"].to_jsonable_python(rich, bytes_mode=self._bytes_mode)

    def _is_unchanged(self, rich: Any, plain: Any) -> bool:
        try:
            if isinstance(rich, (set, frozenset)):
                return sorted(map(repr, self._usual(rich))) == sorted(map(repr, plain))
            return bool(self._usual(rich) == plain)
        except (TypeError, ValueError):
            return False

    def _merge_members(self, rich: dict[Any, Any], plain: dict[str, Any]) -> dict[Any, Any]:
        """A key that is not a string is spelled as it is outside a model."""
        keys = {}
        for key, spelled in zip(rich, plain):
            if not isinstance(key, str) and self._is_unchanged({key: 0}, {spelled: 0}):
                keys[spelled] = key
        found = ((keys.get(key, key), item) for key, item in plain.items())
        return {key: self.merge(rich.get(key), item) for key, item in found}

    def merge(self, rich: Any, plain: Any) -> Any:
        if rich is plain or _are_equal(rich, plain):
            return plain
        if is_secret(rich):
            return MASK
        if type(rich).__module__ == "numpy":
            rich = _values.convert(rich)
        if isinstance(rich, dict) and isinstance(plain, dict):
            return self._merge_members(rich, plain)
        if isinstance(rich, _SEQUENCES) and isinstance(plain, list) and len(rich) == len(plain):
            return list(map(self.merge, rich, plain))
        if isinstance(rich, float) and not math.isfinite(rich) and plain in _NOT_FINITE:
            return rich
        has_own_form = isinstance(rich, (*_OWN_FORMS, set, frozenset))
        return rich if has_own_form and self._is_unchanged(rich, plain) else plain

    def _json_at(self, path: tuple[Any, ...]) -> Any:
        include: Any = True
        for step in reversed(path):
            include = {step: include}
        part = self._dump(mode="json", include=include if path else None, fallback=_from_unknown)
        for step in path:
            if len(part) > 1:  # a serialiser has paid no heed to `include`
                part = part[step]
            elif not part:
                return _LEFT_OUT
            else:
                (part,) = part.values() if isinstance(part, dict) else part
        return part

    def part_at(self, path: tuple[Any, ...], rich: Any) -> Any:
        """JSON mode fails on bytes that are not UTF-8, so the parts around them go one by one."""
        try:
            plain = self._json_at(path)
        except ValueError as error:
            if "utf-8" not in str(error).lower():
                raise
            return self._parts_of(path, rich)
        return plain if plain is _LEFT_OUT else self.merge(rich, plain)

    def _parts_of(self, path: tuple[Any, ...], rich: Any) -> Any:
        if isinstance(rich, (dict, *_SEQUENCES)):
            steps = rich.items() if isinstance(rich, dict) else enumerate(rich)
            parts = {step: self.part_at((*path, step), item) for step, item in steps}
            kept = {step: part for step, part in parts.items() if part is not _LEFT_OUT}
            return kept if isinstance(rich, dict) else list(kept.values())
        items = rich if isinstance(rich, (set, frozenset)) else [rich]
        if all(isinstance(each, (bytes, bytearray, str)) for each in items):
            return rich
        raise ValueError("a serialiser returned bytes that are not UTF-8")


def dump(serializer: Any, value: Any, bytes_mode: str = "utf8", **options: Any) -> Any:
    """`serializer` is Pydantic's for the hinted type, and `options` are for its `to_python`."""
    run = functools.partial(serializer.to_python, value, by_alias=False, **options)
    return _Dumper(functools.partial(run, warnings=False), bytes_mode).part_at((), run())
