"""An engine under attack: what it spends, and whether its other sandbox goes on working."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloche
from cloche._engine import shared_engine

FIGURES = {}
# Freed memory is held back, and each allocation is padded.
SANITIZED = b"__asan_init" in Path(os.environ["CLOCHE_BINARY"]).read_bytes()


@cloche.tool(read_only=True)
def successor(n: int) -> int:
    return n + 1


class Watched:
    """`allowed_mib` bounds the engine's peak. A test may raise it."""

    def __init__(self, name):
        self.name, self.allowed_mib, self.turns, self.stall = name, 32, 0, 0

    def __enter__(self):
        self._engine = shared_engine()
        self._neighbour = cloche.Sandbox(tools=[successor], timeout=600)
        self._neighbour.run("n = 0")
        self._over = threading.Event()
        self._threads = ThreadPoolExecutor()
        self._chores = [self._threads.submit(chore) for chore in (self._work, self._ping)]
        return self

    def __exit__(self, *details):
        try:
            self._over.set()
            self._threads.shutdown()
            for chore in self._chores:
                chore.result()
            self._take_turn()
            assert shared_engine() is self._engine
            status = Path(f"/proc/{self._engine.pid}/status").read_text()
        finally:
            self._neighbour.close()
            self._engine.close()
        assert self._engine._process.wait(120) == 0  # a sanitizer's finding would change this
        peak_mib = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        FIGURES[self.name] = peak_mib, self.stall
        assert peak_mib < (128 + 3 * self.allowed_mib if SANITIZED else self.allowed_mib)

    def _take_turn(self):
        result = self._neighbour.run("n = successor(n); n")
        self.turns += 1
        assert (result.value, result.notes) == (self.turns, []), str(result)

    def _work(self):
        while not self._over.wait(0.05):
            self._take_turn()

    def _loop_seconds(self):
        pid = self._engine.pid
        return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9

    def _ping(self):
        """No stall is longer than what the loop's thread spends between two answers."""
        last = self._loop_seconds()
        while not self._over.wait(0.005):
            self._neighbour.stats()
            before, last = last, self._loop_seconds()
            self.stall = max(self.stall, last - before)
