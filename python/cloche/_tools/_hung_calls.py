"""Bounds the threads that are still in a call which the engine has stopped waiting for."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable

PER_FUNCTION_MAX = 128
TOTAL_MAX = 1024

# The function of each such call. Each change is one step of a dict, and so needs no lock.
_hung: dict[object, Hashable] = {}
os.register_at_fork(after_in_child=_hung.clear)


def identify(name: str, function: object) -> Hashable:
    """The closures and bound methods of one definition count as one function."""
    while isinstance(function, functools.partial):
        function = function.func
    return name, id(getattr(function, "__code__", type(function)))


def add(call: object, identity: Hashable) -> None:
    _hung[call] = identity


def discard(call: object) -> None:
    _hung.pop(call, None)


def reason_to_refuse(identity: Hashable) -> str | None:
    """A function that has no hung call is never refused."""
    every = list(_hung.copy().values())
    own = every.count(identity)
    if own >= PER_FUNCTION_MAX:
        return (
            f"{own} earlier calls to it are hung: they timed out or outlived their runs, and have "
            f"not returned (the limit is {PER_FUNCTION_MAX})"
        )
    if own and len(every) >= TOTAL_MAX:
        return (
            f"{len(every)} calls in this process are hung, {own} of them to it: they timed out or "
            f"outlived their runs, and have not returned (the limit is {TOTAL_MAX})"
        )
    return None
