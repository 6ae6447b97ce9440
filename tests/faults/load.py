"""Errands from several threads at once, while something is killed at random moments."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import remains
from errands import Errand, assert_works

from support import wait_until


class Load:
    """Each of `runs` has a thread. Between kills they are held, and each must then work at once."""

    def __init__(self, till, runs):
        self.till, self.runs, self.errands = till, runs, []
        self._threads = ThreadPoolExecutor(len(runs))

    def _repeat(self, run, stop):
        while not stop.is_set():
            self.errands.append(Errand(self.till, run))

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
                each.result(2 * remains.PATIENCE_S)

    def _check_recovery(self):
        """Returns how long that took."""
        start = time.monotonic()
        for each in self._on_each(lambda run: assert_works(self.till, run)):
            each.result(2 * remains.PATIENCE_S)
        return time.monotonic() - start

    def suffer(self, strike, cause, rounds, chance, tally, mend=None):
        """`strike()` returns whether it has killed. A failure must name `cause`, if one may be."""
        try:
            pace = self._check_recovery()
            for _ in range(rounds):
                with self._going():
                    time.sleep(chance.uniform(0, 1.5 * pace))
                    wait_until(strike, remains.PATIENCE_S)
                    tally["kills"] += 1
                    if mend:
                        mend()
                pace = min(pace, self._check_recovery())
        finally:
            self._threads.shutdown(wait=False)
        payments = self.till.payments()
        tally.update(errand.judge(payments, cause) for errand in self.errands)
        self.till.check_log()


def one_of(chance, find):
    """A strike at one of the pids that `find` gives."""
    return lambda: (found := find()) and remains.kill(chance.choice(found))
