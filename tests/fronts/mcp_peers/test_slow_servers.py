"""MCP servers whose faults take seconds to show."""

import signal
import subprocess
import sys

import pytest

from cloche import mcp_tools
from support.common import ROOT, SDK_ENV, run_ok, wait_until
from support.gate import configure, paid
from support.isolation import is_running
from support.mcp_client import Client, attempts, calls_in, mock_entry, read_lines


@pytest.fixture
def log(tmp_path):
    return tmp_path / "received.jsonl"


@pytest.mark.parametrize(("behaviour", "is_modern"), [("deaf", False), ("late", True)])
def test_a_server_that_leaves_the_probe_unanswered_may_be_old_or_slow(behaviour, is_modern, log):
    with mcp_tools({"m": mock_entry(log, behaviour)}) as tools:
        assert run_ok("m.echo(a=1)['args']", tools=tools).value == {"a": 1}
    assert ("_meta" in calls_in(read_lines(log))[0]) == is_modern


def test_a_large_result_is_whole_and_one_over_the_limit_says_so(log):
    sizes = ["lambda: len(m.big(size=20_000_000))", "m.big, size=129 << 20", "m.big, size=1"]
    with mcp_tools({"m": mock_entry(log)}) as tools:
        large, too_large, small = attempts(tools, *sizes)
    assert (large, small) == ((20_000_000, "done"), ("x", "done"))
    assert "bytes, over the limit of 134217728" in too_large[0]


def test_a_call_that_hangs_is_cancelled_and_its_server_kept(log):
    with mcp_tools({"m": mock_entry(log, timeout=1)}) as tools:
        before, hung, after = attempts(tools, "m.pid", "m.hang", "m.pid")
    assert "did not answer within its timeout of 1 s" in hung[0] and hung[1] == "unknown"
    assert after == before
    messages = read_lines(log)
    hang = next(each for each in messages if each.get("params", {}).get("name") == "hang")
    assert {"requestId": hang["id"]} in [each.get("params") for each in messages]


def test_a_server_that_freezes_is_replaced(log):
    with mcp_tools({"m": mock_entry(log, timeout=1)}) as tools:
        before, frozen, after = attempts(tools, "m.pid", "m.freeze", "m.pid")
    assert (frozen[1], after[1]) == ("unknown", "done")
    assert after[0] != before[0] and not is_running(before[0])


def test_a_frozen_server_ends_when_its_user_is_killed(log):
    script = f"""
from cloche import mcp_tools
tools = {{each.name: each for each in mcp_tools({{"m": {mock_entry(log)!r}}})}}
print(tools["m.pid"](), flush=True)
tools["m.freeze"]()"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=SDK_ENV, stdout=subprocess.PIPE) as user:
        pid = int(user.stdout.readline())
        wait_until(lambda: len(calls_in(read_lines(log))) == 2)
        user.send_signal(signal.SIGKILL)
    assert wait_until(lambda: not is_running(pid))


def test_a_question_that_the_client_dropped_does_not_leave_later_calls_hanging(
    tmp_path, monkeypatch
):
    """The later call waits for 30 s, by the fast clock of tests/boundary/hostile/clock.c."""
    monkeypatch.setattr(
        "support.mcp_client.BINARY",
        ROOT / "build/release/tests/boundary/hostile/cloche-with-fake-guest",
    )
    monkeypatch.setenv("FAST_CLOCK_SPEED", "5")
    with Client(configure(tmp_path, ask=["pay"])) as client:
        assert client.call("run_code", code="pay(n=1)")["inputRequests"]
        assert "waiting for the user's approval" in client.run("1")
        assert "value: 1" in client.run("1", sandbox_id="other")
    assert not paid(tmp_path)
