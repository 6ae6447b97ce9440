"""How much each kind of abusive client slows a quiet client of `cloche serve`.

Needs `make build`. Exits with 1 if a ratio is over the target. docs/evidence/sharing.md has the
method.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from abusive_clients import ABUSERS, TOKEN, Abuser, Client

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("CLOCHE_BINARY", str(ROOT / "build/release/src/cloche"))
CONFIG = {"tools": {"pay": {"command": ["/bin/true"]}}, "gate": {"ask": ["pay"]}}
RATIO_MAX = 3
PAUSE_SECONDS = 0.01
WARM_UP_RUNS = 20


@contextlib.contextmanager
def serving() -> Iterator[tuple[int, int]]:
    """Start a server with the default limits, and give its port and its pid."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        config.write_text(json.dumps(CONFIG))
        with subprocess.Popen(
            [BINARY, "serve", "--listen=127.0.0.1:0", "--drain-timeout=0.01", f"--config={config}"],
            env={**os.environ, "CLOCHE_TOKEN": TOKEN, "CLOCHE_REVIEWER_TOKEN": TOKEN[::-1]},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        ) as server:
            try:
                assert server.stderr
                yield int(server.stderr.readline().rpartition(b":")[2]), server.pid
            finally:
                server.terminate()


def quiet_latencies(port: int, runs: int) -> list[float]:
    seconds = []
    for number in range(runs):
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        answer = Client(port).ask("/v1/run", {"code": str(number)})
        seconds.append(time.perf_counter() - start)
        if answer.get("value") != number:
            raise SystemExit(f"the quiet client was not served: {answer}")
    return seconds


@contextlib.contextmanager
def abusing(abuser: Abuser, port: int) -> Iterator[None]:
    """Run it in another process, so that it shares no interpreter lock with the quiet client."""
    ready = multiprocessing.Event()
    process = multiprocessing.Process(target=abuser, args=(Client(port), ready.set))
    process.start()
    try:
        while not ready.wait(0.1) and process.is_alive():
            pass
        yield
        if not process.is_alive():
            raise SystemExit("the abusive client ended early")
    finally:
        process.kill()
        process.join()


def p99_ms(seconds: list[float]) -> float:
    return 1000 * sorted(seconds)[math.ceil(0.99 * len(seconds)) - 1]


def peak_mib(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024


def measure(name: str, runs: int) -> float:
    with serving() as (port, pid):
        quiet_latencies(port, WARM_UP_RUNS)
        alone = p99_ms(quiet_latencies(port, runs))
        with abusing(ABUSERS[name], port):
            beside = p99_ms(quiet_latencies(port, runs))
        ratio = beside / alone
        print(f"| {name} | {alone:.1f} | {beside:.1f} | {ratio:.1f} | {peak_mib(pid):.0f} |")
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for the clients' names")
    parser.add_argument("--runs", type=int, default=500, help="of the quiet client, each time")
    arguments = parser.parse_args()
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    print(f"load average before: {os.getloadavg()[0]:.1f}")
    print("| Beside | p99 alone, ms | p99 beside it, ms | Ratio | Server's peak, MiB |")
    print("|---|---|---|---|---|", flush=True)
    ratios = [measure(name, arguments.runs) for name in ABUSERS if re.search(arguments.only, name)]
    print(f"load average after: {os.getloadavg()[0]:.1f}")
    return int(max(ratios) > RATIO_MAX)


if __name__ == "__main__":
    sys.exit(main())
