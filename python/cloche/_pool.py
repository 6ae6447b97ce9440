"""Pools: fresh sandboxes that are ready before they are needed."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ._errors import SandboxError
from ._job import MAP_LOOKAHEAD, Job, JobLike, JobOutcome, as_job, check_jobs
from ._pool_core import PoolBase, raise_if_preload_failed
from ._pool_map import PoolMap
from ._result import Result
from ._run import Content
from ._sandbox import AsyncSandbox, Sandbox
from ._transport._request import call_engine

if TYPE_CHECKING:
    import asyncio


class Pool(PoolBase):
    """Keeps fresh sandboxes ready. Each run gets one of its own, which is removed afterwards.

    `size` is how many run at once, by default one for each core. `preload` names modules to import
    in advance. It takes `tools` or `gate`, and the sandbox options. It is thread-safe.
    """

    def _set_up(self) -> None:
        self._slots = threading.Semaphore(self.size)
        try:
            if request := self._open_request():
                request.wait()
            if check := self._preload_check():
                raise_if_preload_failed(check.wait())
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
        self._ensure_open()
        return int(call_engine("count_pool", {"pool": self._id})["ready"])

    def run(self, code: Content, **keywords: Any) -> Result:
        """Like `cloche.run`. Any option but the timeouts and labels means a cold start."""
        with self._slots:
            return self._new_run(Job(code, **keywords)).wait()

    def map(self, jobs: Iterable[JobLike], *, return_exceptions: bool = False) -> Iterator[Any]:
        """Yield the result of each job, in order. `jobs` is read only a little ahead of that.

        If Cloche cannot run a job, the error is raised at that job's position, or yielded there
        with `return_exceptions`. Closing the iterator cancels the runs in progress.
        """
        check_jobs(jobs)
        return PoolMap(self, self._slots, iter(jobs)).results(return_exceptions)

    def sandbox(self, **keywords: Any) -> Sandbox:
        """Open a sandbox with the pool's options. It does not count towards `size`."""
        return Sandbox(**self._sandbox_keywords(keywords))

    def close(self) -> None:
        """Remove the sandboxes that are waiting. Runs and open sandboxes go on."""
        if request := self._close_request():
            with contextlib.suppress(SandboxError):  # they have ended with their engine
                request.wait()


class AsyncPool(PoolBase):
    """The asyncio form of `Pool`. Use it in `async with`, which waits until it is ready."""

    _slots: asyncio.Semaphore | None = None

    async def __aenter__(self) -> AsyncPool:
        try:
            if request := self._open_request():
                await request.wait_async()
            if check := self._preload_check():
                raise_if_preload_failed(await check.wait_async())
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
            return await self._new_run(Job(code, **keywords)).wait_async()

    async def map(
        self, jobs: Iterable[JobLike] | AsyncIterable[JobLike], *, return_exceptions: bool = False
    ) -> AsyncIterator[Any]:
        import asyncio

        async def next_outcome() -> JobOutcome:
            try:
                return await tasks.popleft()
            except Exception as error:
                if return_exceptions:
                    return error
                raise

        check_jobs(jobs)
        tasks: collections.deque[asyncio.Task[Result]] = collections.deque()
        try:
            async for job_like in _iterate(jobs):
                job = as_job(job_like)
                tasks.append(asyncio.create_task(self.run(job.code, **job.keywords)))
                if len(tasks) >= MAP_LOOKAHEAD * self.size:
                    yield await next_outcome()
            while tasks:
                yield await next_outcome()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def sandbox(self, **keywords: Any) -> AsyncSandbox:
        return AsyncSandbox(**self._sandbox_keywords(keywords))

    async def close(self) -> None:
        if request := self._close_request():
            with contextlib.suppress(SandboxError):
                await request.wait_async()


async def _iterate(jobs: Iterable[JobLike] | AsyncIterable[JobLike]) -> AsyncIterator[JobLike]:
    if isinstance(jobs, AsyncIterable):
        async for job_like in jobs:
            yield job_like
    else:
        for job_like in jobs:
            yield job_like
