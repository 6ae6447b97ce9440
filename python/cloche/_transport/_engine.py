"""The connection to `cloche rpc`, one for each process. See docs/internals/protocols.md."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import dataclasses
import itertools
import json
import os
import queue
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

from .._errors import ConfigError, SandboxError, file_error
from ._binary import starting_binary
from ._settings import serialise
from ._writer import PipeWriter

PROTOCOL = 1
_LINE_MAX = 64 << 20
_EXIT_WAIT_S = 5


@dataclasses.dataclass(frozen=True)
class Event:
    """A message from the engine: a line of JSON, and the raw bytes that follow it."""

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
    """A running engine process. When its standard input closes, every sandbox ends."""

    def __init__(self) -> None:
        with starting_binary() as (binary, on_failure), contextlib.ExitStack() as child_fds:
            child_stdin, write_fd = os.pipe()
            child_fds.callback(os.close, child_stdin)
            on_failure.callback(os.close, write_fd)
            read_fd, child_stdout = os.pipe()
            child_fds.callback(os.close, child_stdout)
            on_failure.callback(os.close, read_fd)
            os.set_blocking(child_stdout, False)
            # In a session of its own, so that Ctrl-C reaches only the caller.
            self._process = subprocess.Popen(
                [binary, "rpc", "--caller", str(os.getpid())],
                stdin=child_stdin,
                stdout=child_stdout,
                cwd="/",
                start_new_session=True,
            )
        self.uid = os.geteuid()
        self._caller_pid = os.getpid()
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._listeners: dict[int, Listener] = {}
        self._failure: Event | None = None
        self._writer = PipeWriter(write_fd)
        threading.Thread(target=self._read, args=[read_fd], name="cloche-read", daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        # Not Popen.poll, in which a KeyboardInterrupt can leave a lock held.
        if self._failure or self._process.returncode is not None:
            return False
        try:
            return not os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the engine's caller."""
        return os.getpid() != self._caller_pid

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
            self._writer.put(message)

    def is_listening(self, request_id: int) -> bool:
        return request_id in self._listeners

    def send(self, header: Mapping[str, Any], *blobs: bytes) -> None:
        self._writer.put(self._frame(header, blobs))

    def notify(self, header: Mapping[str, Any]) -> None:
        """Send a request from a finaliser, and ignore the reply. In a fork this does nothing."""
        if not self.is_inherited:
            self.send({**header, "id": self.new_id()})

    def close(self) -> None:
        self._writer.put(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)

    def close_in_fork(self) -> None:
        """Close the inherited pipe, so that a fork does not keep its parent's engine running."""
        self._writer.drop()

    @staticmethod
    def _frame(header: Mapping[str, Any], blobs: Sequence[bytes]) -> list[bytes]:
        line = serialise({**header, "blobs": [len(blob) for blob in blobs]}) + "\n"
        if len(line) > _LINE_MAX:  # the engine could not find its id, and all requests would fail
            raise ConfigError(f"the settings and history are over the limit of {_LINE_MAX} bytes")
        return [line.encode(), *blobs]

    def _read(self, fd: int) -> None:
        try:
            with open(fd, "rb") as stream:
                self._dispatch_all(stream)
            reason = f"the engine ended unexpectedly (status {self._process.wait()})"
        except Exception as error:
            reason = f"the engine failed: {error}"
        self._writer.put(None)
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
            if event.header["id"] is None:  # the engine could not parse a request, so it has no id
                raise SandboxError(event.header["message"])
            look_up = self._listeners.pop if event.is_last else self._listeners.get
            listener = look_up(event.header["id"], None)
            if listener:
                listener(event)
            del event, listener


class _SharedEngine:
    """Starts an engine on first use, and a new one if that one dies."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._inherited: list[Engine] = []
        atexit.register(self._close)
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._after_fork_in_child,
        )

    def get(self) -> Engine:
        if engine := self._usable():
            return engine
        # On a thread of its own, so that no KeyboardInterrupt can leave an engine half started.
        started: queue.SimpleQueue[Engine | BaseException] = queue.SimpleQueue()
        _thread.start_new_thread(self._start, (started.put,))
        if isinstance(outcome := started.get(), BaseException):
            raise outcome
        return outcome

    def _usable(self) -> Engine | None:
        # A caller that has given up root must not go on using root's engine.
        engine = self._engine
        return engine if engine and engine.is_alive and engine.uid == os.geteuid() else None

    def _start(self, report: Callable[[Engine | BaseException], None]) -> None:
        try:
            with self._lock:
                if not (engine := self._usable()):
                    self._close()
                    engine = self._engine = Engine()
            report(engine)
        except BaseException as error:
            report(error)

    def _close(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None

    def _after_fork_in_child(self) -> None:
        if self._engine:
            self._engine.close_in_fork()
            self._inherited.append(self._engine)  # keep it from being finalised in the fork
            self._engine = None
        self._lock.release()


shared_engine = _SharedEngine().get
