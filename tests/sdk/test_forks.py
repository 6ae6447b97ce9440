"""A fork of the caller inherits none of the slots, locks and counts that other threads held."""

import subprocess
import sys
import textwrap

import pytest

from support.common import SDK_ENV

pytestmark = pytest.mark.once

PRELUDE = """
import asyncio, cloche, faulthandler, os, pickle, threading, traceback

entered, never = threading.Semaphore(0), threading.Event()

def hang():
    entered.release()
    never.wait()

def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()

def hold(lock):
    in_background(lambda: (lock.acquire(), hang()))
    entered.acquire()

def in_fork(function):
    if not os.fork():
        faulthandler.dump_traceback_later(20, exit=True)
        try:
            print(function(), flush=True)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""


def printed_by(script):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, env=SDK_ENV, capture_output=True, text=True)
    return done.stdout.splitlines() if done.stdout else done.stderr


def test_a_pool_whose_slots_were_all_busy_works_in_a_fork():
    script = """
        pool = cloche.Pool(2, tools=[hang])
        in_background(pool.run, "hang()")
        in_background(list, pool.map(["hang()"] * 3))
        entered.acquire(), entered.acquire()
        hold(pool._lock.get())
        in_fork(lambda: (pool.run("1").value, [each.value for each in pool.map(["2", "3", "4"])]))
    """
    assert printed_by(script) == ["(1, [2, 3, 4])"]


def test_so_does_an_async_pool():
    script = """
        pool = cloche.AsyncPool(1, tools=[hang])
        in_background(asyncio.run, pool.run("hang()"))
        entered.acquire()
        in_fork(lambda: asyncio.run(pool.run("1")).value)
    """
    assert printed_by(script) == ["1"]


def test_a_map_that_was_begun_raises_in_a_fork_and_goes_on_in_the_parent():
    script = """
        results = cloche.Pool(2).map(map(str, range(12)))
        next(results)
        def go_on():
            try:
                list(results)
            except cloche.SandboxError as error:
                return error
        in_fork(go_on)
        print(sum(each.value for each in results))
    """
    refusal = "a map belongs to the process that began it, not to its fork"
    assert printed_by(script) == [refusal, "66"]


def test_a_run_raises_in_the_fork_that_its_callback_made():
    script = """
        children = []
        def fork_once(stream, text):
            children or children.append(os.fork())
        try:
            status = cloche.run("print(1)", on_output=fork_once).status
        except cloche.SandboxError as error:
            print(error, flush=True)
            os._exit(0)
        os.waitpid(children[0], 0)
        print(status)
    """
    assert printed_by(script) == [
        "a run belongs to the process that began it, not to its fork",
        "ok",
    ]


def test_an_attempt_that_another_thread_was_updating_works_in_a_fork():
    script = """
        attempt = cloche.run("1").attempt
        hold(attempt._lock)
        in_fork(lambda: cloche.run("2", resume=pickle.loads(pickle.dumps(attempt))).value)
    """
    assert printed_by(script) == ["2"]


def test_an_approval_queue_in_a_fork_has_only_the_requests_of_the_fork():
    script = """
        queue = cloche.ApprovalQueue()
        gate = cloche.Gate([cloche.tool(lambda: 7, name="pay")], ask=["pay"], approver=queue)
        in_background(lambda: cloche.run("pay()", gate=gate))
        queue.pending(wait=30)
        hold(queue._requests.get().lock)
        def ask():
            inherited = queue.pending()
            in_background(lambda: queue.decide(queue.pending(wait=30)[0].id, True))
            return inherited, cloche.run("pay()", gate=gate).value
        in_fork(ask)
    """
    assert printed_by(script) == ["([], 7)"]


def test_the_hung_calls_of_the_parent_do_not_count_in_a_fork():
    script = """
        cloche._tools._hung_calls.PER_FUNCTION_MAX = 1
        @cloche.tool(timeout=0.05, read_only=True)
        def wait():
            never.wait()
        cloche.run("wait()", tools=[wait])
        def call():
            never.set()
            return cloche.run("wait()", tools=[cloche.tool(wait, timeout=None)]).status
        in_fork(call)
    """
    assert printed_by(script) == ["ok"]
