"""Pools: fresh sandboxes that are ready before they are needed."""

from __future__ import annotations

import abc
import collections
import contextlib
import itertools
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ._errors import SandboxError
from ._gate import Gate
from ._job import AHEAD, Job, Outcome, Work, as_job, check_jobs
from ._pool_core import PoolCore, check_trial
from ._pool_map import MapRuns
from ._result import Result
from ._run import Content, gate_for
from ._sandbox import AsyncSandbox, Sandbox
from ._tools._tool import Function

if TYPE_CHECKING:
    import asyncio


class _PoolBase(abc.ABC):
    def __init__(
        self,
        size: int | None = None,
        *,
        preload: Sequence[str] = (),
        tools: Iterable[Function] | None = None,
        gate: Gate | None = None,
        **options: Any,
    ) -> None:
        self._core = PoolCore(size, preload, gate_for(tools, gate), options)
        self.size = self._core.size
        self._begin()

    @abc.abstractmethod
    def _begin(self) -> None: ...


class Pool(_PoolBase):
    """Keeps fresh sandboxes ready. Each run gets one of its own, which is gone afterwards.

    `size` is how many run at once, by default one for each core. `preload` names modules to have
    imported already. It takes `tools` or `gate`, and the sandbox options. Any thread may use it.
    """

    def _begin(self) -> None:
        self._slots = threading.Semaphore(self.size)
        try:
            if opening := self._core.opening():
                opening.wait()
            if trial := self._core.trial():
                check_trial(trial.wait())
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
        self._core.renew()
        return int(self._core.about("count_pool").wait()["ready"])

    def run(self, code: Content, **keywords: Any) -> Result:
        """As `cloche.run`. Options other than the timeouts and labels cost it the ready sandbox."""
        with self._slots:
            return self._core.run(Job(code, **keywords)).wait()

    def map(self, jobs: Iterable[Work], *, return_exceptions: bool = False) -> Iterator[Any]:
        """Give the result of each job, in order. Jobs are taken only a little ahead of that.

        Cloche's own failure is raised in its place, or with `return_exceptions` given there.
        Closing the iterator cancels the runs that are under way.
        """
        check_jobs(jobs)
        return self._results(MapRuns(self._core, self._slots, iter(jobs)), return_exceptions)

    @staticmethod
    def _results(mapping: MapRuns, return_exceptions: bool) -> Iterator[Outcome]:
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
        return Sandbox(**self._core.for_sandbox(keywords))

    def close(self) -> None:
        """Remove the sandboxes that are waiting. Runs and open sandboxes go on."""
        if closing := self._core.closing():
            with contextlib.suppress(SandboxError):  # they have ended with their engine
                closing.wait()


class AsyncPool(_PoolBase):
    """The asyncio form of `Pool`. Use it in `async with`, which waits until it is ready."""

    def _begin(self) -> None:
        self._slots: asyncio.Semaphore | None = None

    async def __aenter__(self) -> AsyncPool:
        try:
            if opening := self._core.opening():
                await opening.wait_async()
            if trial := self._core.trial():
                check_trial(await trial.wait_async())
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
            return await self._core.run(Job(code, **keywords)).wait_async()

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

        check_jobs(jobs)
        tasks: collections.deque[asyncio.Task[Result]] = collections.deque()
        try:
            async for work in _each_of(jobs):
                job = as_job(work)
                tasks.append(asyncio.create_task(self.run(job.code, **job.keywords)))
                if len(tasks) >= AHEAD * self.size:
                    yield await first_outcome()
            while tasks:
                yield await first_outcome()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def sandbox(self, **keywords: Any) -> AsyncSandbox:
        return AsyncSandbox(**self._core.for_sandbox(keywords))

    async def close(self) -> None:
        if closing := self._core.closing():
            with contextlib.suppress(SandboxError):
                await closing.wait_async()


async def _each_of(jobs: Iterable[Work] | AsyncIterable[Work]) -> AsyncIterator[Work]:
    if isinstance(jobs, AsyncIterable):
        async for work in jobs:
            yield work
    else:
        for work in jobs:
            yield work
