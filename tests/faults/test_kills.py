"""The engine, a template, a guest or a tool is killed at random moments, under load."""

import contextlib
import json
import subprocess

import errands
import pytest
import remains
from errands import CommandTill, McpTill, Till
from load import Load, one_of

import cloche
from cloche._engine import shared_engine
from governed import configure, script
from support import BINARY, wait_until


@contextlib.contextmanager
def through(till, names):
    """And through a pool that is opened for each run, so that starts are struck too."""
    with till.gate() as gate, contextlib.ExitStack() as stack:
        runs = [stack.enter_context(errands.front(name, gate)) for name in names]
        brief = stack.enter_context(errands.opener("Pool", gate, env={"KIND": "brief"}))
        yield Load(till, [*runs, errands.once(brief)])


@contextlib.contextmanager
def on_every_front_of_one_engine(till):
    def drop_what_is_kept_unasked():
        cloche.Pool(1).close()

    drop_what_is_kept_unasked()
    with remains.engine_settles((engine := shared_engine()).pid):
        with through(till, errands.FRONTS) as load:
            yield load
        drop_what_is_kept_unasked()
    assert engine.is_alive


def test_the_engine(tmp_path, rounds, chance, tally):
    def strike():
        engine = shared_engine()
        return remains.kill(engine.pid) and wait_until(lambda: not engine.is_alive)

    with through(Till(tmp_path), errands.FRONTS) as load:
        load.suffer(strike, "the engine ended unexpectedly", rounds, chance, tally)


def test_a_template(tmp_path, rounds, chance, tally):
    with on_every_front_of_one_engine(Till(tmp_path)) as load:
        load.suffer(one_of(chance, remains.templates), None, rounds, chance, tally)


def test_a_guest(tmp_path, rounds, chance, tally):
    strike = one_of(chance, lambda: remains.matching("cloche-guest"))
    with on_every_front_of_one_engine(Till(tmp_path)) as load:
        load.suffer(strike, "guest process ended|while it started", rounds, chance, tally)


VICTIMS = {
    "server": ("mcp_mock.py", "killed by signal 9"),
    "hub": ("mcp --hub", "the process that holds (the MCP servers|them) has ended"),
}


@pytest.mark.parametrize("victim", VICTIMS)
def test_mcp_under_the_sdk(victim, tmp_path, rounds, chance, tally):
    words, cause = VICTIMS[victim]
    strike = one_of(chance, lambda: remains.matching(words))
    with through(McpTill(tmp_path), ["run", "Sandbox", "AsyncSandbox", "Pool"]) as load:
        load.suffer(strike, cause, rounds, chance, tally)


@pytest.mark.parametrize("victim", [*VICTIMS, "command"])
def test_a_tool_of_the_server(victim, tmp_path, rounds, chance, tally):
    words, cause = VICTIMS.get(victim, ("/pay ", "killed by signal 9"))
    till = (McpTill if victim in VICTIMS else CommandTill)(tmp_path)

    def find():
        """Not a fork of the shell's that has yet to become `sleep`."""
        found = remains.matching(words)
        return [pid for pid in found if not any(pid in remains.processes(p) for p in found)]

    with errands.Server(till) as server:
        errands.assert_works(till, server.result)
        with remains.engine_settles(server.process.pid):
            Load(till, [server.result] * 3).suffer(
                one_of(chance, find), cause, rounds, chance, tally
            )


def test_an_open_sandbox_says_once_that_its_engine_was_lost():
    with cloche.Sandbox() as box:
        box.run("n = 1; open('f', 'w').close()")
        remains.kill(shared_engine().pid)
        wait_until(lambda: not box._handle._engine.is_alive)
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
        wait_until(lambda: len(remains.matching("sleep 6001")) == 2, remains.PATIENCE_S)
        engine.kill()
    remains.assert_none("commands", lambda: remains.matching("sleep 6001"))


def test_what_a_finished_host_command_left_running_is_spared(tmp_path):
    script(tmp_path / "starter", "sleep 6002 >/dev/null 2>&1 & echo $!")
    flag = configure(tmp_path, {"starter": {"command": ["./starter"]}})
    printed = subprocess.check_output([BINARY, "run", "--json", flag, "-c", "starter()"], input=b"")
    assert remains.kill(json.loads(printed)["value"])


def test_a_server_that_ignores_the_end_of_its_input_ends_with_a_killed_hub(tmp_path):
    bank = McpTill(tmp_path).servers()["bank"]
    words = ["-c", '"$@"; exec sleep 6003', "-", bank["command"], *bank["args"]]
    with cloche.mcp_tools({"bank": {**bank, "command": "sh", "args": words}}):
        assert remains.kill(*remains.matching("mcp --hub"))
        remains.assert_none("servers", lambda: remains.matching("6003"))
