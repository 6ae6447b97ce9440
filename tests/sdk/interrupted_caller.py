"""A caller of the SDK that is interrupted at random moments. test_interrupts.py runs it."""

import asyncio
import contextlib
import faulthandler
import gc
import itertools
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import cloche
from cloche._transport._engine import shared_engine
from support.common import wait_until
from support.isolation import descendants, is_running

MARK = "interrupted"
PROGRAM = f"""
import ctypes, os
ctypes.CDLL(None).prctl(15, b"{MARK}")  # PR_SET_NAME
for tool in pay, pay_inline, pay_async:
    tool(token := os.urandom(8).hex())
    print(token, flush=True)
"""
HANG_S = 30
SLOW_S = 4.5  # the SDK gives up waiting for the engine after 5

effects = []


def pay(token: str) -> None:
    effects.append(token)


async def pay_async(token: str) -> None:
    effects.append(token)


TOOLS = [pay, cloche.tool(pay, name="pay_inline", inline=True), pay_async]


def check(result):
    assert result.status == "ok", str(result)


def with_run(options, pools):
    check(cloche.run(PROGRAM, on_output=lambda *_: None, resume=cloche.Attempt(), **options))


def with_sandbox(options, pools):
    with cloche.Sandbox(**options) as box:
        box.write_file("data", bytes(10_000))
        check(box.run(PROGRAM))


def with_map(options, pools):
    with cloche.Pool(2, **options) as pool:
        pools.append(pool)
        check(pool.run(PROGRAM))
        for result in pool.map([PROGRAM] * 4):
            check(result)


async def with_arun(options, pools):
    check(await cloche.arun(PROGRAM, on_output=lambda *_: None, **options))


async def with_async_sandbox(options, pools):
    async with cloche.AsyncSandbox(**options) as box:
        await box.write_file("data", bytes(10_000))
        check(await box.run(PROGRAM))


async def with_async_map(options, pools):
    async with cloche.AsyncPool(2, **options) as pool:
        pools.append(pool)
        async for result in pool.map([PROGRAM] * 4):
            check(result)


FORMS = [with_run, with_sandbox, with_map, with_arun, with_async_sandbox, with_async_map]


class Interrupter:
    """A timer's signal stands in for SIGINT. A thread could send that only when it had the GIL."""

    def __init__(self):
        self.task, self.fired_at = None, None
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, self._fire)
        sys.unraisablehook = self._on_unraisable

    def arm(self, delay):
        signal.setitimer(signal.ITIMER_REAL, delay + 1e-6)

    def _fire(self, number, frame):
        self.fired_at = time.monotonic()
        if self.task and sys.version_info < (3, 11):  # where asyncio itself is not safe from one
            self.task.get_loop().call_soon_threadsafe(self.task.cancel)
        else:
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    def _on_unraisable(self, failure):
        """Python drops an interrupt that comes in a finaliser, and a user would press again."""
        if failure.exc_type is KeyboardInterrupt:
            self.arm(0.001)
        else:
            sys.__unraisablehook__(failure)


def repeat_until_interrupted(form, arguments, interrupter, delay):
    async def main():
        interrupter.task = asyncio.current_task()
        interrupter.arm(delay)
        while True:
            await form(*arguments)

    interrupter.task = None
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        if asyncio.iscoroutinefunction(form):
            asyncio.run(main())
        else:
            interrupter.arm(delay)
            while True:
                form(*arguments)
    assert time.monotonic() - interrupter.fired_at < SLOW_S, (
        "it waited for an event that never came"
    )


def seconds_for(form, options):
    started = time.monotonic()
    if asyncio.iscoroutine(returned := form(options, [])):
        asyncio.run(returned)
    return time.monotonic() - started


def is_program(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip() == MARK
    return False


def leftovers(has_ready_sandboxes):
    engine = shared_engine().pid
    running = [pid for pid in descendants(os.getpid()) if pid != engine and is_running(pid)]
    return list(filter(is_program, running)) if has_ready_sandboxes else running


def check_nothing_is_left(pools, has_ready_sandboxes):
    wait_until(lambda: not any(pool._slots.get()._holders for pool in pools))
    pools.clear()
    if leftovers(has_ready_sandboxes):
        gc.collect()  # an interrupt just before a `with` block leaves the closing to a finaliser
    wait_until(lambda: not leftovers(has_ready_sandboxes))


def main(count, seed, log, templates):
    chance, interrupter = random.Random(seed), Interrupter()
    options = {"gate": cloche.Gate(TOOLS, audit=log), "templates": templates}
    spans = {form: min(seconds_for(form, options) for _ in range(2)) for form in FORMS}
    gc.freeze()
    for number, form in zip(range(count), itertools.cycle(FORMS)):
        faulthandler.dump_traceback_later(HANG_S, exit=True)
        delay, pools = chance.uniform(0, 1.1 * spans[form]), []
        if number % 7 == 6:  # so that the interrupt comes while an engine starts
            shared_engine().close()
            delay = chance.uniform(0, 0.005)
        print(number, form.__name__, delay, file=sys.stderr)
        repeat_until_interrupted(form, (options, pools), interrupter, delay)
        check_nothing_is_left(pools, has_ready_sandboxes=templates)
    print(json.dumps(effects))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
