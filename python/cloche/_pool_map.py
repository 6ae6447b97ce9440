"""The runs of one `Pool.map`."""

from __future__ import annotations

import contextlib
import itertools
import os
import queue
from collections.abc import Iterator

from ._errors import Error, SandboxError
from ._job import MAP_LOOKAHEAD, Job, JobLike, JobOutcome, as_job
from ._pool_core import PoolBase
from ._pool_slots import Claim
from ._run import Run
from ._transport._engine import Event
from ._transport._request import CANCEL_WAIT_S


class PoolMap:
    """The thread that iterates over the results also starts the runs and handles their events.

    A KeyboardInterrupt can come between any two steps. So a claim or a run is recorded before it
    is begun, and the clean-up asks the engine's connection which runs are really under way.
    """

    def __init__(self, pool: PoolBase, jobs: Iterator[JobLike]) -> None:
        self._pool, self._jobs = pool, jobs
        # None says that a claim has been granted.
        self._events: queue.SimpleQueue[tuple[int, Event] | None] = queue.SimpleQueue()
        self._claims: dict[int, Claim] = {}
        self._running: dict[int, Run] = {}
        self._outcomes: dict[int, JobOutcome] = {}
        self._started = 0
        self._is_exhausted = False

    def _start(self, index: int, job: Job) -> None:
        events = self._events
        try:
            run = self._running[index] = self._pool._new_run(job, self._claims[index])
            run.start(lambda event: events.put((index, event)), None)
        except Error as error:
            self._forget(index)
            self._outcomes[index] = error

    def _forget(self, index: int) -> None:
        if claim := self._claims.get(index):
            claim.end()
            del self._claims[index]
        self._running.pop(index, None)

    def _has_slot(self, index: int) -> bool:
        if index not in self._claims:
            events = self._events
            self._claims[index] = self._pool._new_claim(lambda: events.put(None))
            self._claims[index].request()
        return self._claims[index].is_granted

    def _start_more(self, wanted: int) -> None:
        end = wanted + MAP_LOOKAHEAD * self._pool.size
        while not self._is_exhausted and self._started < end and self._has_slot(self._started):
            try:
                job = as_job(next(self._jobs))
            except StopIteration:
                self._is_exhausted = True
                self._forget(self._started)
                return
            self._started += 1
            self._start(self._started - 1, job)

    def _handle_next_event(self) -> None:
        if not (item := self._events.get()):
            return
        index, event = item
        run = self._running[index]
        if event.is_last:
            self._forget(index)
        try:
            run.handle(event)
            if event.is_last:
                event.raise_if_error()
                self._outcomes.setdefault(index, run.build_result(event))
        except Exception as error:
            self._outcomes.setdefault(index, error)
            run.cancel()

    def _outcome(self, index: int, owner_pid: int) -> JobOutcome | None:
        """Wait for the outcome of the job with this index. Return None if there is no such job."""
        while os.getpid() == owner_pid:
            self._start_more(index)
            if index in self._outcomes and index not in self._running:
                self._forget(self._started)  # the caller may need that slot before it comes back
                return self._outcomes.pop(index)
            if index == self._started and self._is_exhausted:
                return None
            self._handle_next_event()
        raise SandboxError("a map belongs to the process that began it, not to its fork")

    def _cancel_all(self) -> None:
        try:
            for run in self._running.values():
                run.cancel()
            with contextlib.suppress(queue.Empty):
                while any(run._is_running() for run in self._running.values()):
                    self._events.get(timeout=CANCEL_WAIT_S)
        finally:
            for claim in reversed(self._claims.values()):
                claim.end()

    def results(self, return_exceptions: bool) -> Iterator[JobOutcome]:
        owner_pid = os.getpid()
        try:
            for index in itertools.count():
                if (outcome := self._outcome(index, owner_pid)) is None:
                    return
                if isinstance(outcome, Exception) and not return_exceptions:
                    raise outcome
                yield outcome
        finally:
            if os.getpid() == owner_pid:
                self._cancel_all()
