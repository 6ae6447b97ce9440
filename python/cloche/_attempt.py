"""What a run and its retries have done, kept up to date as it happens."""

from __future__ import annotations

import collections
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from ._errors import ConfigError

_COPIES_KEPT = 1000
_COPY_BYTES_KEPT = 256 << 20


class _Run(Protocol):
    def _is_under_way(self) -> bool: ...


class Attempt:
    """Gathers the effects of a run as they happen, so that no retry repeats one.

    Pass the same Attempt as `resume` to the first run and to each retry. It keeps what was done
    even if the run raises, as it does for KeyboardInterrupt or a lost engine. It serves one run at
    a time, and can be pickled.
    """

    __module__ = "cloche"

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._pieces: list[bytes] = []
        self._revision = 0
        self._has_effects = False
        self._asks_again = False
        self._run: weakref.ref[_Run] | None = None
        self._id: str | None = None  # once it has been pickled

    def ask_again(self) -> None:
        """Forget what reviewers have denied, so that the next run may put those calls to them."""
        self._asks_again = True

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._id = self._id or os.urandom(16).hex()
            _copies.add(self)
            return _unpickle, (self._id, self._revision, self._journal, self._asks_again)

    @property
    def _journal(self) -> bytes:
        with self._lock:
            self._pieces = [b"".join(self._pieces)]
            return self._pieces[0]

    def _begin(self, run: _Run, start: Callable[[bytes, bool], None]) -> None:
        """Give `start` the journal, and whether to ask again. From now on `run` may update it."""
        with self._lock:
            other = self._run and self._run()
            if other and other._is_under_way():
                raise ConfigError("resume: another run is resuming that one right now")
            self._run = weakref.ref(run)
            start(self._journal, self._asks_again)

    def _update(self, run: _Run, piece: bytes, *, is_whole: bool, has_effects: bool) -> None:
        with self._lock:
            if not self._run or self._run() is not run:  # a later run has taken over
                return
            self._add(piece, is_whole=is_whole)
            self._has_effects |= has_effects
        if is_whole and self._id:
            _copies.keep(self)

    def _add(self, piece: bytes, *, is_whole: bool) -> None:
        with self._lock:
            if is_whole:
                self._pieces, self._asks_again = [], False
            self._pieces.append(piece)
            self._revision += 1


def attempt_from(journal: bytes) -> Attempt:
    attempt = Attempt()
    attempt._pieces = [journal]
    return attempt


class _Copies:
    """In one process, all the pickled copies of an Attempt are that one Attempt.

    A worker may load the same copy for each retry, and hold nothing in between. So the latest that
    were resumed are kept alive.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: weakref.WeakValueDictionary[str | None, Attempt]
        self._known = weakref.WeakValueDictionary()
        self._kept: collections.OrderedDict[Attempt, int] = collections.OrderedDict()
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def add(self, attempt: Attempt) -> Attempt:
        """Return the one with its id that came first."""
        with self._lock:
            return self._known.setdefault(attempt._id, attempt)

    def keep(self, attempt: Attempt) -> None:
        with self._lock:
            self._kept[attempt] = sum(map(len, attempt._pieces))
            self._kept.move_to_end(attempt)
            while len(self._kept) > _COPIES_KEPT or sum(self._kept.values()) > _COPY_BYTES_KEPT:
                self._kept.popitem(last=False)


_copies = _Copies()


def _unpickle(identity: str, revision: int, journal: bytes, asks_again: bool) -> Attempt:
    """Stored pickles name this function, so its module, name and parameters must stay."""
    fresh = Attempt()
    fresh._id, fresh._revision = identity, -1
    attempt = _copies.add(fresh)
    with attempt._lock:
        if revision > attempt._revision:
            attempt._pieces, attempt._revision = [journal], revision
            attempt._asks_again = asks_again
    return attempt
