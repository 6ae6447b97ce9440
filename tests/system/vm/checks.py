"""What differs with cgroup v2, systemd and an older kernel. modes.sh runs this inside the machine.

The file's name keeps pytest on the host from collecting it. Python starts slowly under emulation,
so programs are shell scripts where they can be.
"""

import contextlib
import functools
import os
import re
import signal
import socket
import subprocess
import textwrap
from pathlib import Path
from subprocess import PIPE

import pytest

import cloche
from support.common import BINARY, cli_json, run, run_ok, wait_until

MODE = os.environ["MODE"]
V2 = "cgroup-v2"
LIMITS = {
    "user-partial": {"memory": V2, "cpu": "affinity", "pids": V2},
    "user-alone": {"memory": "watchdog", "cpu": "affinity", "pids": "rlimit"},
}.get(MODE, {"memory": V2, "cpu": V2, "pids": V2})
IS_DELEGATED = MODE.endswith("-delegated")
HAS_CGROUP = LIMITS["memory"] == V2
MIB = 1 << 20
# dd fills a buffer of this size, and would finish if nothing stopped it.
HOG = "dd if=/dev/zero of=/dev/null bs=64M count=20"
SPIN = "while :; do :; done"


def only_if(condition):
    """Leave a check out of the modes that it is not about."""
    return lambda check: check if condition else None


def cgroup_of(pid):
    return Path("/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().strip()[len("0::") :])


FIRST_CGROUP = cgroup_of("self")


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class Held:
    """An engine of its own, whose one sandbox waits for its input to end."""

    def __init__(self, stack, *flags, env=None):
        command = [BINARY, "exec", *flags, "--", "sh", "-c", "echo ready; cat"]
        self.engine = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=env)
        stack.enter_context(self.engine)

    def ready(self):
        assert self.engine.stdout.readline() == b"ready\n"
        lists = Path(f"/proc/{self.engine.pid}/task").glob("*/children")
        self.guest = int("".join(children.read_text() for children in lists))
        self.cgroup = cgroup_of(self.guest)
        return self

    def finish(self):
        self.engine.stdin.close()
        assert self.engine.wait() == 0


@pytest.fixture
def hold():
    with contextlib.ExitStack() as stack:
        yield functools.partial(Held, stack)


# First, so that in a delegated cgroup these two race to make the leaf.
@only_if(HAS_CGROUP)
def test_engines_that_start_together_each_get_a_cgroup(hold):
    both = [hold("--memory-limit", size) for size in ("32M", "48M")]
    for held, size in zip(both, (32, 48)):
        assert int((held.ready().cgroup / "memory.max").read_text()) == size * MIB
        assert cgroup_of(held.engine.pid) == held.cgroup.parent / "cloche.leaf"
        if IS_DELEGATED:
            assert cgroup_of("self") == cgroup_of(held.engine.pid)
        else:
            assert re.fullmatch(rf"cloche-{held.engine.pid}-\w+\.scope", held.cgroup.parent.name)
            assert cgroup_of("self") == FIRST_CGROUP


@only_if(IS_DELEGATED)
def test_later_engine_recognises_the_leaf_and_spares_live_cgroups(hold):
    first = hold().ready()
    second = hold().ready()
    assert second.cgroup.parent == first.cgroup.parent
    assert first.cgroup.parent == FIRST_CGROUP
    second.finish()
    assert cgroup_of(first.guest) == first.cgroup
    first.finish()


@only_if(MODE == "root-service")
def test_leaf_move_waits_for_a_resident_that_is_exiting():
    # Such a process cannot be moved. This one is slow: it has much to free, and the CPU last.
    script = f"""
        import mmap, os, time
        ready, done = os.pipe()
        if not (pid := os.fork()):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
            memory = mmap.mmap(-1, 200 << 20, mmap.MAP_SHARED | mmap.MAP_POPULATE)
            os.write(done, b"!")
            os._exit(0)
        os.read(ready, 1)
        while os.path.exists(f"/proc/{{pid}}/exe"):
            time.sleep(0.001)
        os.execv({BINARY!r}, ["cloche", "exec", "--strict", "--", "echo", "ran"])
    """
    service = ["systemd-run", "--quiet", "--pipe", "--uid=alone", "-p", "Delegate=yes"]
    command = [*service, "python3", "-c", textwrap.dedent(script)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("ran\n", "")


@only_if(HAS_CGROUP)
def test_burst_of_engines_loses_no_limit(hold):
    for held in [hold() for _ in range(24)]:
        assert re.fullmatch(r"cloche-[0-9a-f]{16}", held.ready().cgroup.name)


# As MCP clients and cron start their commands.
@only_if(MODE in ("user-login", "user-partial"))
def test_user_manager_is_found_with_an_empty_environment(hold):
    held = hold(env={}).ready()
    assert held.cgroup.parent.name.startswith(f"cloche-{held.engine.pid}-")


@only_if(HAS_CGROUP)
def test_no_cgroup_is_left_after_a_run(hold):
    held = hold().ready()
    held.finish()
    assert not held.cgroup.exists()
    if not IS_DELEGATED:
        wait_until(lambda: not held.cgroup.parent.exists(), 60)


def test_nothing_is_left_for_good_after_sigkill(hold):
    held = hold().ready()
    held.engine.send_signal(signal.SIGKILL)
    wait_until(lambda: has_ended(held.guest), 60)
    if IS_DELEGATED:
        wait_until(lambda: "populated 0" in (held.cgroup / "cgroup.events").read_text(), 60)
        assert cli_json("exec", "--", "true")["status"] == "ok"
        assert not held.cgroup.exists()
    elif HAS_CGROUP:
        wait_until(lambda: not held.cgroup.parent.exists(), 60)


def test_layers_are_those_in_force():
    result = run_ok("cat /proc/self/status /proc/self/cgroup", language="sh")
    assert {key: result.layers[key] for key in LIMITS} == LIMITS
    assert result.layers.landlock >= 2
    for line in ("CapEff:\t" + "0" * 16, "NoNewPrivs:\t1", "Seccomp:\t2", "0::/"):
        assert line in result.stdout.splitlines()


def test_strict_refuses_exactly_the_stand_ins():
    lacking = ", ".join(f"{key} ({layer})" for key, layer in LIMITS.items() if layer != V2)
    if lacking:
        with pytest.raises(cloche.SandboxError, match=re.escape(f"for: {lacking}.")):
            run("true", language="sh", strict=True)
    else:
        run_ok("true", language="sh", strict=True)


def test_memory_hog_is_killed_with_a_note():
    result = run(f"exec {HOG}", language="sh", memory_limit="32M")
    assert (result.status, result.exit_code) == ("memory", 137)
    assert "The program was killed for running out of memory" in result.notes[0]
    assert 30 * MIB < result.usage.peak_memory_bytes < (33 if HAS_CGROUP else 70) * MIB


def test_program_survives_a_child_that_runs_out_of_memory():
    result = run_ok(f"{HOG}; echo $?", language="sh", memory_limit="32M")
    assert result.stdout == "137\n"
    assert "A child process was killed for running out of memory" in result.notes[0]


@only_if(LIMITS["cpu"] == V2)
def test_cpu_limit_slows_a_busy_loop():
    # When the host pauses the emulator, the pause counts as CPU time, and the throttle makes up for
    # it afterwards. A program that was stopped from outside could end with that debt unpaid.
    script = """
        ticks=0
        while [ $ticks -lt 60 ]; do
            read -r stat </proc/$$/stat && set -- $stat && ticks=$((${14} + ${15}))
        done
        sleep 0.1
    """
    usage = run_ok(script, language="sh", cpu_limit=0.2).usage
    assert usage.cpu_ms >= 600
    assert usage.wall_ms > 2500


def test_cpu_timeout_stops_a_busy_loop():
    result = run(SPIN, language="sh", cpu_timeout=0.5)
    assert result.status == "timeout"
    assert "cpu_timeout of 0.5 s" in result.notes[0]
    assert 500 <= result.usage.cpu_ms < 1500


def test_pids_limit_stops_forks():
    script = "for n in 1 2 3 4 5 6 7 8 9; do sleep 60 & echo $n; done"
    result = run(script, language="sh", pids_limit=5)
    assert result.stdout.split() == ["1", "2", "3", "4"]
    assert "Cannot fork" in result.stderr
    if HAS_CGROUP:
        assert "pids_limit of 5" in result.notes[0]


def test_disk_limit_stops_writes():
    result = run("head -c 4M /dev/zero >big; wc -c <big", language="sh", disk_limit="1M")
    assert 0.9 * MIB < int(result.stdout) <= MIB
    assert "The disk was full" in result.notes[0]


def test_workspace_is_written_as_its_owner(tmp_path):
    (tmp_path / "in").write_text("hello")
    (tmp_path / "in").chmod(0o600)
    result = run_ok("cp in out", language="sh", workspace=tmp_path)
    assert result.files == ["out"]
    assert (tmp_path / "out").read_text() == "hello"
    assert (tmp_path / "out").stat().st_uid == os.getuid()


@only_if(os.getuid() == 0)
def test_root_can_write_a_tmpfs_folder_or_is_told_why_not():
    folder = Path("/tmp", MODE)
    folder.mkdir()
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 3):
        with pytest.raises(cloche.SandboxError, match=r"tmpfs since Linux 6\.3"):
            run("touch out", language="sh", workspace=folder)
    else:
        assert run_ok("touch out", language="sh", workspace=folder).files == ["out"]
    (folder / "in").write_text("hello")
    assert run_ok("cat in", language="sh", workspace=f"{folder}:ro").stdout == "hello"


def test_mounts_lead_to_no_socket_or_fifo_and_read_only_holds(tmp_path):
    code = """
        import _socket, os
        def attempt(action, *args):
            try:
                action(*args)
            except OSError as error:
                return type(error).__name__
        results = [open("/data/file").read(), attempt(open, "/data/file", "w")]
        for folder in "/workspace", "/data":
            results.append(attempt(_socket.socket(_socket.AF_UNIX).connect, folder + "/socket"))
            results.append(attempt(os.open, folder + "/fifo", os.O_RDWR))
        results
    """
    (tmp_path / "file").write_text("hello")
    os.mkfifo(tmp_path / "fifo")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "socket"))
        listener.listen()
        result = run_ok(code, workspace=tmp_path, mounts=[f"{tmp_path}:/data"])
    assert result.value == ["hello", "OSError", *["ConnectionRefusedError", "PermissionError"] * 2]


def test_files_move_between_folders_under_landlock(tmp_path):
    # mv would hide a refusal by copying.
    code = """
        import os
        for top in "/workspace", "/tmp":
            os.makedirs(top + "/a/inner")
            os.rename(top + "/a/inner", top + "/moved")
    """
    run_ok(code, workspace=tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a", "moved"]
    assert (tmp_path / "moved").is_dir()


def test_program_calls_a_host_tool():
    def double(number: int) -> int:
        return 2 * number

    assert run_ok("double(21)", tools=[double]).value == 42


def test_a_fork_of_a_template_joins_the_sandbox_and_its_limits():
    is_forked = "__import__('sys').modules['_cloche_entry'].__file__.endswith('template.py')"
    with cloche.Pool(1, memory_limit="32M") as pool:
        result = pool.run(f"import os; print({is_forked}); os.chroot('/')")
        assert (result.stdout, result.error.type) == ("True\n", "PermissionError")
        assert {key: result.layers[key] for key in LIMITS} == LIMITS
        hog = "keep = [b'm' * (8 << 20) for _ in range(12)]; import time; time.sleep(30)"
        assert pool.run(hog).status == "memory"
