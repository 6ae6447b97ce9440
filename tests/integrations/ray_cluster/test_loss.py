"""Nodes, workers and engines die, and each result and each effect still comes once."""

import collections
import json
import os
import signal
import threading
from pathlib import Path

import pytest
import ray

import cloche
from cloche.ray import Pool
from support.common import cli, wait_until


def living_nodes():
    return sum(node["Alive"] for node in ray.nodes())


@pytest.mark.parametrize("runs", [100, pytest.param(2000, marks=pytest.mark.long)])
def test_two_nodes_finish_every_run_though_one_is_killed_midway(runs, add_node, tmp_path):
    kill = add_node()
    paid = collections.Counter()
    gather = threading.Barrier(4, action=kill, timeout=120)
    arrivals = iter(range(gather.parties))

    def pay(n: int) -> int:
        paid[n] += 1
        # Every CPU of both nodes has a run that has just paid, when one node is killed.
        if n >= runs // 2 and next(arrivals, None) is not None:
            gather.wait()
        return 3 * n

    budget = {"calls": 1, "daily": {"calls": runs, "runs": runs}}
    gate = cloche.Gate([pay], budget=budget, state=tmp_path / "state", audit=tmp_path / "log")
    assert living_nodes() == 2
    with Pool(gate=gate, timeout=300) as pool:
        results = list(pool.map(f"pay({n}) + 1" for n in range(runs)))

    wait_until(lambda: living_nodes() == 1, 60)
    assert [each.value for each in results] == [3 * n + 1 for n in range(runs)]
    assert paid == dict.fromkeys(range(runs), 1)
    replayed = [each for each in results if each.calls[0].status == "replayed"]
    assert len(replayed) == 2
    assert all("a node or worker was lost" in each.notes[-1] for each in replayed)
    used = json.loads((tmp_path / "state").read_text())["used"]
    assert (used["calls"], used["runs"]) == (runs, runs)
    assert cli("audit", "verify", str(tmp_path / "log")).returncode == 0
    log = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    statuses = collections.Counter(each.get("status") for each in log)
    assert [statuses[each] for each in ("ok", "done", "lost", "replayed")] == [runs, runs, 2, 2]


def workers_engines():
    """The engine of each of Ray's workers, and that worker. This namespace holds only our own."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_text().split("\0")
        except OSError:
            continue
        if words[1:3] == ["rpc", "--caller"] and int(words[3]) != os.getpid():
            yield {"engine": int(process.name), "worker": int(words[3])}


def end_all(what, how):
    for each in list(workers_engines()):
        os.kill(each[what], how)
    wait_until(lambda: not list(workers_engines()), 60)


@pytest.mark.usefixtures("cluster")
@pytest.mark.parametrize(
    ("what", "how"),
    [("worker", signal.SIGKILL), ("engine", signal.SIGKILL), ("engine", signal.SIGTERM)],
)
def test_a_call_under_way_at_a_loss_is_replayed_and_approved_once(what, how):
    paid, asked = [], []

    @cloche.tool(irreversible=True)
    def pay() -> str:
        paid.append(1)
        end_all(what, how)
        return "receipt"

    gate = cloche.Gate([pay], approver=lambda request: not asked.append(request))
    with Pool(gate=gate) as pool:
        result = pool.run("pay()")
    assert (result.value, result.calls[0].status) == ("receipt", "replayed")
    assert (len(paid), len(asked)) == (1, 1)
    assert "already done" in str(result)


@pytest.mark.usefixtures("cluster")
def test_a_run_that_keeps_being_lost_is_given_up():
    attempts = []

    @cloche.tool(read_only=True)
    def doom() -> None:
        attempts.append(1)
        end_all("worker", signal.SIGKILL)

    with Pool(tools=[doom], max_resumes=1) as pool:
        with pytest.raises(cloche.SandboxError, match="the run was lost, and max_resumes is 1"):
            pool.run("doom()")
        assert len(attempts) == 2
        assert pool.run("1").value == 1


def test_an_open_sandbox_is_lost_with_its_node(add_node):
    kill = add_node(doomed=1)
    with Pool(ray_options={"resources": {"doomed": 1}}) as pool, pool.sandbox() as box:
        assert box.run("1").value == 1
        kill()
        with pytest.raises(cloche.SandboxError):
            box.run("2")
