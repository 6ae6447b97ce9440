"""Runs the caller's functions for the engine: in parallel, and in the caller's context."""

from __future__ import annotations

import contextvars
import inspect
import os
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from . import _values
from ._tools import Outcome, Relay, Tool

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_LINGER_S = 0.05


class _SpareLoop:
    """An event loop for the async functions of callers that have none to lend."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._loop: AbstractEventLoop | None = None

    def get(self) -> AbstractEventLoop:
        import asyncio

        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                run = self._loop.run_forever
                threading.Thread(target=run, name="cloche-loop", daemon=True).start()
            return self._loop


_spare_loop = _SpareLoop().get


class _Threads:
    """Starting a thread costs more than the rest of a call, so one waits briefly for the next.

    It serves one context, and so one run: what a tool leaves in a thread-local reaches no other.
    """

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        # By the id of a context, which the thread keeps alive. Whoever pops an inbox owns it.
        self._idle: dict[int, queue.SimpleQueue[Callable[[], None]]] = {}
        self._lock = threading.Lock()

    def run(self, context: contextvars.Context, work: Callable[[], None]) -> None:
        with self._lock:
            inbox = self._idle.pop(id(context), None)
        if not inbox:
            inbox = queue.SimpleQueue()
            threading.Thread(
                target=self._serve, args=[context, inbox], name="cloche-call", daemon=True
            ).start()
        inbox.put(work)

    def _serve(self, context: contextvars.Context, inbox: queue.SimpleQueue[Any]) -> None:
        key = id(context)
        while True:
            try:
                work = inbox.get(timeout=_LINGER_S)
            except queue.Empty:
                with self._lock:
                    if self._idle.get(key) is inbox:
                        del self._idle[key]
                        return
                continue
            context.copy().run(work)
            del work
            with self._lock:
                if self._idle.setdefault(key, inbox) is not inbox:
                    return


_in_a_thread = _Threads().run


def _message(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def describe(error: BaseException) -> str:
    """Return the type and the message, which tell nothing of the host's code."""
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        return type(error).__name__


async def _await(awaitable: Awaitable[Any]) -> Any:
    try:
        return await awaitable
    except SystemExit as error:  # which would stop the loop
        raise RuntimeError(describe(error)) from None


async def _collect(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


class Invocation:
    """One call. It has a thread of its own, which waits on the event loop for an async function."""

    def __init__(self, loop: AbstractEventLoop | None) -> None:
        self._loop = loop
        self._future: Future[Any] | None = None
        self._abandoned = False

    def start(self, context: contextvars.Context, work: Callable[[], None]) -> None:
        _in_a_thread(context, work)

    def abandon(self) -> None:
        """Cancel an async function. A plain one cannot be stopped, and runs to its end."""
        self._abandoned = True
        if self._future:
            self._future.cancel()

    def settle(self, returned: Any) -> Any:
        """Return what a function returned, or what it comes to if that is awaitable or a future."""
        if inspect.isawaitable(returned):
            import asyncio

            returned = asyncio.run_coroutine_threadsafe(
                _await(returned), self._loop or _spare_loop()
            )
        if not isinstance(returned, Future):
            return returned
        return self._cancel_if_abandoned(returned).result()

    def _cancel_if_abandoned(self, future: Future[Any]) -> Future[Any]:
        self._future = future
        if self._abandoned:
            future.cancel()
        return future

    def run_callback(self, callback: Callable[[Any, Any], object], message: bytes) -> Outcome:
        try:
            return "returned", _values.encode(callback(_values.decode(message), self.settle))
        except BaseException as error:
            return "raised", _message(describe(error))

    def run_tool(self, tool: Tool, arguments: bytes) -> Outcome:
        if isinstance(tool.function, Relay):
            return tool.function.forward(arguments, self._cancel_if_abandoned(Future()))
        try:
            bound = tool._bind(_values.decode(arguments))
        except Exception as error:
            return "rejected", _message(f"bad arguments for {tool.name}: {error}")
        try:
            result = self.settle(bound.invoke(None))
            if isinstance(result, Iterator):
                result = list(result)
            elif isinstance(result, AsyncIterator):
                result = self.settle(_collect(result))
        except BaseException as error:
            # A tool that was cancelled under our feet stopped at a point that nobody knows.
            cancelled = self._future is not None and self._future.cancelled()
            return "lost" if cancelled else "raised", _message(describe(error))
        try:
            return "returned", tool._encode_result(result)
        except Exception as error:
            return "unsendable", _message(f"{tool.name} ran, but its result is lost: {error}")
