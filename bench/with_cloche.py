"""The benchmarks on Cloche. Each has the default options, and so every layer."""

from __future__ import annotations

import contextlib
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import work
from work import Rounds

import cloche

_RUNS_BESIDE_OPEN = 300
_READY_WAIT_S = 30


def _output(result: cloche.Result) -> str:
    if result.status != "ok":
        raise RuntimeError(str(result)[-300:])
    return result.stdout


def _map(pool: cloche.Pool, code: str, count: int) -> list[str]:
    return [_output(each) for each in pool.map(itertools.repeat(code, count))]


def command(count: int) -> Rounds:
    return work.time_each(count, lambda: work.output_of(work.CLOCHE, "exec", "--", "true"), "")


def cold(count: int) -> Rounds:
    argv = [work.CLOCHE, "run", "-c", work.PRINT]
    return work.time_each(count, lambda: work.output_of(*argv), work.ONE)


def _wait_until_ready(pool: cloche.Pool) -> None:
    deadline = time.monotonic() + _READY_WAIT_S
    work.pause()
    while not pool.ready:
        if time.monotonic() > deadline:
            raise TimeoutError("the pool has no sandbox ready")
        work.pause()


def ready(count: int) -> Rounds:
    with cloche.Pool() as pool:
        yield from work.time_each(
            count, lambda: _output(pool.run(work.PRINT)), work.ONE, lambda: _wait_until_ready(pool)
        )


def _in_new_pools(count: int, code: str, preload: Sequence[str]) -> Rounds:
    def run_all(count: int) -> list[str]:
        with cloche.Pool(size=work.CORES, preload=preload) as pool:
            return _map(pool, code, count)

    return work.time_batch(count, run_all)


def batch(count: int) -> Rounds:
    return _in_new_pools(count, work.PRINT, [])


def pandas(count: int) -> Rounds:
    return _in_new_pools(count, work.FRAME, ["pandas"])


def turn(count: int) -> Rounds:
    with cloche.Sandbox() as box:
        yield from work.back_to_back(count, lambda: _output(box.run(work.PRINT)), work.ONE)


def _with_tool(program: str, function: Callable[..., object], calls: int) -> Rounds:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder  # for the log's key
        audit = Path(folder, "audit.jsonl")
        gate = cloche.Gate([cloche.tool(read_only=True)(function)], audit=audit)

        def run(program: str) -> str:
            result = cloche.run(program, gate=gate)
            output = _output(result)
            records = [line for line in audit.read_text().splitlines() if result.id in line]
            work.expect(sum('"event":"outcome"' in line for line in records), calls)
            return output

        yield from work.self_timed(program, run)


def call(count: int) -> Rounds:
    return _with_tool(work.calls_program(count), work.get_invoice, count + 1)


def result(count: int) -> Rounds:
    return _with_tool(work.ledger_program(), work.get_ledger, 1)


def _open_one(pool: cloche.Pool, stack: contextlib.ExitStack) -> None:
    box = stack.enter_context(pool.sandbox())
    work.expect(_output(box.run(work.PRINT)), work.ONE)


def memory(count: int) -> Rounds:
    return work.memory_of_each(count, _open_one, cloche.Pool)


def download(count: int) -> Rounds:
    with work.download_server() as port:

        def run(program: str) -> str:
            names = {"files": "127.0.0.1"}
            return _output(cloche.run(program, allow_hosts=[f"files:{port}"], extra_hosts=names))

        yield from work.self_timed(work.download_program("files", port), run)


def _batch_beside(open_count: int) -> list[float]:
    with cloche.Pool(size=work.CORES) as pool, contextlib.ExitStack() as stack:
        for _ in range(open_count):
            _open_one(pool, stack)
        return next(work.time_batch(_RUNS_BESIDE_OPEN, lambda count: _map(pool, work.PRINT, count)))


def crowd(count: int) -> Rounds:
    while True:
        yield _batch_beside(count)


def endurance(count: int) -> Rounds:
    with cloche.Pool(size=work.CORES) as pool:
        _wait_until_ready(pool)
        yield from work.time_batch(count, lambda count: _map(pool, work.PRINT, count))
