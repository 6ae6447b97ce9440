"""`Pool`, `AsyncPool`, and the sandboxes that are kept ready unasked."""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche._transport._engine import shared_engine
from support.common import SDK_ENV, wait_until
from support.forked import IS_FORKED, templates
from support.isolation import descendants, is_running


def double(n: int) -> int:
    return 2 * n


@pytest.fixture(scope="module")
def pool():
    with cloche.Pool(size=2, tools=[double]) as pool:
        yield pool


def test_a_run_takes_all_that_cloche_run_does(pool):
    code = f"double(int(input() + open('f').read())), {IS_FORKED}"
    assert pool.run(code, stdin="2", files={"f": "1"}, labels={"a": "b"}).value == [42, True]
    assert pool.run("tool double '{\"n\": 4}'", language="sh").stdout == "8\n"
    assert pool.run("while True: pass", timeout=0.2).status == "timeout"
    assert pool.run("list(tools)", tools=[]).value == []
    assert pool.run("import os; os.environ['A']", env={"A": "b"}).value == "b"


def test_map_keeps_the_order_whatever_ends_first(pool):
    jobs = [
        cloche.Job("import time; n = int(input()); time.sleep(n % 3 / 50); n", stdin=str(n))
        for n in range(20)
    ]
    assert [result.value for result in pool.map([*jobs, "'last'"])] == [*range(20), "last"]
    assert list(pool.map([])) == []


def test_map_is_lazy_and_bounded_and_closing_it_cancels_the_rest(pool):
    taken = itertools.count()
    jobs = ("1" if next(taken) < 3 else "import time; time.sleep(600)" for _ in itertools.count())
    results = pool.map(jobs)
    assert next(taken) == 0
    assert [result.value for result in itertools.islice(results, 2)] == [1, 1]
    results.close()
    assert next(taken) <= 12
    assert pool.run("2").value == 2


def test_no_more_than_size_run_at_once_across_threads_and_maps():
    lock, running, most = threading.Lock(), set(), []
    both = threading.Barrier(2)

    def meet(n: int) -> None:
        with lock:
            running.add(n)
            most.append(len(running))
        if n < 2:
            both.wait(60)
        with lock:
            running.remove(n)

    with cloche.Pool(size=2, tools=[meet]) as pool, ThreadPoolExecutor(4) as threads:
        assert {each.status for each in pool.map(["meet(0)", "meet(1)"])} == {"ok"}
        batches = [[f"meet({n})" for n in range(first, first + 6)] for first in (10, 20, 30)]
        mapped = threads.map(lambda batch: [each.status for each in pool.map(batch)], batches)
        assert pool.run("meet(99)").status == "ok"
        assert list(mapped) == [["ok"] * 6] * 3
    assert max(most) == 2


def test_cloches_own_failure_is_raised_in_its_place_or_returned(pool):
    jobs = ["1 / 0", cloche.Job("1", language="cobol"), cloche.Job(5), "3"]
    results = pool.map(jobs)
    assert next(results).status == "error"
    with pytest.raises(cloche.ConfigError, match="unknown language"):
        next(results)
    kinds = [type(each) for each in pool.map(jobs, return_exceptions=True)]
    assert kinds == [cloche.Result, cloche.ConfigError, cloche.ConfigError, cloche.Result]


def test_an_error_in_the_jobs_themselves_passes_and_costs_no_place(pool):
    def jobs():
        yield "1"
        raise KeyError("mine")

    for _ in range(3):
        with pytest.raises(KeyError):
            list(pool.map(jobs()))
    with pytest.raises(cloche.ConfigError, match="for one, use run"):
        pool.map("print(1)")
    assert pool.run("1").value == 1


def test_a_pool_opens_sandboxes_that_last(pool):
    with pool.sandbox() as box:
        box.run("n = 21")
        assert box.run(f"double(n), {IS_FORKED}").value == [42, True]
        assert box.run("while True: pass", timeout=0.2).status == "timeout"
        assert box.run("n").value == 21
        assert box.run("import os; os._exit(3)").exit_code == 3
        assert box.run(IS_FORKED).value is False
        box.reset()
        assert box.run(IS_FORKED).value is True


@pytest.mark.parametrize("templates", [True, False])
def test_preload_is_there_before_the_program_comes(templates):
    code = f"import sys; 'decimal' in sys.modules, {IS_FORKED}"
    with cloche.Pool(1, preload=["this", "decimal"], templates=templates) as pool:
        result = pool.run(code)
        assert (result.value, result.stdout) == ([True, templates], "")
        with pool.sandbox() as box:
            assert box.run(code).value == [True, templates]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"preload": ["json", "absent"]}, "preload: cannot import absent: ModuleNotFoundError"),
        ({"preload": ["a b"]}, "not the name of a module"),
        ({"preload": "pandas"}, "preload"),
        ({"size": 0}, "size must be"),
        ({"templates": "no"}, "true or false"),
        ({"python": "/nonexistent"}, "python: /nonexistent"),
        ({"memory": "1G"}, "unknown option"),
    ],
)
def test_a_pool_that_cannot_work_says_why(options, words):
    with pytest.raises(cloche.ConfigError, match=words):
        cloche.Pool(**options)


def test_closing_removes_what_was_waiting():
    before = set(descendants(shared_engine().pid))
    with cloche.Pool(3, env={"OWN": "line"}) as pool:
        wait_until(lambda: pool.ready == 4)
        assert len(set(descendants(shared_engine().pid)) - before) >= 9
    assert set(descendants(shared_engine().pid)) <= before
    pool.close()
    with pytest.raises(cloche.SandboxError, match="the pool is closed"):
        pool.run("1")


def test_a_template_or_a_waiting_sandbox_that_dies_is_replaced():
    before = set(descendants(shared_engine().pid))
    with cloche.Pool(1, env={"OWN": "victim"}) as pool:
        wait_until(lambda: pool.ready == 2)
        ours = set(descendants(shared_engine().pid)) - before
        assert ours & set(templates())
        for pid in ours:
            with contextlib.suppress(ProcessLookupError):  # a runner ends with its guest
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_running, ours)))
        assert [each.value for each in pool.map(["1"] * 4)] == [1] * 4
        wait_until(lambda: pool.run(IS_FORKED).value)


def in_a_process_of_its_own(script):
    code = f"import cloche, os, sys, time\nIS_FORKED = {IS_FORKED!r}\n{script}"
    return subprocess.check_output([sys.executable, "-c", code], env=SDK_ENV, text=True).split()


def test_repeated_runs_are_forked_unasked_unless_that_is_turned_off():
    script = """
print(cloche.run(IS_FORKED).value)
print(any(cloche.run(IS_FORKED).value for _ in range(200)))
print(any(cloche.run(IS_FORKED, templates=False).value for _ in range(10)))
"""
    assert in_a_process_of_its_own(script) == ["False", "True", "False"]


def test_a_pool_outlasts_its_engine_and_works_in_a_fork_of_the_caller():
    script = """
from cloche._transport._engine import shared_engine
with cloche.Pool(1) as pool:
    engine = shared_engine()
    os.kill(engine.pid, 9)
    while engine.is_alive: time.sleep(0.01)
    print(pool.run("1").value, flush=True)
    if not os.fork():
        print(pool.run("2").value, flush=True)
        os._exit(0)
    os.wait()
    while not pool.ready: time.sleep(0.01)
    print(pool.run("3").value)
"""
    assert in_a_process_of_its_own(script) == ["1", "2", "3"]


def test_the_async_form():
    async def twice(n: int) -> int:
        return 2 * n

    async def jobs():
        for n in range(12):
            yield cloche.Job("twice(int(input()))", stdin=str(n))

    async def main():
        async with cloche.AsyncPool(2, preload=["decimal"], tools=[twice]) as pool:
            assert (await pool.run(IS_FORKED)).value is True
            assert [each.value async for each in pool.map(jobs())] == list(range(0, 24, 2))
            failures = pool.map([cloche.Job("1", language="cobol")], return_exceptions=True)
            assert [type(each) async for each in failures] == [cloche.ConfigError]
            async with pool.sandbox() as box:
                assert (await box.run("twice(4)")).value == 8
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(pool.run("while True: pass"), 0.2)
        with pytest.raises(cloche.ConfigError, match="cannot import absent"):
            async with cloche.AsyncPool(preload=["absent"]):
                pass

    asyncio.run(main())
