"""Functions that pydantic.validate_call wraps. Binding applies their validators, and only once."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any

from .._errors import ConfigError
from . import _constraints, _hints, _pydantic
from ._resolve import Unresolved


@dataclasses.dataclass(frozen=True)
class Validated:
    #: The function without the validation of its arguments, or None if that cannot be taken off.
    unchecked: Callable[..., Any] | None
    config: Mapping[str, Any]

    def converter(self, hint: Any) -> _constraints.Convert:
        for parts in _hints.walk(hint):
            _constraints.check_enforceable(parts)
            if isinstance(parts.origin, Unresolved):
                raise ConfigError(f"{parts.origin.__name__} cannot be resolved")
            if not self.unchecked and (_constraints.has_validator(parts) or _runs_code(parts)):
                raise ConfigError(
                    "pydantic.validate_call would validate it again after the gate has judged it;"
                    " make that the outermost decorator, or remove it, as Cloche does its work"
                )
        # A date or a Decimal arrives as text, which strict mode would refuse.
        return _pydantic.validator(hint, {**self.config, "strict": False})


def _runs_code(parts: _hints.ParsedHint) -> bool:
    """A model's validators may run again on an instance that has passed them."""
    decorators = getattr(parts.origin, "__pydantic_decorators__", None)
    return bool(decorators and decorators.model_validators)


def _is_wrapper(function: Any) -> bool:
    """functools.wraps copies `raw_function` to the decorators outside the real one."""
    raw = getattr(function, "raw_function", None)
    return raw is not None and raw is getattr(function, "__wrapped__", None)


def _state_of(wrapper: Any) -> Any:
    for each in inspect.getclosurevars(wrapper).nonlocals.values():
        state = getattr(each, "__self__", each)
        if hasattr(state, "config_wrapper") and hasattr(state, "validate_return"):
            return state
    return None


def _without_argument_checks(raw: Any, state: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not state.__pydantic_complete__:
            state._create_validators()
        return state.__return_pydantic_validator__(raw(*args, **kwargs))

    return call if state.validate_return else raw


def _rewrap(outer: Any, function: Any) -> Callable[..., Any]:
    if isinstance(outer, functools.partial):
        return functools.partial(function, *outer.args, **outer.keywords)
    return types.MethodType(function, outer.__self__)


def find(function: Any) -> Validated | None:
    """Return None if validate_call does not wrap the function."""
    if not isinstance(function, (functools.partial, types.MethodType)):
        return _find_in_function(function)
    found = find(function.func if isinstance(function, functools.partial) else function.__func__)
    if found and found.unchecked:
        return Validated(_rewrap(function, found.unchecked), found.config)
    return found


def _find_in_function(function: Any) -> Validated | None:
    if _is_wrapper(function):
        state = _state_of(function)
        if state is None:
            return Validated(None, {})
        unchecked = _without_argument_checks(function.raw_function, state)
        return Validated(unchecked, state.config_wrapper.config_dict)
    if hasattr(function, "__wrapped__"):
        found = find(function.__wrapped__)
        return found and Validated(None, found.config)
    if inspect.isroutine(function) or isinstance(function, type):
        return None
    return find(function.__call__)
