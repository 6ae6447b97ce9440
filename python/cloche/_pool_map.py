"""The runs of one `Pool.map`."""

from __future__ import annotations

import itertools
import queue
import threading
from collections.abc import Iterator

from ._errors import Error
from ._job import MAP_LOOKAHEAD, Job, JobLike, JobOutcome, as_job
from ._pool_core import PoolBase
from ._run import Run
from ._transport._engine import Event


class PoolMap:
    """The thread that iterates over the results also starts the runs and handles their events."""

    def __init__(self, pool: PoolBase, slots: threading.Semaphore, jobs: Iterator[JobLike]) -> None:
        self._pool, self._slots, self._jobs = pool, slots, jobs
        self._events: queue.SimpleQueue[tuple[int, Event]] = queue.SimpleQueue()
        self._running: dict[int, Run] = {}
        self._outcomes: dict[int, JobOutcome] = {}
        self._started = 0
        self._is_exhausted = False

    def _start(self, index: int, job: Job) -> None:
        def deliver(event: Event) -> None:
            if event.is_last:
                self._slots.release()
            self._events.put((index, event))

        try:
            run = self._pool._new_run(job)
            run.start(deliver, None)
            self._running[index] = run
        except Error as error:
            self._slots.release()
            self._outcomes[index] = error

    def _start_more(self, wanted: int) -> None:
        while not self._is_exhausted and self._started < wanted + MAP_LOOKAHEAD * self._pool.size:
            if not self._slots.acquire(blocking=self._started == wanted):
                return
            self._is_exhausted = True  # unless the next two lines give a job
            try:
                job = as_job(next(self._jobs))
            except BaseException as error:
                self._slots.release()
                if isinstance(error, StopIteration):
                    return
                raise
            self._is_exhausted = False
            self._started += 1
            self._start(self._started - 1, job)

    def _handle_next_event(self) -> None:
        index, event = self._events.get()
        run = self._running.pop(index) if event.is_last else self._running[index]
        try:
            run.handle(event)
            if event.is_last:
                event.raise_if_error()
                self._outcomes.setdefault(index, run.build_result(event))
        except Exception as error:
            self._outcomes.setdefault(index, error)
            run.cancel()

    def _outcome(self, index: int) -> JobOutcome | None:
        """Wait for the outcome of the job with this index. Return None if there is no such job."""
        while True:
            self._start_more(index)
            if index in self._outcomes and index not in self._running:
                return self._outcomes.pop(index)
            if index == self._started:
                return None
            self._handle_next_event()

    def results(self, return_exceptions: bool) -> Iterator[JobOutcome]:
        try:
            for index in itertools.count():
                if (outcome := self._outcome(index)) is None:
                    return
                if isinstance(outcome, Exception) and not return_exceptions:
                    raise outcome
                yield outcome
        finally:
            for run in self._running.values():
                run.cancel()
            while self._running:
                index, event = self._events.get()
                if event.is_last:
                    del self._running[index]
