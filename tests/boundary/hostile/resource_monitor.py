"""An engine whose guest misbehaves: what it spends, and whether its other sandbox still works."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from fake_guest import BINARIES

import cloche
from cloche._transport._engine import shared_engine

FIGURES = {}
# By default ASan's quarantine holds 256 MiB of freed memory. And what leaves the quarantine stays
# resident, for later blocks of the same size class, so a flood of frames that come in many sizes
# would add up to a whole quarantine for each class to the engine's peak.
ASAN_KEEPS_LITTLE = "quarantine_size_mb=16:allocator_release_to_os_interval_ms=0"


@cloche.tool(read_only=True)
def successor(n: int) -> int:
    return n + 1


class MonitoredEngine:
    """`allowed_mib` bounds the engine's peak. A test may raise it."""

    def __init__(self, build, name, pause_s=0.05):
        self.is_sanitized, self.allowed_mib, self.turns = build == "sanitized", 32, 0
        self._binary, self._name, self._pause_s = BINARIES[build], name, pause_s

    def __enter__(self):
        asan = f"{os.environ.get('ASAN_OPTIONS', '')}:{ASAN_KEEPS_LITTLE}"
        with mock.patch.dict(os.environ, CLOCHE_BINARY=str(self._binary), ASAN_OPTIONS=asan):
            self._engine = shared_engine()
        assert Path(f"/proc/{self._engine.pid}/exe").samefile(self._binary)
        self._other_sandbox = cloche.Sandbox(tools=[successor], timeout=600, templates=False)
        self._other_sandbox.run("n = 0")
        self._over = threading.Event()
        self._threads = ThreadPoolExecutor()
        self._working = self._threads.submit(self._work)
        return self

    def __exit__(self, *details):
        try:
            self._over.set()
            self._threads.shutdown()
            self._working.result()
            self._take_turn()
            assert shared_engine() is self._engine
            status, loop_s = Path(f"/proc/{self._engine.pid}/status").read_text(), self.loop_s()
        finally:
            self._other_sandbox.close()
            self._engine.close()
            exit_code = self._engine._process.wait(120)
            while self._engine.is_alive:
                time.sleep(0.001)
        assert exit_code == 0  # a sanitizer's finding would change this
        peak_mib = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        if not self.is_sanitized:
            FIGURES[self._name] = peak_mib, loop_s
        assert peak_mib < (128 + 3 * self.allowed_mib if self.is_sanitized else self.allowed_mib)

    def loop_s(self):
        """The CPU time of the thread that all sandboxes share."""
        pid = self._engine.pid
        return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9

    def cpu_s(self):
        return time.clock_gettime(~self._engine.pid << 3 | 2)  # as clock_getcpuclockid makes it

    def _take_turn(self):
        result = self._other_sandbox.run("n = successor(n); n")
        self.turns += 1
        assert (result.value, result.notes) == (self.turns, []), str(result)

    def _work(self):
        while not self._over.wait(self._pause_s):
            self._take_turn()
