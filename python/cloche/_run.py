"""One program in a fresh sandbox: `run` and `arun`."""

from __future__ import annotations

import codecs
import contextlib
import contextvars
import functools
import inspect
import queue
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Union

from ._calls import Call, describe
from ._engine import Event, Listener, current_folder, shared_engine
from ._errors import ConfigError
from ._gate import Gate
from ._result import Result, result_from
from ._tools import Function

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Content = Union[str, bytes]
OutputCallback = Callable[[str, str], object]

_CANCEL_WAIT_S = 5


def _as_bytes(what: str, content: Content) -> bytes:
    if isinstance(content, str):
        return content.encode(errors="surrogatepass")
    if not isinstance(content, (bytes, bytearray, memoryview)):
        raise ConfigError(f"{what} must be text or bytes, not {type(content).__name__}")
    return bytes(content)


def _gate_for(tools: Iterable[Function] | None, gate: Gate | None) -> Gate:
    if gate is None:
        return Gate(tools)
    if not isinstance(gate, Gate):
        raise ConfigError(f"gate must be a cloche.Gate, not {type(gate).__name__}")
    if tools is not None:
        raise ConfigError("give tools or gate, not both: a gate has its own tools")
    return gate


class _Run:
    """All that `run` and `arun` share. They differ only in how they wait for events."""

    def __init__(
        self,
        code: Content,
        *,
        gate: Gate,
        resume: Result | None,
        language: str,
        stdin: Content | None,
        files: Mapping[str, Content] | None,
        on_output: OutputCallback | None,
        options: Mapping[str, Any],
    ) -> None:
        if not isinstance(files or {}, Mapping):
            raise ConfigError("files must be a map from names to text or bytes")
        if on_output is not None and not callable(on_output):
            raise ConfigError("on_output must be a function of (stream, text)")
        if resume is not None and not isinstance(resume, Result):
            raise ConfigError(f"resume must be the Result of a run, not {type(resume).__name__}")
        self._gate = gate
        self._resumed = resume
        self._blobs = [
            _as_bytes("code", code),
            _as_bytes("stdin", b"" if stdin is None else stdin),
            *(_as_bytes(f"files[{name!r}]", data) for name, data in (files or {}).items()),
            *([resume._journal] if resume else []),
        ]
        self._request = {
            "op": "run",
            "cwd": current_folder(),
            "options": {**options, "python": options.get("python") or sys.executable or None},
            "language": language,
            "files": list(files or ()),
            "resume": resume is not None,
            **gate._request(),
            "output": on_output is not None,
        }
        self._on_output = on_output
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {"stdout": decoder("replace"), "stderr": decoder("replace")}
        self._context = contextvars.copy_context()
        self._calls: dict[int, Call] = {}
        self._engine = shared_engine()
        self._id = self._engine.new_id()

    def start(self, deliver: Listener, loop: AbstractEventLoop | None) -> None:
        """Calls are served as they come. Output and the ending go to `deliver`."""

        def listen(event: Event) -> None:
            if event.name == "call":
                self._serve(event, loop)
            elif event.name == "abandon":
                self._abandon(event.header["call"])
            else:
                for number in list(self._calls) if event.is_last else ():
                    self._abandon(number)
                deliver(event)

        blobs, self._blobs = self._blobs, []
        self._engine.begin({**self._request, "id": self._id}, blobs, listen)

    @property
    def is_running(self) -> bool:
        return self._engine.is_listening(self._id)

    def cancel(self) -> None:
        self._engine.send({"op": "cancel", "id": self._id})

    def show(self, event: Event) -> list[object]:
        """Pass an event's text to `on_output`, and return what that returned."""
        if not self._on_output:
            return []
        if event.is_last:
            texts = {name: each.decode(b"", final=True) for name, each in self._decoders.items()}
        else:
            stream = event.header["stream"]
            texts = {stream: self._decoders[stream].decode(event.blobs[0])}
            self._engine.send({"op": "ack", "id": self._id, "bytes": len(event.blobs[0])})
        return [self._on_output(stream, text) for stream, text in texts.items() if text]

    def _serve(self, event: Event, loop: AbstractEventLoop | None) -> None:
        number = event.header["call"]
        call = self._calls[number] = Call(loop)

        def reply(outcome: str, body: bytes) -> None:
            self._calls.pop(number, None)
            header = {"op": "reply", "id": self._id, "call": number, "outcome": outcome}
            self._engine.send(header, body)

        def work() -> None:
            if "tool" in event.header:
                reply(*call.run_tool(self._gate._by_name[event.header["tool"]], event.blobs[0]))
            else:
                callback = functools.partial(self._gate._call_back, event.header["callback"])
                reply(*call.run_callback(callback, event.blobs[0]))

        try:
            call.start(self._context, work)
        except RuntimeError as error:  # no more threads
            reply("rejected", describe(error).encode())

    def _abandon(self, number: int) -> None:
        call = self._calls.pop(number, None)
        if call:
            call.abandon()

    def conclude(self, event: Event) -> Result:
        event.raise_if_error()
        read_only = {each.name for each in self._gate.tools if each.read_only}
        return result_from(event.header["result"], event.blobs, read_only, self._resumed)


def run(
    code: Content,
    *,
    tools: Iterable[Function] | None = None,
    gate: Gate | None = None,
    resume: Result | None = None,
    language: str = "python",
    stdin: Content | None = None,
    files: Mapping[str, Content] | None = None,
    on_output: OutputCallback | None = None,
    **options: Any,
) -> Result:
    """Run a program in a fresh sandbox, which is gone afterwards.

    `tools` are the host functions that it may call, or `gate` has them, with rules. With `resume`,
    the effects that an earlier run completed are replayed and not repeated. `files` are put in the
    working folder, and `on_output(stream, text)` gets the output as it comes. `options` are the
    sandbox options, such as `timeout`, `memory_limit`, `mounts` and `labels`.

    The program's failure is a Result. Cloche's own raises ConfigError or SandboxError.
    """
    job = _Run(
        code,
        gate=_gate_for(tools, gate),
        resume=resume,
        language=language,
        stdin=stdin,
        files=files,
        on_output=on_output,
        options=options,
    )
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()
    try:
        job.start(events.put, None)
        while not (event := events.get()).is_last:
            job.show(event)
    except BaseException:
        job.cancel()
        with contextlib.suppress(queue.Empty):
            while job.is_running and not events.get(timeout=_CANCEL_WAIT_S).is_last:
                pass
        raise
    job.show(event)
    return job.conclude(event)


async def arun(
    code: Content,
    *,
    tools: Iterable[Function] | None = None,
    gate: Gate | None = None,
    resume: Result | None = None,
    language: str = "python",
    stdin: Content | None = None,
    files: Mapping[str, Content] | None = None,
    on_output: OutputCallback | None = None,
    **options: Any,
) -> Result:
    """The asyncio form of `run`. Async tools run on this loop, and `on_output` may be async.

    Cancelling the task cancels the run.
    """
    import asyncio

    job = _Run(
        code,
        gate=_gate_for(tools, gate),
        resume=resume,
        language=language,
        stdin=stdin,
        files=files,
        on_output=on_output,
        options=options,
    )
    loop = asyncio.get_running_loop()
    events: asyncio.Queue[Event] = asyncio.Queue()

    def deliver(event: Event) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            loop.call_soon_threadsafe(events.put_nowait, event)

    try:
        job.start(deliver, loop)
        while True:
            event = await events.get()
            for shown in job.show(event):
                if inspect.isawaitable(shown):
                    await shown
            if event.is_last:
                break
    except GeneratorExit:
        job.cancel()
        raise
    except BaseException:
        job.cancel()
        with contextlib.suppress(asyncio.TimeoutError):
            while (
                job.is_running
                and not (await asyncio.wait_for(events.get(), _CANCEL_WAIT_S)).is_last
            ):
                pass
        raise
    return job.conclude(event)
