"""The state and requests that `Pool` and `AsyncPool` share. They differ only in how they wait."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ._errors import ConfigError, SandboxError
from ._gate import Gate, pop_gate, resolve_gate
from ._job import Job
from ._result import Result
from ._run import Run, merge_options, prepare_options
from ._tools._tool import Function
from ._transport._engine import Engine, Event, shared_engine
from ._transport._request import Request
from ._transport._settings import current_folder, json_copy


class PoolBase:
    """Has the engine keep sandboxes ready. The engine gives one to a run with the same options."""

    def __init__(
        self,
        size: int | None = None,
        *,
        preload: Sequence[str] = (),
        tools: Iterable[Function] | None = None,
        gate: Gate | None = None,
        **options: Any,
    ) -> None:
        self._gate = resolve_gate(tools, gate)
        self.size = len(os.sched_getaffinity(0)) if size is None else size
        if type(self.size) is not int or not 1 <= self.size <= 1024:
            raise ConfigError(f"size must be a whole number from 1 to 1024, not {size!r:.40}")
        self._options = json_copy(prepare_options({**options, "preload": preload}))
        self._folder = current_folder()
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._is_closed = False
        self._set_up()

    def _set_up(self) -> None:
        """`Pool` opens here. `AsyncPool` cannot wait yet, and opens in `__aenter__`."""

    def _open_request(self) -> Request[dict[str, Any]] | None:
        """Return the request that opens the pool, or None if the current engine has it already."""
        engine = shared_engine()
        with self._lock:
            if self._is_closed:
                raise SandboxError("the pool is closed")
            if self._engine is engine:
                return None
            # One more than can run, so that the next is there when a run ends.
            fields = {"cwd": self._folder, "options": self._options, "size": self.size + 1}
            request: Request[dict[str, Any]] = Request(engine, {"op": "open_pool", **fields})
            self._engine, self._id, self._pid = engine, request.id, os.getpid()
            close = {"op": "close_pool", "pool": self._id}
            self._finalizer = weakref.finalize(self, engine.notify, close)
            return request

    def _ensure_open(self) -> None:
        """Reopen the pool if the engine is new, without waiting. A failure is retried next time."""

        def forget_if_refused(event: Event) -> None:
            if event.name == "error" and request and self._id == request.id:
                self._engine = None

        if request := self._open_request():
            request.start(forget_if_refused, None)

    def _close_request(self) -> Request[dict[str, Any]] | None:
        with self._lock:
            self._is_closed = True
            engine = self._engine
            if not (
                engine and self._finalizer.detach() and engine.is_alive and self._pid == os.getpid()
            ):
                return None
        return Request(engine, {"op": "close_pool", "pool": self._id})

    def _new_run(self, job: Job) -> Run:
        self._ensure_open()
        keywords = {"language": "python", **job.keywords}
        gate = pop_gate(keywords, self._gate)
        options = merge_options(self._options, keywords)
        return Run(shared_engine(), {"cwd": self._folder}, job.code, gate, **options)

    def _preload_check(self) -> Run | None:
        """Return an empty run that fails if `preload` does. It is not audited or logged."""
        settings = {"gate": Gate(), "log_file": None, "timeout": 300, "cpu_timeout": None}
        return self._new_run(Job("", **settings)) if self._options["preload"] else None

    def _sandbox_keywords(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        self._ensure_open()
        has_gate = keywords.get("tools") is not None or keywords.get("gate") is not None
        return {**self._options, **({} if has_gate else {"gate": self._gate}), **keywords}


def raise_if_preload_failed(result: Result) -> None:
    if result.status != "ok":
        raise ConfigError(result.error.message if result.error else f"preload failed: {result}")
