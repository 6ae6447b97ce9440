"""A request to the engine, and the two ways of waiting for it: blocking, and on an event loop."""

from __future__ import annotations

import contextlib
import inspect
import queue
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._engine import Engine, Event, Listener

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

_CANCEL_WAIT_S = 5


class Request(Generic[T]):
    """By itself, one whose answer is its last event's fields."""

    def __init__(
        self, engine: Engine, header: Mapping[str, Any], blobs: Sequence[bytes] = ()
    ) -> None:
        self._engine = engine
        self.id = engine.new_id()
        self._header = {**header, "id": self.id}
        self._blobs = blobs

    def start(self, deliver: Listener, loop: AbstractEventLoop | None) -> None:
        blobs, self._blobs = self._blobs, ()
        self._engine.begin(self._header, blobs, deliver)

    def handle(self, event: Event) -> Iterable[object]:
        """Deal with an event, the last included. Return anything that is still to be awaited."""
        return ()

    def conclude(self, event: Event) -> T:
        return event.header  # type: ignore[return-value]

    def _send(self, operation: str, *blobs: bytes, **fields: object) -> None:
        self._engine.send({"op": operation, "id": self.id, **fields}, *blobs)

    def cancel(self) -> None:
        """Ask for it to end. Its last event still comes."""
        self._send("cancel")

    def _is_under_way(self) -> bool:
        return self._engine.is_listening(self.id)

    def wait(self) -> T:
        """If the wait is interrupted, the request is cancelled, and has ended when this raises."""
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        try:
            self.start(events.put, None)
            while not (event := events.get()).is_last:
                self.handle(event)
        except BaseException:
            self.cancel()
            with contextlib.suppress(queue.Empty):
                while self._is_under_way() and not events.get(timeout=_CANCEL_WAIT_S).is_last:
                    pass
            raise
        self.handle(event)
        event.raise_if_error()
        return self.conclude(event)

    async def wait_async(self) -> T:
        import asyncio

        loop = asyncio.get_running_loop()
        events: asyncio.Queue[Event] = asyncio.Queue()

        def deliver(event: Event) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(events.put_nowait, event)

        try:
            self.start(deliver, loop)
            while True:
                event = await events.get()
                for pending in self.handle(event):
                    if inspect.isawaitable(pending):
                        await pending
                if event.is_last:
                    break
        except GeneratorExit:
            self.cancel()
            raise
        except BaseException:
            self.cancel()
            with contextlib.suppress(asyncio.TimeoutError):
                while self._is_under_way():
                    if (await asyncio.wait_for(events.get(), _CANCEL_WAIT_S)).is_last:
                        break
            raise
        event.raise_if_error()
        return self.conclude(event)
