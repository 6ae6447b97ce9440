"""A process's one connection to `cloche rpc`. See docs/internals/protocols.md."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import itertools
import json
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

from .._errors import ConfigError, SandboxError, file_error
from ._binary import starting
from ._settings import serialise
from ._writer import PipeWriter

PROTOCOL = 1
_LINE_MAX = 64 << 20
_EXIT_WAIT_S = 5


@dataclasses.dataclass(frozen=True)
class Event:
    header: dict[str, Any]
    blobs: Sequence[bytes] = ()

    @property
    def name(self) -> str:
        return str(self.header["event"])

    @property
    def is_last(self) -> bool:
        return self.name in ("result", "done", "error")

    def raise_if_error(self) -> None:
        if "errno" in self.header:
            raise file_error(self.header["errno"], self.header["message"])
        if self.name == "error":
            kind = ConfigError if self.header["kind"] == "config" else SandboxError
            raise kind(self.header["message"])


Listener = Callable[[Event], None]


def _read_event(stream: BinaryIO) -> Event | None:
    line = stream.readline()
    if not line.endswith(b"\n"):
        return None
    header = json.loads(line.decode())
    sizes = header.get("blobs", ())
    blobs = [stream.read(size) for size in sizes]
    return Event(header, blobs) if sum(map(len, blobs)) == sum(sizes) else None


class Engine:
    """A running engine. Its input is its lifeline: when that closes, every sandbox ends."""

    def __init__(self) -> None:
        with starting() as (binary, on_failure), contextlib.ExitStack() as theirs:
            their_input, lifeline = os.pipe()
            theirs.callback(os.close, their_input)
            on_failure.callback(os.close, lifeline)
            events, their_output = os.pipe()
            theirs.callback(os.close, their_output)
            on_failure.callback(os.close, events)
            os.set_blocking(their_output, False)
            # In a session of its own, so that Ctrl-C reaches only the caller.
            self._process = subprocess.Popen(
                [binary, "rpc", "--caller", str(os.getpid())],
                stdin=their_input,
                stdout=their_output,
                cwd="/",
                start_new_session=True,
            )
        self.uid = os.geteuid()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._listeners: dict[int, Listener] = {}
        self._failure: Event | None = None
        self._outbox = PipeWriter(lifeline)
        threading.Thread(target=self._read, args=[events], name="cloche-read", daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._failure is None and self._process.poll() is None

    def new_id(self) -> int:
        return next(self._ids)

    def begin(self, header: Mapping[str, Any], blobs: Sequence[bytes], listener: Listener) -> None:
        """Send a request. `listener` gets its events on another thread, and must not block."""
        message = self._frame(header, blobs)
        with self._lock:
            failure = self._failure
            if not failure:
                self._listeners[header["id"]] = listener
        if failure:
            listener(failure)
        else:
            self._outbox.put(message)

    def is_listening(self, request_id: int) -> bool:
        return request_id in self._listeners

    def send(self, header: Mapping[str, Any], *blobs: bytes) -> None:
        self._outbox.put(self._frame(header, blobs))

    def close(self) -> None:
        self._outbox.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)

    def drop_lifeline(self) -> None:
        """Close this process's hold on the engine."""
        self._outbox.drop()

    @staticmethod
    def _frame(header: Mapping[str, Any], blobs: Sequence[bytes]) -> list[bytes]:
        line = serialise({**header, "blobs": [len(blob) for blob in blobs]}) + "\n"
        if len(line) > _LINE_MAX:  # the engine could not say whose it was, and would fail them all
            raise ConfigError(f"the settings and history are over the limit of {_LINE_MAX} bytes")
        return [line.encode(), *blobs]

    def _read(self, fd: int) -> None:
        try:
            with open(fd, "rb") as stream:
                self._dispatch_all(stream)
            reason = f"the engine ended unexpectedly (status {self._process.wait()})"
        except Exception as error:
            reason = f"the engine failed: {error}"
        self._outbox.put(None)
        with self._lock:
            self._failure = Event({"event": "error", "kind": "sandbox", "message": reason})
            listeners, self._listeners = self._listeners, {}
        for listener in listeners.values():
            listener(self._failure)
        self._process.wait()

    def _dispatch_all(self, stream: BinaryIO) -> None:
        hello = _read_event(stream)
        if hello and hello.header.get("protocol") != PROTOCOL:
            raise SandboxError(f"it is version {hello.header.get('version')}, and not this SDK's")
        while event := _read_event(stream):
            if event.header["id"] is None:  # it cannot tell which request it could not read
                raise SandboxError(event.header["message"])
            take = self._listeners.pop if event.is_last else self._listeners.get
            listener = take(event.header["id"], None)
            if listener:
                listener(event)
            del event, listener


class _Shared:
    """Starts an engine on first use, and another if that one is lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._inherited: list[Engine] = []
        atexit.register(self._close)
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._leave_to_parent,
        )

    def get(self) -> Engine:
        with self._lock:
            # A caller that has given up root must not go on using root's engine.
            if self._engine and not (self._engine.is_alive and self._engine.uid == os.geteuid()):
                self._close()
            self._engine = self._engine or Engine()
            return self._engine

    def _close(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None

    def _leave_to_parent(self) -> None:
        if self._engine:
            self._engine.drop_lifeline()
            self._inherited.append(self._engine)  # its clean-up is not ours to run
            self._engine = None
        self._lock.release()


shared_engine = _Shared().get
