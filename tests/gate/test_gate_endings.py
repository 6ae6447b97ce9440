"""A run may end while its calls are at any stage of the gate."""

import asyncio
import json
import random
import threading

import pytest

import cloche
from support.common import cli, wait_until
from support.gate import records, run_gated, statuses

# The status of a call that was held there, and whether it is charged.
STAGES = {
    "before_call": ("refused", 0),
    "on_budget": ("refused", 0),
    "approver": ("expired", 0),
    "tool": ("unknown", 1),
    "after_call": ("done", 1),
}


def assert_accounted_for(folder, ran):
    """Every call has one outcome, and just those that may have run are recorded and charged."""
    log = folder / "log"
    outcomes = {(each["run"], each["call"]): each["status"] for each in records(log, "outcome")}
    started = {key for key, status in outcomes.items() if status in ("done", "unknown")}
    assert len(outcomes) == len(records(log, "outcome"))
    assert started <= {(each["run"], each["call"]) for each in records(log, "call")} <= {*outcomes}
    assert list(outcomes.values()).count("done") <= ran <= len(started)
    assert json.loads((folder / "state").read_text())["used"]["calls"] == len(started)
    assert cli("audit", "verify", log).returncode == 0


@pytest.mark.parametrize("stage", STAGES)
def test_a_run_that_is_cancelled_at_a_stage_leaves_true_records(tmp_path, stage):
    ran = []

    async def main():
        reached, released = asyncio.Event(), asyncio.Event()

        def at(name, answer=None):
            async def callback(*args):
                ran.extend([1] * (name == "tool"))
                try:
                    if name == stage:
                        reached.set()
                        await asyncio.Event().wait()
                except asyncio.CancelledError:
                    released.set()
                    raise
                return answer

            return callback

        gate = cloche.Gate(
            [cloche.tool(at("tool"), name="act", irreversible=True)],
            **{name: at(name) for name in ("before_call", "on_budget", "after_call")},
            approver=at("approver", True),
            budget={"daily": {"calls": 1}},
            state=tmp_path / "state",
            audit=tmp_path / "log",
        )
        task = asyncio.create_task(cloche.arun("act()", gate=gate))
        await reached.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await released.wait()

    asyncio.run(main())
    wait_until(lambda: records(tmp_path / "log", "end"))
    *_, outcome, end = records(tmp_path / "log")
    assert ((outcome["status"], len(ran)), end["status"]) == (STAGES[stage], "cancelled")
    assert_accounted_for(tmp_path, len(ran))


def test_a_program_that_dies_amid_many_calls_leaves_true_records(tmp_path):
    rng, ran, lock = random.Random(5), [], threading.Lock()

    def approve(request):
        with lock:
            return rng.random() < 0.8

    gate = cloche.Gate(
        [cloche.tool(lambda n: ran.extend([n]), name="act")],
        ask=[{"tool": "act", "when": {"properties": {"n": {"multipleOf": 2}}}}],
        approver=approve,
        max_pending=2,
        before_call=lambda call: None,
        after_call=lambda call, result: None,
        on_budget=lambda event: event.limit + 3 if event.exceeded else None,
        budget={"calls": 4, "daily": {"calls": 10_000}},
        state=tmp_path / "state",
        audit=tmp_path / "log",
    )
    seen = set()
    for last in range(1, 40, 2):
        code = f"""
        import itertools, os, threading
        replies = itertools.count(1)
        def work(n):
            while attempt(act, n) or True:
                if next(replies) == {last}:
                    os._exit(1)
        for n in range(12):
            threading.Thread(target=work, args=[n]).start()
        threading.Event().wait()
        """
        seen.update(statuses(run_gated(code, gate)))
    assert {"done", "refused"} <= seen
    assert_accounted_for(tmp_path, len(ran))
