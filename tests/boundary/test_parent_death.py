"""Nothing of a sandbox outlives its caller or its engine, however and whenever they are killed."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from support.common import BINARY, SDK_ENV, wait_until
from support.isolation import Cgroups, descendants, result_behind, v1_cgroups

pytestmark = pytest.mark.also_unprivileged

# Adopts every orphan of a command, so that its descendants are all that the command has left.
SUBREAPER = """
import ctypes, os, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
go, ours = os.pipe()
if not (pid := os.fork()):
    os.read(go, 1)
    os.execvp(sys.argv[1], sys.argv[1:])
print(pid, flush=True)
os.write(ours, b"!")
try:
    while True:
        os.wait()
except ChildProcessError:
    pass
"""
PROGRAM = "trap '' HUP TERM; setsid sleep 600 & echo running; sleep 600"
CALLER = """
import cloche, ctypes, os, time
def on_output(stream, text):
    if not (child := {fork}):
        time.sleep(600)
    print("running", child, flush=True)
print("starting", flush=True)
try:
    cloche.run({program!r}, language="sh", timeout=600, on_output=on_output)
except cloche.SandboxError as error:
    print(error, cloche.run("6 * 7").value, flush=True)
"""


def sdk(fork="-1"):
    return [sys.executable, "-c", CALLER.format(fork=fork, program=PROGRAM)]


COMMANDS = {
    "sdk": sdk(),
    "cli": [
        *("sh", "-c", 'echo starting; exec "$@"', "-"),
        *(BINARY, "run", "--language=sh", "--timeout=600", "-c", PROGRAM),
    ],
}
each_caller = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
needs_v1 = pytest.mark.skipif(not v1_cgroups(), reason="needs version 1 cgroups")


class Host:
    """A caller, from the moment when it is about to start a sandbox."""

    def __init__(self, command):
        # A killed process cannot be checked for leaks, and the attempt is reported as a fault.
        options = SDK_ENV.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        self.subreaper = subprocess.Popen(
            [sys.executable, "-ISc", SUBREAPER, *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            env={**SDK_ENV, "ASAN_OPTIONS": options},
        )

    def __enter__(self):
        self.pid = int(self.read_line())
        assert self.read_line() == "starting\n"
        return self

    def __exit__(self, *_):
        with self.subreaper:
            while self.subreaper.poll() is None:
                for pid in self.processes():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                time.sleep(0.005)

    def read_line(self):
        return self.subreaper.stdout.readline()

    def await_program(self):
        words = self.read_line().split()
        assert words[0] == "running"
        assert len(self.processes()) >= 4
        return words[1:]

    def processes(self):
        return descendants(self.subreaper.pid)

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def assert_nothing_is_left(self):
        assert self.subreaper.wait(20) == 0


@each_caller
def test_a_killed_caller_leaves_no_process(command):
    with Host(command) as host:
        host.await_program()
        host.kill()
        host.assert_nothing_is_left()


@each_caller
def test_a_caller_killed_during_start_up_leaves_no_process(command):
    for delay_ms in (0, 1, 2, 3, 4, 6, 8, 11, 15, 20, 30, 50, 100):
        with Host(command) as host:
            time.sleep(delay_ms / 1000)
            host.kill()
            host.assert_nothing_is_left()


@pytest.mark.parametrize("fork", ["os.fork()", "__import__('ctypes').PyDLL(None).fork()"])
def test_a_forked_child_of_the_caller_does_not_keep_the_sandbox_alive(fork):
    with Host(sdk(fork=fork)) as host:
        [child] = host.await_program()
        host.kill()
        wait_until(lambda: host.processes() == [int(child)], 20)


def test_a_killed_engine_leaves_no_process_and_the_caller_goes_on():
    with Host(sdk()) as host:
        host.await_program()
        os.kill(descendants(host.pid)[0], signal.SIGKILL)
        assert host.read_line() == "the engine ended unexpectedly (status -9) 42\n"
        host.assert_nothing_is_left()


def test_one_hosts_death_and_anothers_start_spare_a_third():
    with Host(COMMANDS["cli"]) as doomed, Host(sdk()) as spared:
        doomed.await_program()
        spared.await_program()
        before = set(spared.processes())
        doomed.kill()
        doomed.assert_nothing_is_left()
        assert result_behind([], "6 * 7")["value"] == 42
        assert set(spared.processes()) >= before


@pytest.mark.root
@needs_v1
def test_the_engine_removes_the_cgroups_of_a_killed_caller():
    with Cgroups() as cgroups, Host(cgroups.wrapper() + sdk()) as host:
        host.await_program()
        assert len(cgroups.children()) == len(cgroups.folders)
        host.kill()
        host.assert_nothing_is_left()
        assert cgroups.children() == []


@pytest.mark.root
@needs_v1
def test_the_next_start_removes_the_cgroups_of_killed_engines_and_no_others():
    with Cgroups() as cgroups, Host(cgroups.wrapper() + COMMANDS["cli"]) as spared:
        spared.await_program()
        in_use = cgroups.children()
        for delay_ms in (0, 2, 4, 6, 10, None):
            with Host(cgroups.wrapper() + COMMANDS["cli"]) as host:
                host.await_program() if delay_ms is None else time.sleep(delay_ms / 1000)
                host.kill()
                host.assert_nothing_is_left()
        assert len(cgroups.children()) >= 2 * len(cgroups.folders)
        result_behind(cgroups.wrapper(), "1")
        assert cgroups.children() == in_use
