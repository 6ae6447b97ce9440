"""The engine, a template, a guest or a tool is killed at random moments, under load."""

import contextlib
import json
import subprocess

import leaks
import pytest
import workloads
from load import Load, one_of
from workloads import CommandEffectCounter, EffectCounter, McpEffectCounter

import cloche
from cloche._transport._engine import shared_engine
from support.common import BINARY, wait_until
from support.gate import configure, script


@contextlib.contextmanager
def through(counter, names):
    """And through a pool that is opened for each run, so that kills hit starts too."""
    with counter.gate() as gate, contextlib.ExitStack() as stack:
        runs = [stack.enter_context(workloads.front(name, gate)) for name in names]
        brief = stack.enter_context(workloads.opener("Pool", gate, env={"KIND": "brief"}))
        yield Load(counter, [*runs, workloads.once(brief)])


@contextlib.contextmanager
def on_every_front_of_one_engine(counter):
    def drop_what_is_kept_unasked():
        cloche.Pool(1).close()

    drop_what_is_kept_unasked()
    with leaks.engine_settles((engine := shared_engine()).pid):
        with through(counter, workloads.FRONTS) as load:
            yield load
        drop_what_is_kept_unasked()
    assert engine.is_alive


def test_the_engine(tmp_path, rounds, rng, outcome_counts):
    def kill_one():
        engine = shared_engine()
        return leaks.kill(engine.pid) and wait_until(lambda: not engine.is_alive)

    with through(EffectCounter(tmp_path), workloads.FRONTS) as load:
        load.run_with_faults(kill_one, "the engine ended unexpectedly", rounds, rng, outcome_counts)


def test_a_template(tmp_path, rounds, rng, outcome_counts):
    with on_every_front_of_one_engine(EffectCounter(tmp_path)) as load:
        load.run_with_faults(one_of(rng, leaks.templates), None, rounds, rng, outcome_counts)


def test_a_guest(tmp_path, rounds, rng, outcome_counts):
    kill_one = one_of(rng, lambda: leaks.matching("cloche-guest"))
    with on_every_front_of_one_engine(EffectCounter(tmp_path)) as load:
        load.run_with_faults(
            kill_one, "guest process ended|while it started", rounds, rng, outcome_counts
        )


VICTIMS = {
    "server": ("mock_mcp.py", "killed by signal 9"),
    "worker": ("mcp --worker", "the process that holds (the MCP servers|them) has ended"),
}


@pytest.mark.parametrize("victim", VICTIMS)
def test_mcp_under_the_sdk(victim, tmp_path, rounds, rng, outcome_counts):
    words, cause = VICTIMS[victim]
    kill_one = one_of(rng, lambda: leaks.matching(words))
    with through(McpEffectCounter(tmp_path), ["run", "Sandbox", "AsyncSandbox", "Pool"]) as load:
        load.run_with_faults(kill_one, cause, rounds, rng, outcome_counts)


@pytest.mark.parametrize("victim", [*VICTIMS, "command"])
def test_a_tool_of_the_server(victim, tmp_path, rounds, rng, outcome_counts):
    words, cause = VICTIMS.get(victim, ("/pay ", "killed by signal 9"))
    counter = (McpEffectCounter if victim in VICTIMS else CommandEffectCounter)(tmp_path)

    def find():
        """Not a fork of the shell's that has yet to become `sleep`."""
        found = leaks.matching(words)
        return [pid for pid in found if not any(pid in leaks.processes(p) for p in found)]

    with workloads.Server(counter) as server:
        workloads.assert_works(counter, server.result)
        with leaks.engine_settles(server.process.pid):
            Load(counter, [server.result] * 3).run_with_faults(
                one_of(rng, find), cause, rounds, rng, outcome_counts
            )


def test_an_open_sandbox_says_once_that_its_engine_was_lost():
    with cloche.Sandbox() as box:
        box.run("n = 1; open('f', 'w').close()")
        leaks.kill(shared_engine().pid)
        wait_until(lambda: not box._core._engine.is_alive)
        assert box.list_files() == []
        result = box.run("n")
        assert result.error.type == "NameError"
        assert len(result.notes) == 1 and "its engine ended" in result.notes[0]
        assert box.run("1").notes == []


def test_a_host_command_and_its_children_end_with_a_killed_engine(tmp_path):
    script(tmp_path / "stuck", "read -r line; trap '' HUP TERM PIPE IO; sleep 6001 & sleep 6001")
    flag = configure(tmp_path, {"stuck": {"command": ["./stuck"]}})
    command = [BINARY, "run", flag, "-c", "stuck()"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as engine:
        wait_until(lambda: len(leaks.matching("sleep 6001")) == 2, leaks.WAIT_LIMIT_S)
        engine.kill()
    leaks.assert_none("commands", lambda: leaks.matching("sleep 6001"))


def test_what_a_finished_host_command_left_running_is_spared(tmp_path):
    script(tmp_path / "starter", "sleep 6002 >/dev/null 2>&1 & echo $!")
    flag = configure(tmp_path, {"starter": {"command": ["./starter"]}})
    printed = subprocess.check_output([BINARY, "run", "--json", flag, "-c", "starter()"], input=b"")
    assert leaks.kill(json.loads(printed)["value"])


def test_a_server_that_ignores_the_end_of_its_input_ends_with_a_killed_mcp_worker(tmp_path):
    bank = McpEffectCounter(tmp_path).servers()["bank"]
    words = ["-c", '"$@"; exec sleep 6003', "-", bank["command"], *bank["args"]]
    with cloche.mcp_tools({"bank": {**bank, "command": "sh", "args": words}}):
        assert leaks.kill(*leaks.matching("mcp --worker"))
        leaks.assert_none("servers", lambda: leaks.matching("6003"))
