"""The single reply to a request, for which any number of threads and tasks can wait."""

from __future__ import annotations

import contextlib
import queue
from collections.abc import Callable

from ._engine import Event


class Reply:
    """This takes no lock. A Future does, and a KeyboardInterrupt can leave that one held."""

    def __init__(self) -> None:
        self.event: Event | None = None
        self._wakers: list[Callable[[], object]] = []

    def set(self, event: Event) -> None:
        self.event = event
        while self._wakers:
            with contextlib.suppress(RuntimeError):  # its event loop has been closed
                self._wakers.pop()()

    def wait(self) -> Event:
        if not self.event:
            woken: queue.SimpleQueue[None] = queue.SimpleQueue()
            self._wakers.append(lambda: woken.put(None))
            if not self.event:
                woken.get()
        assert self.event
        return self.event

    async def wait_async(self) -> Event:
        import asyncio

        if not self.event:
            loop, woken = asyncio.get_running_loop(), asyncio.Event()
            self._wakers.append(lambda: loop.call_soon_threadsafe(woken.set))
            if not self.event:
                await woken.wait()
        return self.wait()
