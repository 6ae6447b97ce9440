"""Pools: fresh sandboxes that are ready before they are needed."""

from __future__ import annotations

import collections
import contextlib
import queue
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any

from ._errors import Error
from ._job import MAP_LOOKAHEAD, Job, JobLike, JobOutcome, as_job, check_jobs
from ._pool_core import PoolBase, raise_if_preload_failed
from ._pool_map import PoolMap
from ._result import Result
from ._run import Content
from ._sandbox import AsyncSandbox, Sandbox
from ._transport._request import call_engine


class Pool(PoolBase):
    """Keeps fresh sandboxes ready. Each run gets one of its own, which is removed afterwards.

    `size` is how many work at once, by default one for each core. A run that waits for a reviewer
    does not count. `preload` names modules to import in advance. It takes `tools` or `gate`, and
    the sandbox options. It is thread-safe.
    """

    def _set_up(self) -> None:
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
        granted: queue.SimpleQueue[None] = queue.SimpleQueue()
        claim = self._new_claim(lambda: granted.put(None))
        try:
            claim.request()
            granted.get()
            return self._new_run(Job(code, **keywords), claim).wait()
        finally:
            claim.end()

    def map(self, jobs: Iterable[JobLike], *, return_exceptions: bool = False) -> Iterator[Any]:
        """Yield the result of each job, in order. `jobs` is read only a little ahead of that.

        If Cloche cannot run a job, the error is raised at that job's position, or yielded there
        with `return_exceptions`. Closing the iterator cancels the runs in progress.
        """
        check_jobs(jobs)
        return PoolMap(self, iter(jobs)).results(return_exceptions)

    def sandbox(self, **keywords: Any) -> Sandbox:
        """Open a sandbox with the pool's options. It does not count towards `size`."""
        return Sandbox(**self._sandbox_keywords(keywords))

    def close(self) -> None:
        """Remove the sandboxes that are waiting. Runs and open sandboxes go on."""
        if request := self._close_request():
            with contextlib.suppress(Error):  # it never opened, or has ended with its engine
                request.wait()


class AsyncPool(PoolBase):
    """The asyncio form of `Pool`. Use it in `async with`, which waits until it is ready."""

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

        loop, granted = asyncio.get_running_loop(), asyncio.Event()
        claim = self._new_claim(lambda: loop.call_soon_threadsafe(granted.set))
        try:
            claim.request()
            if not claim.is_granted:
                await granted.wait()
            return await self._new_run(Job(code, **keywords), claim).wait_async()
        finally:
            claim.end()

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
            with contextlib.suppress(Error):
                await request.wait_async()


async def _iterate(jobs: Iterable[JobLike] | AsyncIterable[JobLike]) -> AsyncIterator[JobLike]:
    if isinstance(jobs, AsyncIterable):
        async for job_like in jobs:
            yield job_like
    else:
        for job_like in jobs:
            yield job_like
