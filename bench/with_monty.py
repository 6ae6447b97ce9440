"""The benchmarks on Monty. It interprets a subset of Python, in a pool of worker processes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import work
from pydantic_monty import CollectString, Monty
from work import Rounds

_CALLS_MAX = 1_000_000


def _feed(session: Any, code: str, *tools: Callable[..., object]) -> str:
    printed = CollectString()
    lookup = {tool.__name__: tool for tool in tools}
    session.feed_run(code, external_lookup=lookup, print_callback=printed)
    return str(printed.output)


def _run_fresh(pool: Any, code: str, *tools: Callable[..., object]) -> str:
    with pool.checkout(limits={"max_suspensions": _CALLS_MAX}) as session:
        return _feed(session, code, *tools)


def cold(count: int) -> Rounds:
    argv = [str(work.VENVS / "monty/bin/monty"), "-c", work.PRINT]
    return work.time_each(count, lambda: work.output_of(*argv), work.ONE)


def ready(count: int) -> Rounds:
    with Monty() as pool:
        yield from work.time_each(count, lambda: _run_fresh(pool, work.PRINT), work.ONE)


def batch(count: int, code: str = work.PRINT) -> Rounds:
    with Monty(max_processes=work.CORES) as pool:
        yield from work.on_all_cores(count, lambda: _run_fresh(pool, code))


def pandas(count: int) -> Rounds:
    return batch(count, work.FRAME)


def turn(count: int) -> Rounds:
    with Monty() as pool, pool.checkout() as session:
        yield from work.back_to_back(count, lambda: _feed(session, work.PRINT), work.ONE)


def _with_tool(program: str, tool: Callable[..., object]) -> Rounds:
    with Monty() as pool:
        yield from work.self_timed(program, lambda code: _run_fresh(pool, code, tool))


def call(count: int) -> Rounds:
    return _with_tool(work.calls_program(count), work.get_invoice)


def result(count: int) -> Rounds:
    return _with_tool(work.ledger_program(), work.get_ledger)


def memory(count: int) -> Rounds:
    def open_one(pool: Any, stack: contextlib.ExitStack) -> None:
        work.expect(_feed(stack.enter_context(pool.checkout()), work.PRINT), work.ONE)

    return work.memory_of_each(count, open_one, lambda: Monty(max_processes=count))
