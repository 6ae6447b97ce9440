"""What runs on a node: Ray's workers each keep a local pool, and give it one run at a time."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable
from typing import Any

from ..._errors import Error, SandboxError
from ..._pool import Pool
from ..._result import Result
from ..._sandbox import Sandbox
from ..._transport._engine import Engine, shared_engine
from ._channel import Address
from ._remote_gate import GateProxy

_POOLS_KEPT = 2
_pools: dict[tuple[Engine, str], Pool] = {}  # the last used comes last


class Lost(SandboxError):
    """A run ended because its node, worker or engine did."""


def with_json_displays(result: Result, convert: Callable[[Any], Any]) -> Result:
    """They travel as text, since a program can nest them more deeply than Ray can follow."""
    displays = [
        {
            kind: convert(content) if kind.endswith("json") else content
            for kind, content in d.items()
        }
        for d in result.displays
    ]
    return dataclasses.replace(result, displays=displays)


@dataclasses.dataclass(frozen=True)
class RunRequest:
    """One attempt at a run. `method` is "run", or for an open sandbox "exec"."""

    method: str
    code: Any
    keywords: dict[str, Any]
    driver: Address
    outline: dict[str, Any] | None  # of the gate, if there is one
    wants_output: bool

    def carry_out(self, place: object) -> Result:
        keywords = dict(self.keywords)
        if self.outline:
            keywords["gate"] = GateProxy(self.outline, self.driver.ask)
        if self.wants_output:
            keywords["on_output"] = lambda *output: self.driver.ask("output", output).result()
        result: Result = getattr(place, self.method)(self.code, **keywords)
        return with_json_displays(result, json.dumps)


def _as_value(work: Callable[[], Any]) -> Any:
    """Return Cloche's errors, since Ray would wrap one that is raised in a class of its own."""
    engine = None
    try:
        engine = shared_engine()
        return work()
    except Error as error:
        return Lost(str(error)) if engine and not engine.is_alive else error


def _pool_for(settings: str) -> Pool:
    key = (shared_engine(), settings)
    pool = _pools[key] = _pools.pop(key) if key in _pools else Pool(1, **json.loads(settings))
    while len(_pools) > _POOLS_KEPT:
        _pools.pop(next(iter(_pools))).close()
    return pool


def serve(settings: str, order: RunRequest | None) -> Result | Error | None:
    """The task. With no order, it only checks the settings."""

    def work() -> Result | None:
        pool = _pool_for(settings)
        result = order.carry_out(pool) if order else None
        # The driver cancels by ending the worker. So this was a signal, as when a node shuts down.
        if result and result.status == "cancelled":
            raise Lost("its engine was told to stop")
        return result

    outcome: Result | Error | None = _as_value(work)
    return outcome


class SandboxActor:
    """The actor that holds an open sandbox."""

    def open(self, settings: str) -> Any:
        def work() -> None:
            self._box = Sandbox(**json.loads(settings))

        return _as_value(work)

    def serve(self, order: RunRequest) -> Any:
        return _as_value(lambda: order.carry_out(self._box))

    def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        return _as_value(lambda: getattr(self._box, method)(*arguments, **keywords))
