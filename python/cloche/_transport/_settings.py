"""A caller's settings, as the JSON that the engine reads."""

from __future__ import annotations

import contextlib
import decimal
import json
import os
from collections.abc import Mapping
from typing import Any

from .._errors import ConfigError


def _to_json_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, decimal.Decimal) and decimal.Decimal(repr(float(value))) == value:
        return float(value)
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    raise TypeError(f"{value!r:.80} is not a number, string, list or map")


_to_json = json.JSONEncoder(default=_to_json_value, allow_nan=False).encode


def serialise(header: Mapping[str, Any]) -> str:
    """Return JSON, or raise a ConfigError that names the key at fault."""
    try:
        return _to_json(header)
    except (TypeError, ValueError) as error:
        for key, value in header.items():
            with contextlib.suppress(TypeError, ValueError):
                _to_json(value)
                continue
            if isinstance(value, Mapping):
                serialise(value)
            raise ConfigError(f"{key}: {error}") from None
        raise ConfigError(str(error)) from None


def json_copy(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of the settings as plain JSON data, as the engine will see them."""
    return dict(json.loads(serialise(settings)))


def current_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None
