"""Ctrl-C at any moment: no hang, no process left, and no effect missing from the audit log."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

import cloche
from cloche._transport._writer import PipeWriter
from support.common import SUPPORT_ENV, cli
from support.gate import records

CALLER = Path(__file__).with_name("interrupted_caller.py")
MANY = pytest.param(500, marks=[pytest.mark.slow, pytest.mark.timeout(900)])


@pytest.mark.once
@pytest.mark.parametrize("templates", [True, False])
@pytest.mark.parametrize("count", [30, MANY])
def test_interrupts_at_random_moments(tmp_path, count, templates):
    log = tmp_path / "audit.jsonl"
    settings = json.dumps([count, random.randrange(1 << 32), str(log), templates])
    environment = {**SUPPORT_ENV, "XDG_STATE_HOME": str(tmp_path / "state")}
    done = subprocess.run(
        [sys.executable, CALLER, settings], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{settings}\n{done.stderr[-6000:]}"

    calls = records(log, "call")
    assert set(json.loads(done.stdout)) <= {each["args"]["token"] for each in calls}
    outcomes = {(each["run"], each["call"]) for each in records(log, "outcome")}
    assert {(each["run"], each["call"]) for each in calls} <= outcomes
    ended = {each["run"] for each in records(log, "end")}
    assert {each["run"] for each in records(log, "start")} <= ended
    assert cli("audit", "verify", log, env=environment).returncode == 0


@pytest.mark.parametrize("was_sent", [False, True])
@pytest.mark.parametrize("form", ["run", "map"])
def test_an_interrupt_while_a_run_is_sent_costs_no_time_and_no_slot(monkeypatch, form, was_sent):
    plain_put = PipeWriter.put

    def interrupted_put(writer, parts):
        monkeypatch.setattr(PipeWriter, "put", plain_put)
        if was_sent:
            plain_put(writer, parts)
        raise KeyboardInterrupt

    with cloche.Pool(1) as pool:
        monkeypatch.setattr(PipeWriter, "put", interrupted_put)
        started, code = time.monotonic(), "import time; time.sleep(600)"
        with pytest.raises(KeyboardInterrupt):
            pool.run(code) if form == "run" else list(pool.map([code]))
        assert time.monotonic() - started < 4.5
        assert pool.run("1").value == 1
