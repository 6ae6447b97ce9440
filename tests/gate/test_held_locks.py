"""Another process holds the lock of an audit log, a `state` file or a `log_file`."""

import contextlib
import fcntl
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cloche
from cloche._transport._engine import shared_engine
from support.common import cli, wait_until

KINDS = ["audit", "state", "log_file"]
WAITING = 6  # more than the engine has threads for its short jobs


def run_with(audit=None, state=None, log_file=None):
    budget = {"daily": {"runs": 100}} if state else None
    gate = cloche.Gate(audit=audit, state=state, budget=budget)
    return cloche.run("true", language="sh", gate=gate, log_file=log_file)


@contextlib.contextmanager
def locked(path):
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def engine_has_open(path):
    found = False
    for link in Path(f"/proc/{shared_engine().pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            found |= os.readlink(link) == str(path)
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_runs_that_use_the_file_wait_for_its_lock(tmp_path, kind):
    """If the other runs had to wait their turn, some of these would have given up by then."""
    held = tmp_path / "held"
    with ThreadPoolExecutor(WAITING) as threads, locked(held):
        waiting = [threads.submit(run_with, **{kind: held}) for _ in range(WAITING)]
        wait_until(lambda: engine_has_open(held))
        for _ in range(3):
            assert run_with(**{each: tmp_path / each for each in KINDS}).status == "ok"
        assert not any(run.done() for run in waiting)
    assert [(run.result().status, run.result().notes) for run in waiting] == [("ok", [])] * WAITING
    if kind == "audit":
        assert f"ok, {1 + 2 * WAITING} records" in cli("audit", "verify", held).stdout.decode()
    elif kind == "state":
        assert json.loads(held.read_text())["used"]["runs"] == WAITING
    else:
        assert len(held.read_text().splitlines()) == WAITING


def outcome_of(**files):
    try:
        return str(run_with(**files).notes)
    except cloche.SandboxError as error:
        return str(error)


@pytest.mark.slow
def test_the_runs_behind_a_stuck_holder_give_up_together_and_say_why(tmp_path):
    with contextlib.ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor(WAITING * len(KINDS)))
        for kind in KINDS:
            stack.enter_context(locked(tmp_path / kind))
        runs = [threads.submit(outcome_of, **{kind: tmp_path / kind}) for kind in KINDS * WAITING]
        for run in runs:
            assert "another process has held its lock for 10 s" in run.result(30)
