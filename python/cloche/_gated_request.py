"""The base of a run and of an agent's question: a request that has a gate and a journal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from ._attempt import Attempt, Conversation
from ._call_server import Callback, CallServer
from ._errors import ConfigError
from ._gate import Gate
from ._result import Result
from ._transport._engine import Engine, Event, Listener
from ._transport._request import Request, T

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Resumable = Union[Result, Attempt]


def attempt_to_resume(resume: object) -> Attempt | None:
    if isinstance(resume, Result):
        return resume.attempt
    if resume is None or isinstance(resume, Attempt):
        return resume
    raise ConfigError(
        f"resume must be the Result of a run, or an Attempt, not {type(resume).__name__}"
    )


class GatedRequest(Request[T]):
    """A request with a gate: it serves the gate's calls, and keeps `attempt` up to date."""

    #: Set for a turn that is part of one.
    conversation: Conversation | None = None
    #: Sees each event before it is delivered, on the reader thread, and must not block.
    observer: Listener | None = None

    def __init__(
        self,
        engine: Engine,
        header: Mapping[str, Any],
        blobs: Sequence[bytes],
        gate: Gate,
        attempt: Attempt | None,
        **callbacks: Callback,
    ) -> None:
        super().__init__(engine, {**header, "resume": attempt is not None}, blobs)
        self._attempt = attempt
        self._calls = CallServer(gate, engine, self.id, callbacks)

    def start(self, deliver: Listener, loop: AbstractEventLoop | None) -> None:
        """Tool calls and journal updates are handled here. All other events go to `deliver`."""

        def listen(event: Event) -> None:
            if event.name == "call":
                self._calls.serve(event, deliver, loop)
            elif event.name == "abandon":
                self._calls.abandon(event.header["call"])
            elif event.name == "journal":
                self._update_attempt(event, is_whole=event.header["whole"])
                if self.conversation:
                    self.conversation.backup._add(event.blobs[0], is_whole=event.header["whole"])
            else:
                if "summary" in event.header:
                    self._update_attempt(event, is_whole=True)
                    self._end_turn(event)
                if event.is_last:
                    self._calls.close()
                if self.observer:
                    self.observer(event)
                deliver(event)

        def send(journal: bytes, ask_again: bool) -> None:
            self._header["ask_again"] = ask_again
            self._blobs = [*self._blobs, journal]
            Request.start(self, listen, loop)

        if self._attempt:
            self._attempt._begin(self, send)
        else:
            super().start(listen, loop)

    def _update_attempt(self, event: Event, *, is_whole: bool) -> None:
        if self._attempt:
            has_effects = bool(event.header.get("effects"))
            self._attempt._update(self, event.blobs[-1], is_whole=is_whole, has_effects=has_effects)

    def _end_turn(self, event: Event) -> None:
        if self.conversation and self._attempt:
            summary = event.header["summary"]
            self.conversation.end_turn(
                self._attempt,
                event.blobs[-1],
                has_effects=bool(summary["done"]["count"] or summary["unknown"]["count"]),
                is_unfinished=event.header["unfinished"],
            )

    def handle(self, event: Event) -> list[object]:
        if event.name != "inline":
            return self._on_event(event)
        event.header["work"]()
        return []

    def _on_event(self, event: Event) -> list[object]:
        return []
