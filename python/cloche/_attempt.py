"""The journal of the effects that a run and its retries have made."""

from __future__ import annotations

import collections
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ._errors import ConfigError
from ._per_process import PerProcess
from ._transport._request import Request

_RECENT_MAX = 1000
_RECENT_BYTES_MAX = 256 << 20


class Attempt:
    """Records the effects of a run as they happen, so that no retry repeats one.

    Pass the same Attempt as `resume` to the first run and to each retry. It keeps what was done
    even if the run raises, as it does for KeyboardInterrupt or a lost engine. It serves one run at
    a time, and can be pickled.
    """

    __module__ = "cloche"

    def __init__(self) -> None:
        self._locks = PerProcess(threading.RLock)
        self._chunks: list[bytes] = []
        self._revision = 0
        self._has_effects = False
        self._asks_again = False
        self._run: weakref.ref[Request[Any]] | None = None
        self._id: str | None = None  # once it has been pickled

    @property
    def _lock(self) -> threading.RLock:
        return self._locks.get()

    def ask_again(self) -> None:
        """Forget earlier denials, so that the next run may ask about those calls again."""
        self._asks_again = True

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._id = self._id or os.urandom(16).hex()
            _registry.add(self)
            return _unpickle, (self._id, self._revision, self._journal, self._asks_again)

    @property
    def _journal(self) -> bytes:
        with self._lock:
            self._chunks = [b"".join(self._chunks)]
            return self._chunks[0]

    def _begin(self, run: Request[Any], start: Callable[[bytes, bool], None]) -> None:
        """Give `start` the journal, and whether to ask again. From now on `run` may update it."""
        with self._lock:
            other = self._run and self._run()
            if other and other._is_running():
                raise ConfigError("resume: another run is resuming that one right now")
            self._run = weakref.ref(run)
            start(self._journal, self._asks_again)

    def _update(
        self, run: Request[Any], chunk: bytes, *, is_whole: bool, has_effects: bool
    ) -> None:
        with self._lock:
            if not self._run or self._run() is not run:  # a later run has taken over
                return
            self._add(chunk, is_whole=is_whole)
            self._has_effects |= has_effects
        if is_whole and self._id:
            _registry.keep_alive(self)

    def _add(self, chunk: bytes, *, is_whole: bool) -> None:
        with self._lock:
            if is_whole:
                self._chunks, self._asks_again = [], False
            self._chunks.append(chunk)
            self._revision += 1


def attempt_from(journal: bytes) -> Attempt:
    attempt = Attempt()
    attempt._chunks = [journal]
    return attempt


class Conversation:
    """The SDK's side of the turns that an open sandbox runs with `resume="previous"`."""

    def __init__(self) -> None:
        #: The engine keeps the conversation's effects. This copy is for its successor.
        self.backup = Attempt()
        # The turns that a later one may repair, each with the revision that it ended at.
        self._unfinished: weakref.WeakKeyDictionary[Attempt, int] = weakref.WeakKeyDictionary()

    def end_turn(
        self, attempt: Attempt, journal: bytes, *, has_effects: bool, is_unfinished: bool
    ) -> None:
        """Give its effects to the turns that this one repaired, so that none repeats them."""
        repaired = self._unfinished if has_effects else {}
        for earlier, revision in list(repaired.items()):
            with earlier._lock:
                del repaired[earlier]
                if earlier._revision == revision:  # or else it has been resumed elsewhere
                    earlier._add(journal, is_whole=True)
                    if is_unfinished:
                        repaired[earlier] = earlier._revision
        if is_unfinished:
            self._unfinished[attempt] = attempt._revision


class _AttemptRegistry:
    """Makes all the pickles of one Attempt load as the same object within a process.

    A task queue's worker may load the same pickle for each retry, and hold no reference in between.
    The most recently resumed attempts are therefore kept alive here.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_id: weakref.WeakValueDictionary[str | None, Attempt]
        self._by_id = weakref.WeakValueDictionary()
        self._recent: collections.OrderedDict[Attempt, int] = collections.OrderedDict()
        os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def add(self, attempt: Attempt) -> Attempt:
        """Register an attempt, or return the one that already has its id."""
        with self._lock:
            return self._by_id.setdefault(attempt._id, attempt)

    def keep_alive(self, attempt: Attempt) -> None:
        with self._lock:
            self._recent[attempt] = sum(map(len, attempt._chunks))
            self._recent.move_to_end(attempt)
            while len(self._recent) > _RECENT_MAX or sum(self._recent.values()) > _RECENT_BYTES_MAX:
                self._recent.popitem(last=False)


_registry = _AttemptRegistry()


def _unpickle(identity: str, revision: int, journal: bytes, asks_again: bool) -> Attempt:
    """Stored pickles name this function, so its module, name and parameters must stay."""
    fresh = Attempt()
    fresh._id, fresh._revision = identity, -1
    attempt = _registry.add(fresh)
    with attempt._lock:
        if revision > attempt._revision:
            attempt._chunks, attempt._revision = [journal], revision
            attempt._asks_again = asks_again
    return attempt
