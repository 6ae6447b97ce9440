"""A pool as the engine knows it. `Pool` and `AsyncPool` only wait for its requests."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import ConfigError, SandboxError
from ._gate import Gate
from ._job import Job
from ._result import Result
from ._run import Run, gate_for, with_interpreters
from ._transport._engine import Engine, Event, shared_engine
from ._transport._request import Request
from ._transport._settings import current_folder, plain_copy


def _release_unasked(engine: Engine, pool: int, pid: int) -> None:
    if os.getpid() == pid:
        engine.send({"op": "close_pool", "id": engine.new_id(), "pool": pool})


class PoolCore:
    """What has the engine keep sandboxes ready. A run finds them by having the same options."""

    def __init__(
        self,
        size: int | None,
        preload: Sequence[str],
        gate: Gate,
        options: Mapping[str, Any],
    ) -> None:
        self.size = len(os.sched_getaffinity(0)) if size is None else size
        if type(self.size) is not int or not 1 <= self.size <= 1024:
            raise ConfigError(f"size must be a whole number from 1 to 1024, not {size!r:.40}")
        self.gate = gate
        self.options = plain_copy(with_interpreters({**options, "preload": preload}))
        self.folder = current_folder()
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._is_closed = False

    def opening(self) -> Request[dict[str, Any]] | None:
        """The request to wait for, if no engine has this hold: at first, or after one was lost."""
        engine = shared_engine()
        with self._lock:
            if self._is_closed:
                raise SandboxError("the pool is closed")
            if self._engine is engine:
                return None
            # One more than can run, so that the next is there when a run ends.
            fields = {"cwd": self.folder, "options": self.options, "size": self.size + 1}
            request: Request[dict[str, Any]] = Request(engine, {"op": "open_pool", **fields})
            self._engine, self._id, self._pid = engine, request.id, os.getpid()
            self._release = weakref.finalize(self, _release_unasked, engine, self._id, self._pid)
            return request

    def renew(self) -> None:
        """Ask an engine that does not have this hold. If it cannot, it is asked again next time."""

        def forget_if_refused(event: Event) -> None:
            if event.name == "error" and opening and self._id == opening.id:
                self._engine = None

        if opening := self.opening():
            opening.start(forget_if_refused, None)

    def about(self, operation: str) -> Request[dict[str, Any]]:
        return Request(self._engine or shared_engine(), {"op": operation, "pool": self._id})

    def closing(self) -> Request[dict[str, Any]] | None:
        with self._lock:
            self._is_closed = True
            engine = self._engine
            if not (
                engine and self._release.detach() and engine.is_alive and self._pid == os.getpid()
            ):
                return None
        return Request(engine, {"op": "close_pool", "pool": self._id})

    def run(self, job: Job) -> Run:
        self.renew()
        rest = {"language": "python", **job.keywords}
        tools, gate = rest.pop("tools", None), rest.pop("gate", None)
        chosen = gate_for(tools, gate, self.gate)
        if rest.get("labels") and isinstance(rest["labels"], Mapping):
            rest["labels"] = {**(self.options.get("labels") or {}), **rest["labels"]}
        return Run(shared_engine(), {"cwd": self.folder}, job.code, chosen, **self.options | rest)

    def trial(self) -> Run | None:
        """A run that fails if `preload` does. It is none of the caller's, so nothing records it."""
        settings = {"gate": Gate(), "log_file": None, "timeout": 300, "cpu_timeout": None}
        return self.run(Job("", **settings)) if self.options["preload"] else None

    def for_sandbox(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        self.renew()
        has_gate = keywords.get("tools") is not None or keywords.get("gate") is not None
        return {**self.options, **({} if has_gate else {"gate": self.gate}), **keywords}


def check_trial(result: Result) -> None:
    if result.status != "ok":
        raise ConfigError(result.error.message if result.error else f"preload failed: {result}")
