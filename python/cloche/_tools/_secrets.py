"""Pydantic's secret types, which are never shown by accident."""

from __future__ import annotations

import sys
from typing import Any

MASK = "**********"
_MODULES = ("pydantic.types", "pydantic.v1.types")
_NAMES = ("SecretStr", "SecretBytes", "Secret")


def is_secret_type(kind: Any) -> bool:
    if not isinstance(kind, type) or not hasattr(kind, "get_secret_value"):
        return False
    modules = map(sys.modules.get, _MODULES)
    return any(issubclass(kind, getattr(each, name, ())) for each in modules for name in _NAMES)


def is_secret(value: Any) -> bool:
    return is_secret_type(type(value))
