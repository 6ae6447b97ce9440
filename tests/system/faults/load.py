"""Workloads from several threads at once, while something is killed at random moments."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import leaks
from workloads import Workload, assert_works

from support.common import wait_until


class Load:
    """Each of `runs` has a thread. Between kills they are held, and each must then work at once."""

    def __init__(self, counter, runs):
        self.counter, self.runs, self.workloads = counter, runs, []
        self._threads = ThreadPoolExecutor(len(runs))

    def _repeat(self, run, stop):
        while not stop.is_set():
            self.workloads.append(Workload(self.counter, run))

    def _on_each(self, function, *args):
        return [self._threads.submit(function, run, *args) for run in self.runs]

    @contextlib.contextmanager
    def _going(self):
        working = self._on_each(self._repeat, stop := threading.Event())
        try:
            yield
        finally:
            stop.set()
            for each in working:
                each.result(2 * leaks.WAIT_LIMIT_S)

    def _check_recovery(self):
        """Returns how long that took."""
        start = time.monotonic()
        for each in self._on_each(lambda run: assert_works(self.counter, run)):
            each.result(2 * leaks.WAIT_LIMIT_S)
        return time.monotonic() - start

    def run_with_faults(self, kill_one, cause, rounds, rng, outcome_counts, restore=None):
        """`kill_one()` returns whether it has killed. Any failure must name `cause`."""
        try:
            pace = self._check_recovery()
            for _ in range(rounds):
                with self._going():
                    time.sleep(rng.uniform(0, 1.5 * pace))
                    wait_until(kill_one, leaks.WAIT_LIMIT_S)
                    outcome_counts["kills"] += 1
                    if restore:
                        restore()
                pace = min(pace, self._check_recovery())
        finally:
            self._threads.shutdown(wait=False)
        payments = self.counter.payments()
        outcome_counts.update(workload.judge(payments, cause) for workload in self.workloads)
        self.counter.check_log()


def one_of(rng, find):
    """Return a function that kills one of the pids that `find` gives."""
    return lambda: (found := find()) and leaks.kill(rng.choice(found))
