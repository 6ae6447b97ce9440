"""The runs of one `Pool.map`."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator

from ._errors import Error
from ._job import AHEAD, Job, Outcome, Work, as_job
from ._pool_core import PoolCore
from ._run import Run
from ._transport._engine import Event


class MapRuns:
    """They are driven by the thread that iterates, and need no other."""

    def __init__(self, hold: PoolCore, slots: threading.Semaphore, jobs: Iterator[Work]) -> None:
        self._core, self._slots, self._jobs = hold, slots, jobs
        self._events: queue.SimpleQueue[tuple[int, Event]] = queue.SimpleQueue()
        self._running: dict[int, Run] = {}
        self._outcomes: dict[int, Outcome] = {}
        self._started = 0
        self._is_exhausted = False

    def _start(self, number: int, job: Job) -> None:
        def deliver(event: Event) -> None:
            if event.is_last:
                self._slots.release()
            self._events.put((number, event))

        try:
            run = self._core.run(job)
            run.start(deliver, None)
            self._running[number] = run
        except Error as error:
            self._slots.release()
            self._outcomes[number] = error

    def _start_more(self, wanted: int) -> None:
        while not self._is_exhausted and self._started < wanted + AHEAD * self._core.size:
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

    def _take_event(self) -> None:
        number, event = self._events.get()
        run = self._running.pop(number) if event.is_last else self._running[number]
        try:
            run.handle(event)
            if event.is_last:
                event.raise_if_error()
                self._outcomes.setdefault(number, run.conclude(event))
        except Exception as error:
            self._outcomes.setdefault(number, error)
            run.cancel()

    def outcome(self, number: int) -> Outcome | None:
        """Of the job at that place, or None past the last."""
        while True:
            self._start_more(number)
            if number in self._outcomes and number not in self._running:
                return self._outcomes.pop(number)
            if number == self._started:
                return None
            self._take_event()

    def abandon(self) -> None:
        for run in self._running.values():
            run.cancel()
        while self._running:
            number, event = self._events.get()
            if event.is_last:
                del self._running[number]
