"""Serves the calls that the engine makes during one request: tools, bindings and callbacks."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._gate import Gate, Settle
from ._tools._call import Call
from ._tools._executor import Invocation, describe
from ._tools._tool import Bound, Outcome, Tool
from ._transport._engine import Engine, Event, Listener

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Callback = Callable[[Any, Settle], object]


class CallServer:
    """`own` are the request's callbacks, beside those of the gate."""

    def __init__(
        self, gate: Gate, engine: Engine, request_id: int, own: dict[str, Callback]
    ) -> None:
        self._gate = gate
        self._engine = engine
        self._reply = {"op": "reply", "id": request_id}
        self._own = own
        self._context = contextvars.copy_context()
        self._open: dict[int, Invocation] = {}
        # From when a call is bound until it runs, or the engine says that it will not.
        self._bound: dict[str, Bound] = {}

    def serve(self, event: Event, deliver: Listener, loop: AbstractEventLoop | None) -> None:
        """An inline tool's work goes to `deliver`, for the thread that waits for the request."""
        header, about = event.header, event.header.get("about", {})
        for binding in about.get("released", ()):
            self._bound.pop(binding, None)
        tool = self._gate._by_name.get(header.get("tool", about.get("tool")))

        def hand_over(work: Callable[[], None]) -> None:
            deliver(Event({"event": "inline", "work": work}))

        bound = self._bound.pop(about.get("binding"), None)
        number = header["call"]
        invocation = Invocation(loop, hand_over if tool and tool.inline else None)
        self._open[number] = invocation

        def reply(outcome: str, body: bytes) -> None:
            self._open.pop(number, None)
            self._engine.send({**self._reply, "call": number, "outcome": outcome}, body)

        def work() -> None:
            reply(*self._answer(invocation, event, tool, bound))

        try:
            invocation.start(self._context, work)
        except RuntimeError as error:  # no more threads
            reply("not_done", describe(error).encode())

    def _answer(
        self, invocation: Invocation, event: Event, tool: Tool | None, bound: Bound | None
    ) -> Outcome:
        header, about, [body] = event.header, event.header.get("about", {}), event.blobs
        if tool is None:
            name = header["callback"]
            callback = self._own.get(name) or functools.partial(self._gate._call_back, name)
            return invocation.run_callback(callback, body)
        if "callback" in header:
            keep = functools.partial(self._bound.__setitem__, about["binding"])
            return invocation.bind(tool, body, keep)
        call = Call(about["key"], about["run"], about["labels"]) if "key" in about else None
        if bound:
            return invocation.run_bound(tool, bound, call)
        if "binding" in about:
            return "not_done", b"its arguments are no longer held"
        return invocation.run_tool(tool, body, call)

    def abandon(self, number: int) -> None:
        invocation = self._open.pop(number, None)
        if invocation:
            invocation.abandon()

    def close(self) -> None:
        for number in list(self._open):
            self.abandon(number)
        self._bound.clear()
