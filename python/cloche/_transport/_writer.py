"""The writing end of the pipe to the engine."""

from __future__ import annotations

import contextlib
import fcntl
import os
import queue
import select
import threading
from collections.abc import Sequence

_PIPE_BYTES = 256 << 10  # what the engine reads at a time
_F_SETPIPE_SZ = 1031  # which Python 3.9 does not name


class PipeWriter:
    """Writes whole messages to a pipe, in order, and never blocks their sender.

    A message of up to PIPE_BUF bytes is written by its sender, because the kernel writes it
    atomically. A background thread writes longer ones, so that a KeyboardInterrupt cannot leave
    half of a message in the pipe.
    """

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._lock = threading.RLock()  # a finaliser can send in the middle of a send
        self._queue: queue.SimpleQueue[Sequence[bytes] | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # while these differ, only the thread may write
        os.set_blocking(fd, False)
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, _F_SETPIPE_SZ, _PIPE_BYTES)
        threading.Thread(target=self._write_all, name="cloche-write", daemon=True).start()

    def put(self, parts: Sequence[bytes] | None) -> None:
        """Send a message. None closes the pipe once the queued messages have been written."""
        if self._fd < 0:  # in a fork, the lock may never be released
            return
        with self._lock:
            if parts is None or not self._write_at_once(parts):
                self._queued += 1
                self._queue.put(parts)

    def drop(self) -> None:
        """Close the pipe now, and discard the queued messages."""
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
