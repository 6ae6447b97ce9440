"""Pools: fresh sandboxes that are ready before they are needed."""

from __future__ import annotations

import collections
import itertools
import os
import queue
import threading
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from ._engine import Engine, Event, current_folder, plain_copy, shared_engine
from ._errors import ConfigError, Error, SandboxError
from ._gate import Gate
from ._request import Request
from ._result import Result
from ._run import Content, Run, gate_for, with_interpreters
from ._sandbox import AsyncSandbox, Sandbox
from ._tools import Function

if TYPE_CHECKING:
    import asyncio

_AHEAD = 4  # times `size`: how far `map` goes on past a job that is slow


class Job:
    """A program for `Pool.map`, with the keywords that `run` takes."""

    __slots__ = ("code", "keywords")

    def __init__(self, code: Content, **keywords: Any) -> None:
        self.code, self.keywords = code, keywords

    def __repr__(self) -> str:
        return f"Job({self.code!r:.60}{''.join(f', {key}=...' for key in self.keywords)})"


Work = Union[Job, Content]
Outcome = Union[Result, Exception]


def _as_job(work: Work) -> Job:
    return work if isinstance(work, Job) else Job(work)


def _check_jobs(jobs: object) -> None:
    if isinstance(jobs, (str, bytes, Job)):
        raise ConfigError("map takes a list of jobs, or any iterable of them; for one, use run")


def _release_unasked(engine: Engine, pool: int, pid: int) -> None:
    if os.getpid() == pid:
        engine.send({"op": "close_pool", "id": engine.new_id(), "pool": pool})


class _Hold:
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
            self._engine, self._id = engine, request.id
            self._release = weakref.finalize(self, _release_unasked, engine, self._id, os.getpid())
            return request

    def about(self, operation: str) -> Request[dict[str, Any]]:
        return Request(self._engine or shared_engine(), {"op": operation, "pool": self._id})

    def closing(self) -> Request[dict[str, Any]] | None:
        with self._lock:
            self._is_closed = True
            is_held = self._engine and self._release.detach() and self._engine is shared_engine()
        return self.about("close_pool") if is_held else None

    def run(self, job: Job) -> Run:
        if (opening := self.opening()) is not None:
            opening.start(lambda event: None, None)
        rest = {"language": "python", **job.keywords}
        tools, gate = rest.pop("tools", None), rest.pop("gate", None)
        chosen = self.gate if tools is None and gate is None else gate_for(tools, gate)
        if rest.get("labels") and isinstance(rest["labels"], Mapping):
            rest["labels"] = {**(self.options.get("labels") or {}), **rest["labels"]}
        return Run(shared_engine(), {"cwd": self.folder}, job.code, chosen, **self.options | rest)

    def trial(self) -> Run | None:
        """A run that fails if `preload` does. It is none of the caller's, so nothing records it."""
        settings = {"gate": Gate(), "log_file": None, "timeout": 300, "cpu_timeout": None}
        return self.run(Job("", **settings)) if self.options["preload"] else None

    def for_sandbox(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        if (opening := self.opening()) is not None:
            opening.start(lambda event: None, None)
        has_gate = keywords.get("tools") is not None or keywords.get("gate") is not None
        return {**self.options, **({} if has_gate else {"gate": self.gate}), **keywords}


def _check_trial(result: Result) -> None:
    if result.status != "ok":
        raise ConfigError(result.error.message if result.error else f"preload failed: {result}")


class _Mapping:
    """The runs of one `Pool.map`. They are driven by the thread that iterates, and need no other."""

    def __init__(self, hold: _Hold, slots: threading.Semaphore, jobs: Iterator[Work]) -> None:
        self._hold, self._slots, self._jobs = hold, slots, jobs
        self._events: queue.SimpleQueue[tuple[int, Event]] = queue.SimpleQueue()
        self._running: dict[int, Run] = {}
        self._outcomes: dict[int, Outcome] = {}
        self._started = 0
        self._is_exhausted = False

    def _start(self, number: int, job: Job) -> None:
        def deliver(event: Event) -> None:
            if event.is_last:
                self._slots.release()
            self._events.put((number, event))

        try:
            run = self._hold.run(job)
            run.start(deliver, None)
            self._running[number] = run
        except Error as error:
            self._slots.release()
            self._outcomes[number] = error

    def _start_more(self, wanted: int) -> None:
        while not self._is_exhausted and self._started < wanted + _AHEAD * self._hold.size:
            if not self._slots.acquire(blocking=self._started == wanted):
                return
            self._is_exhausted = True  # unless the next two lines give a job
            try:
                job = _as_job(next(self._jobs))
            except BaseException as error:
                self._slots.release()
                if isinstance(error, StopIteration):
                    return
                raise
            self._is_exhausted = False
            self._started += 1
            self._start(self._started - 1, job)

    def _take_event(self) -> None:
        number, event = self._events.get()
        run = self._running.pop(number) if event.is_last else self._running[number]
        try:
            run.handle(event)
            if event.is_last:
                event.raise_if_error()
                self._outcomes.setdefault(number, run.conclude(event))
        except Exception as error:
            self._outcomes.setdefault(number, error)
            run.cancel()

    def outcome(self, number: int) -> Outcome | None:
        """Of the job at that place, or None past the last."""
        while True:
            self._start_more(number)
            if number in self._outcomes and number not in self._running:
                return self._outcomes.pop(number)
            if number == self._started:
                return None
            self._take_event()

    def abandon(self) -> None:
        for run in self._running.values():
            run.cancel()
        while self._running:
            number, event = self._events.get()
            if event.is_last:
                del self._running[number]


class Pool:
    """Keeps fresh sandboxes ready. Each run gets one of its own, which is gone afterwards.

    `size` is how many run at once, by default one for each core. `preload` names modules to have
    imported already. It takes `tools` or `gate`, and the sandbox options. Any thread may use it.
    """

    def __init__(
        self,
        size: int | None = None,
        *,
        preload: Sequence[str] = (),
        tools: Iterable[Function] | None = None,
        gate: Gate | None = None,
        **options: Any,
    ) -> None:
        self._hold = _Hold(size, preload, gate_for(tools, gate), options)
        self.size = self._hold.size
        self._slots = threading.Semaphore(self.size)
        try:
            if opening := self._hold.opening():
                opening.wait()
            if trial := self._hold.trial():
                _check_trial(trial.wait())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *unused: object) -> None:
        self.close()

    @property
    def ready(self) -> int:
        """How many sandboxes are waiting."""
        return int(self._hold.about("count_pool").wait()["ready"])

    def run(self, code: Content, **keywords: Any) -> Result:
        """As `cloche.run`. Options other than the timeouts and labels cost it the ready sandbox."""
        with self._slots:
            return self._hold.run(Job(code, **keywords)).wait()

    def map(self, jobs: Iterable[Work], *, return_exceptions: bool = False) -> Iterator[Any]:
        """Give the result of each job, in order. Jobs are taken only a little ahead of that.

        Cloche's own failure is raised in its place, or with `return_exceptions` given there.
        Closing the iterator cancels the runs that are under way.
        """
        _check_jobs(jobs)
        return self._results(_Mapping(self._hold, self._slots, iter(jobs)), return_exceptions)

    @staticmethod
    def _results(mapping: _Mapping, return_exceptions: bool) -> Iterator[Outcome]:
        try:
            for number in itertools.count():
                if (outcome := mapping.outcome(number)) is None:
                    return
                if isinstance(outcome, Exception) and not return_exceptions:
                    raise outcome
                yield outcome
        finally:
            mapping.abandon()

    def sandbox(self, **keywords: Any) -> Sandbox:
        """Open a sandbox with the pool's options. It does not count towards `size`."""
        return Sandbox(**self._hold.for_sandbox(keywords))

    def close(self) -> None:
        """Remove the sandboxes that are waiting. Runs and open sandboxes go on."""
        if closing := self._hold.closing():
            closing.wait()


class AsyncPool:
    """The asyncio form of `Pool`. Use it in `async with`, which waits until it is ready."""

    def __init__(
        self,
        size: int | None = None,
        *,
        preload: Sequence[str] = (),
        tools: Iterable[Function] | None = None,
        gate: Gate | None = None,
        **options: Any,
    ) -> None:
        self._hold = _Hold(size, preload, gate_for(tools, gate), options)
        self.size = self._hold.size
        self._slots: asyncio.Semaphore | None = None

    async def __aenter__(self) -> AsyncPool:
        try:
            if opening := self._hold.opening():
                await opening.wait_async()
            if trial := self._hold.trial():
                _check_trial(await trial.wait_async())
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *unused: object) -> None:
        await self.close()

    async def run(self, code: Content, **keywords: Any) -> Result:
        import asyncio

        self._slots = self._slots or asyncio.Semaphore(self.size)
        async with self._slots:
            return await self._hold.run(Job(code, **keywords)).wait_async()

    async def map(
        self, jobs: Iterable[Work] | AsyncIterable[Work], *, return_exceptions: bool = False
    ) -> AsyncIterator[Any]:
        import asyncio

        async def first_outcome() -> Outcome:
            try:
                return await tasks.popleft()
            except Exception as error:
                if return_exceptions:
                    return error
                raise

        _check_jobs(jobs)
        tasks: collections.deque[asyncio.Task[Result]] = collections.deque()
        try:
            async for work in _each_of(jobs):
                job = _as_job(work)
                tasks.append(asyncio.create_task(self.run(job.code, **job.keywords)))
                if len(tasks) >= _AHEAD * self.size:
                    yield await first_outcome()
            while tasks:
                yield await first_outcome()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def sandbox(self, **keywords: Any) -> AsyncSandbox:
        return AsyncSandbox(**self._hold.for_sandbox(keywords))

    async def close(self) -> None:
        if closing := self._hold.closing():
            await closing.wait_async()


async def _each_of(jobs: Iterable[Work] | AsyncIterable[Work]) -> AsyncIterator[Work]:
    if isinstance(jobs, AsyncIterable):
        async for work in jobs:
            yield work
    else:
        for work in jobs:
            yield work
