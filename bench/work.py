"""The workloads that Cloche, its baselines and its peers are given, and how they are timed.

A benchmark is a generator. It is told how many runs make a round, and yields each round's samples:
seconds, or bytes for memory. It raises if a result is wrong.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import http.server
import os
import random
import subprocess
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Rounds = Generator[list[float], None, None]

ROOT = Path(__file__).resolve().parent.parent
VENVS = ROOT / "build/bench"
CLOCHE = str(ROOT / os.environ.get("CLOCHE_BINARY", "build/release/src/cloche"))
CORES = len(os.sched_getaffinity(0))
PAUSE_S = 0.02

PRINT = "print(1)"
FRAME = """\
import pandas
frame = pandas.DataFrame({"key": [0, 1, 0, 1], "amount": [1, 2, -2, 0]})
print(frame["amount"].sum())
"""
ONE = "1\n"  # what both of those print
IDLE = "import sys; print(1, flush=True); sys.stdin.read()"

LEDGER_ROWS = 212_000  # 20 MB as JSON without spaces
DOWNLOAD_BYTES = 256 << 20


def python_of(venv: str) -> str:
    return str(VENVS / venv / "bin/python")


def image() -> str:
    """The local image's name. It must exist, or a peer would try to pull it."""
    name = os.environ["BENCH_IMAGE"]
    subprocess.run(["docker", "image", "inspect", name], check=True, capture_output=True)
    return name


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise RuntimeError(f"expected {wanted!r:.100}, and got {got!r:.200}")


def output_of(*argv: str) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"exit code {done.returncode}: {done.stderr.decode()[-200:]}")
    return done.stdout.decode()


def pause() -> None:
    """Let the kernel finish cleaning up after the last run, so that the next is not slowed."""
    time.sleep(PAUSE_S)


def seconds(run: Callable[[], object], wanted: object) -> float:
    start = time.perf_counter()
    got = run()
    elapsed = time.perf_counter() - start
    expect(got, wanted)
    return elapsed


def time_each(
    count: int, run: Callable[[], object], wanted: object, before: Callable[[], object] = pause
) -> Rounds:
    """Time each run. The first only warms the caches."""

    def sample() -> float:
        before()
        return seconds(run, wanted)

    sample()
    while True:
        yield [sample() for _ in range(count)]


def back_to_back(count: int, run: Callable[[], object], wanted: object) -> Rounds:
    return time_each(count, run, wanted, before=lambda: None)


def time_batch(count: int, run_all: Callable[[int], Sequence[str]]) -> Rounds:
    """Time a whole batch, and divide."""
    while True:
        yield [seconds(lambda: run_all(count), [ONE] * count) / count]


def on_all_cores(count: int, run: Callable[[], str]) -> Rounds:
    def run_all(count: int) -> list[str]:
        with ThreadPoolExecutor(CORES) as threads:
            return list(threads.map(lambda _: run(), range(count)))

    expect(run(), ONE)
    return time_batch(count, run_all)


def self_timed(program: str, run: Callable[[str], str]) -> Rounds:
    """For a program that checks its own result, and then prints its seconds."""
    while True:
        yield [float(run(program))]


def get_invoice(invoice_id: str) -> dict[str, Any]:
    """Return one invoice."""
    return {"id": invoice_id, "amount": 1250, "currency": "EUR", "paid": True}


@functools.cache
def ledger() -> list[dict[str, Any]]:
    return [
        {
            "id": f"INV-{n:06}",
            "customer": f"Customer number {n % 977:04}",
            "amount": 1000.25 + n % 9000,
            "lines": 10 + n % 90,
            "paid": n % 3 == 0,
        }
        for n in range(LEDGER_ROWS)
    ]


def get_ledger() -> list[dict[str, Any]]:
    """Return every invoice."""
    return ledger()


def calls_program(count: int) -> str:
    return f"""\
import time
wanted = {get_invoice("INV-7")!r}
assert get_invoice("INV-7") == wanted
start = time.perf_counter()
for _ in range({count}):
    assert get_invoice("INV-7") == wanted
print((time.perf_counter() - start) / {count})
"""


def ledger_program() -> str:
    return f"""\
import time
start = time.perf_counter()
rows = get_ledger()
elapsed = time.perf_counter() - start
assert len(rows) == {LEDGER_ROWS} and rows[-1] == {ledger()[-1]!r}
assert sum(row["amount"] for row in rows) == {sum(row["amount"] for row in ledger())!r}
print(elapsed)
"""


@functools.cache
def _download() -> bytes:
    return random.Random(0).randbytes(1 << 20) * (DOWNLOAD_BYTES >> 20)


class _Download(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(DOWNLOAD_BYTES))
        self.end_headers()
        self.wfile.write(_download())

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextlib.contextmanager
def download_server() -> Iterator[int]:
    """Serve on loopback, and give the port."""
    with http.server.HTTPServer(("127.0.0.1", 0), _Download) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def download_program(host: str, port: int) -> str:
    """Its memory is touched before the clock starts, and hashed after it stops."""
    return f"""\
import encodings.idna, hashlib, http.client, time
body = bytearray(b"x") * {DOWNLOAD_BYTES}
start = time.perf_counter()
link = http.client.HTTPConnection({host!r}, {port})
link.request("GET", "/")
got = link.getresponse().readinto(body)
elapsed = time.perf_counter() - start
link.close()
assert got == len(body)
assert hashlib.sha256(body).hexdigest() == {hashlib.sha256(_download()).hexdigest()!r}
print(elapsed)
"""


def _process_tree(pid: int) -> Iterator[int]:
    yield pid
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for child in listing.read_text().split():
                yield from _process_tree(int(child))


def _pss_bytes(pid: int) -> int:
    try:
        words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(words[words.index("Pss:") + 1]) << 10


def memory_of_each(
    count: int,
    open_one: Callable[[Any, contextlib.ExitStack], object],
    new_pool: Callable[[], Any] = contextlib.nullcontext,
) -> Rounds:
    """Open `count` sandboxes. Divide the PSS of all child processes, plus this one's growth."""
    while True:
        with new_pool() as pool, contextlib.ExitStack() as stack:
            before = _pss_bytes(os.getpid())
            for _ in range(count):
                open_one(pool, stack)
            sizes = [size for size in map(_pss_bytes, _process_tree(os.getpid())) if size]
        if len(sizes) <= count:
            raise RuntimeError(f"only {len(sizes) - 1} processes were found for {count} sandboxes")
        yield [(sum(sizes) - before) / count]
