"""A request to the engine, and the two ways of waiting for it: blocking, and on an event loop."""

from __future__ import annotations

import contextlib
import inspect
import queue
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._errors import SandboxError
from ._engine import Engine, Event, Listener, shared_engine

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")

CANCEL_WAIT_S = 5


class Request(Generic[T]):
    """One operation of `cloche rpc`. Subclasses override `handle` and `build_result`."""

    def __init__(
        self, engine: Engine, header: Mapping[str, Any], blobs: Sequence[bytes] = ()
    ) -> None:
        self._engine = engine
        self.id = engine.new_id()
        self._header = {**header, "id": self.id}
        self._blobs = blobs

    def start(self, deliver: Listener, loop: AbstractEventLoop | None) -> None:
        """Send the request. `deliver` gets each event on the reader thread, and must not block."""
        blobs, self._blobs = self._blobs, ()
        self._engine.begin(self._header, blobs, deliver)

    def handle(self, event: Event) -> Iterable[object]:
        """Handle one event, even the last. Return the values that an async caller must await."""
        return ()

    def build_result(self, event: Event) -> T:
        """Return the request's result, given its last event. By default that is the header."""
        return event.header  # type: ignore[return-value]

    def _send(self, operation: str, *blobs: bytes, **fields: object) -> None:
        self._engine.send({"op": operation, "id": self.id, **fields}, *blobs)

    def cancel(self) -> None:
        """Ask the engine to end the request. Its last event arrives even if it was never sent."""
        self._send("cancel", confirm=True)

    def _is_running(self) -> bool:
        return self._engine.is_listening(self.id)

    def _is_awaited(self) -> bool:
        return self._is_running() and not self._engine.is_inherited

    def wait(self) -> T:
        """Send the request and wait. If interrupted, cancel it and wait for its end first."""
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        try:
            self.start(events.put, None)
            while not (event := events.get()).is_last:
                self.handle(event)
                if self._engine.is_inherited:  # a callback has forked
                    raise SandboxError(
                        "a run belongs to the process that began it, not to its fork"
                    )
        except BaseException:
            self.cancel()
            with contextlib.suppress(queue.Empty):
                while self._is_awaited() and not events.get(timeout=CANCEL_WAIT_S).is_last:
                    pass
            raise
        self.handle(event)
        event.raise_if_error()
        return self.build_result(event)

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
                while self._is_awaited():
                    if (await asyncio.wait_for(events.get(), CANCEL_WAIT_S)).is_last:
                        break
            raise
        event.raise_if_error()
        return self.build_result(event)


class Close(Request[dict[str, Any]]):
    """Closes a sandbox or a pool, whose `finalizer` sends the same message if this is cut short."""

    def __init__(
        self, engine: Engine, header: Mapping[str, Any], finalizer: weakref.finalize[Any, Any]
    ) -> None:
        super().__init__(engine, header)
        self._finalizer = finalizer

    def handle(self, event: Event) -> Iterable[object]:
        self._finalizer.detach()
        return ()

    def cancel(self) -> None:
        self._finalizer()
        super().cancel()


def call_engine(operation: str, fields: Mapping[str, Any], *blobs: bytes) -> dict[str, Any]:
    """Send a request that has a single reply, and return that reply's fields."""
    return Request[dict[str, Any]](shared_engine(), {**fields, "op": operation}, blobs).wait()
