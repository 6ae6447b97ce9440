"""A run that waits for a reviewer holds none of its pool's slots."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche import _pool_core
from support.common import wait_until
from support.gate import script, statuses


@cloche.tool(irreversible=True)
def pay() -> str:
    return "paid"


@pytest.fixture
def queue():
    return cloche.ApprovalQueue()


@pytest.fixture
def gate(queue):
    return cloche.Gate([pay], approver=queue, approval_timeout=30)


def await_requests(queue, count):
    wait_until(lambda: len(queue.pending()) == count, 20)


def approve_all(queue):
    assert all(queue.decide(request.id, True) for request in queue.pending())


def test_runs_that_wait_do_not_block_the_pool(queue, gate):
    with cloche.Pool(2, gate=gate) as pool, ThreadPoolExecutor(3) as threads:
        waiting = [threads.submit(pool.run, "pay()", on_output=print) for _ in range(3)]
        await_requests(queue, 3)
        assert pool.run("1").value == 1
        assert [each.value for each in pool.map(["2", "3", "4"])] == [2, 3, 4]
        approve_all(queue)
        assert [each.result().value for each in waiting] == ["paid"] * 3


def test_a_map_goes_on_past_the_jobs_that_wait(queue, gate):
    def approve() -> None:
        await_requests(queue, 2)
        approve_all(queue)

    with cloche.Pool(2, gate=gate) as pool:
        jobs = ["pay()", "pay()", cloche.Job("approve()", tools=[approve])]
        assert [each.value for each in pool.map(jobs)] == ["paid", "paid", None]


def test_the_async_form(queue, gate):
    async def collect(results):
        return [each.value async for each in results]

    async def main():
        async with cloche.AsyncPool(2, gate=gate) as pool:
            alone = asyncio.create_task(pool.run("pay()"))
            mapped = asyncio.create_task(collect(pool.map(["pay()", "pay()", "3"])))
            await asyncio.to_thread(await_requests, queue, 3)
            assert (await pool.run("1")).value == 1
            approve_all(queue)
            assert ((await alone).value, await mapped) == ("paid", ["paid", "paid", 3])

    asyncio.run(main())


def test_it_is_the_same_with_an_approver_that_the_engine_runs(tmp_path):
    body = f"""cd {tmp_path}; touch asked; until [ -e yes ]; do sleep 0.01; done
        echo '{{"approved": true}}'"""
    gate = cloche.Gate([pay], approver={"command": [str(script(tmp_path / "approve", body))]})
    with cloche.Pool(1, gate=gate) as pool, ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(pool.run, "pay()")
        wait_until((tmp_path / "asked").exists)
        assert pool.run("1").value == 1
        (tmp_path / "yes").touch()
        assert waiting.result().value == "paid"


def test_an_approved_run_counts_towards_the_size_again(queue):
    entered, leave, order = threading.Event(), threading.Event(), []

    def work() -> None:
        entered.set()
        leave.wait(30)
        order.append("approved")

    def follow() -> None:
        order.append("next")

    gate = cloche.Gate([pay, work, follow], approver=queue)
    with cloche.Pool(1, gate=gate) as pool, ThreadPoolExecutor(2) as threads:
        threads.submit(pool.run, "pay(); work()")
        await_requests(queue, 1)
        assert pool.run("1").value == 1
        approve_all(queue)
        assert entered.wait(30)
        threads.submit(pool.run, "follow()")
        wait_until(lambda: pool._slots.get()._queue)
        leave.set()
    assert order == ["approved", "next"]


def test_past_the_limit_of_waiting_runs_a_call_is_refused(queue, gate, monkeypatch):
    monkeypatch.setattr(_pool_core, "WAITING_MAX", 5)
    with cloche.Pool(1, gate=gate) as pool, ThreadPoolExecutor(6) as threads:
        waiting = [threads.submit(pool.run, "pay()") for _ in range(5)]
        await_requests(queue, 5)
        refused = pool.run("pay()")
        assert statuses(refused) == ["refused"]
        assert "5 runs of this pool already wait for a reviewer" in refused.error.message
        with cloche.Pool(1, gate=gate) as other:
            waiting.append(threads.submit(other.run, "pay()"))
            await_requests(queue, 6)
        approve_all(queue)
        assert [each.result().value for each in waiting] == ["paid"] * 6
        again = threads.submit(pool.run, "pay()")
        await_requests(queue, 1)
        approve_all(queue)
        assert again.result().value == "paid"
