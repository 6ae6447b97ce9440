"""The connection to `cloche rpc`, of which each process has one. See docs/protocols.md."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import fcntl
import itertools
import json
import os
import queue
import select
import shutil
import subprocess
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from ._errors import ConfigError, SandboxError, file_error

PROTOCOL = 1
_EXIT_WAIT_S = 5
_PIPE_BYTES = 256 << 10  # what the engine reads at a time
_F_SETPIPE_SZ = 1031  # which Python 3.9 does not name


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


def _candidates() -> Iterator[Path]:
    """Where an installer puts a command that came with this package."""
    for folder in list(Path(__file__).resolve().parents)[1:5]:
        if folder.name in ("lib", "lib64"):
            yield folder.parent / "bin" / "cloche"
    yield Path(__file__).parent.parent / "bin" / "cloche"  # pip install --target
    yield Path(sysconfig.get_path("scripts"), "cloche")


def find_binary() -> str:
    chosen = os.environ.get("CLOCHE_BINARY")
    if chosen:
        return os.path.abspath(chosen)
    found = next((str(path) for path in _candidates() if path.is_file()), shutil.which("cloche"))
    if not found:
        raise SandboxError("the cloche command is missing; reinstall Cloche, or set CLOCHE_BINARY")
    return found


@contextlib.contextmanager
def starting() -> Iterator[tuple[str, contextlib.ExitStack]]:
    """For starting the `cloche` command: gives its path, and a stack to unwind if that fails."""
    binary = "cloche"
    try:
        binary = find_binary()
        with contextlib.ExitStack() as on_failure:
            yield binary, on_failure
            on_failure.pop_all()
    except OSError as error:
        raise SandboxError(f"cannot start {binary}: {error.strerror}") from None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "total_seconds"):
        return value.total_seconds()
    raise TypeError(f"{value!r:.80} is not a number, string, list or map")


_to_json = json.JSONEncoder(default=_plain, allow_nan=False).encode


def _serialise(header: Mapping[str, Any]) -> str:
    """Return JSON, or raise a ConfigError that names the key at fault."""
    try:
        return _to_json(header)
    except (TypeError, ValueError) as error:
        for key, value in header.items():
            with contextlib.suppress(TypeError, ValueError):
                _to_json(value)
                continue
            if isinstance(value, Mapping):
                _serialise(value)
            raise ConfigError(f"{key}: {error}") from None
        raise ConfigError(str(error)) from None


def plain_copy(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings as the engine will see them, safe from later changes."""
    return dict(json.loads(_serialise(settings)))


def current_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def _read_event(stream: BinaryIO) -> Event | None:
    line = stream.readline()
    if not line.endswith(b"\n"):
        return None
    header = json.loads(line.decode())
    sizes = header.get("blobs", ())
    blobs = [stream.read(size) for size in sizes]
    return Event(header, blobs) if sum(map(len, blobs)) == sum(sizes) else None


class _Outbox:
    """Writes whole messages to a pipe, in order, and never makes their sender wait.

    The kernel writes a short message whole or not at all, so its sender can. A thread writes the
    others, so that no interrupt can leave half of one in the pipe.
    """

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._lock = threading.RLock()  # a finaliser can send in the middle of a send
        self._queue: queue.SimpleQueue[Sequence[bytes] | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # while these differ, the pipe is the thread's
        os.set_blocking(fd, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, _F_SETPIPE_SZ, _PIPE_BYTES)
        threading.Thread(target=self._write_all, name="cloche-write", daemon=True).start()

    def put(self, parts: Sequence[bytes] | None) -> None:
        """Send a message. None closes the pipe behind those that are waiting."""
        if self._fd < 0:  # in a fork, the lock may never be released
            return
        with self._lock:
            if parts is None or not self._write_at_once(parts):
                self._queued += 1
                self._queue.put(parts)

    def drop(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    def _write_at_once(self, parts: Sequence[bytes]) -> bool:
        if sum(map(len, parts)) > select.PIPE_BUF or self._queued != self._written:
            return False
        try:
            os.writev(self._fd, parts)
        except OSError:
            return False
        return True

    def _write_all(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            while self._write_next():
                self._written += 1
        self.drop()

    def _write_next(self) -> bool:
        parts = self._queue.get()
        if parts is None:
            return False
        os.set_blocking(self._fd, True)
        for part in parts:
            rest = memoryview(part)
            while rest:
                rest = rest[os.write(self._fd, rest) :]
        os.set_blocking(self._fd, False)
        return True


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
        self._outbox = _Outbox(lifeline)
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
        line = _serialise({**header, "blobs": [len(blob) for blob in blobs]}) + "\n"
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
