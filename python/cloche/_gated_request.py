"""What a run and an agent's question share: a gate, and the record of their effects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from ._attempt import Attempt
from ._call_server import Callback, CallServer
from ._errors import ConfigError
from ._gate import Gate
from ._result import Result, result_from
from ._transport._engine import Engine, Event, Listener
from ._transport._request import Request, T

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Resumable = Union[Result, Attempt]


def attempt_to(resume: object) -> Attempt | None:
    if isinstance(resume, Result):
        return resume.attempt
    if resume is None or isinstance(resume, Attempt):
        return resume
    raise ConfigError(
        f"resume must be the Result of a run, or an Attempt, not {type(resume).__name__}"
    )


class GatedRequest(Request[T]):
    """A request with a gate: it serves the gate's calls, and keeps `attempt` up to date."""

    #: Also gets the journal as it changes.
    backup: Attempt | None = None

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
        """Calls are served as they come. Output and the ending go to `deliver`."""

        def listen(event: Event) -> None:
            if event.name == "call":
                self._calls.serve(event, deliver, loop)
            elif event.name == "abandon":
                self._calls.abandon(event.header["call"])
            elif event.name == "journal":
                self._record(event, is_whole=event.header["whole"])
                if self.backup:
                    self.backup._add(event.blobs[0], is_whole=event.header["whole"])
            else:
                if "summary" in event.header:
                    self._record(event, is_whole=True)
                if event.is_last:
                    self._calls.close()
                deliver(event)

        def send(journal: bytes, ask_again: bool) -> None:
            self._header["ask_again"] = ask_again
            self._blobs = [*self._blobs, journal]
            Request.start(self, listen, loop)

        if self._attempt:
            self._attempt._begin(self, send)
        else:
            super().start(listen, loop)

    def _record(self, event: Event, *, is_whole: bool) -> None:
        if self._attempt:
            has_effects = bool(event.header.get("effects"))
            self._attempt._update(self, event.blobs[-1], is_whole=is_whole, has_effects=has_effects)

    def handle(self, event: Event) -> list[object]:
        if event.name != "inline":
            return self._take(event)
        event.header["work"]()
        return []

    def _take(self, event: Event) -> list[object]:
        return []

    def _result_in(self, event: Event) -> Result:
        return result_from(event.header, event.blobs, self._attempt)
