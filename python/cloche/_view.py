"""Bound arguments as the rules, the reviewer, the log and replay see them."""

from __future__ import annotations

import decimal
import json
from typing import Any

from . import _values


def _plain(value: Any) -> Any:
    if isinstance(value, decimal.Decimal):
        return {_values.TAG: "decimal", "data": str(value)}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {_values._plain_key(key, None): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, (str, int, float, bytes)):
        return _values._plain(value, None)
    return _plain(_values._convert(value, repr))


def encode(arguments: dict[str, Any]) -> bytes:
    return json.dumps(_plain(arguments), separators=(",", ":")).encode()
