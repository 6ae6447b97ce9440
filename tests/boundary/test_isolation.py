"""What a program can see and touch of the host, of other sandboxes and of its guest."""

import os
import pty
import socket
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.common import BINARY, cli_json, run, run_ok
from support.isolation import assert_outcomes, descendants, probe, result_behind

pytestmark = [pytest.mark.also_unprivileged, pytest.mark.also_forked]

WRITABLE = ["/dev/shm", "/home/sandbox", "/tmp", "/workspace"]
MOUNT_FLAGS = """
    {f[4]: f[5].split(",") for f in map(str.split, open("/proc/self/mountinfo"))}
"""


def test_host_files_are_absent(tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    assert_outcomes(
        {
            f"open('{canary}')": "ENOENT",
            f"open('/../..{canary}')": "ENOENT",
            f"open('/usr/..{canary}')": "ENOENT",
            f"open('/proc/self/root{canary}')": "ENOENT",
            f"open('{__file__}')": "ENOENT",
        }
    )


def test_the_old_root_is_detached():
    points = run_ok('[line.split()[4] for line in open("/proc/self/mountinfo")]').value
    assert points.count("/") == 1
    assert not [point for point in points if point.startswith(("/sys", "/run"))]


def test_etc_and_dev_are_made_up():
    users, etc, dev, name = run_ok("""
        import os, pwd
        [[u.pw_name for u in pwd.getpwall()], os.listdir("/etc"), os.listdir("/dev"), os.uname()[1]]
    """).value
    assert users == ["root", "sandbox", "nobody"]
    assert not {"shadow", "ssh", "resolv.conf", "machine-id", "pip.conf"} & set(etc)
    devices = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert sorted(dev) == devices.split()
    assert name == "sandbox"


def test_proc_hides_the_hosts_boot_line_keys_and_symbols():
    names = [n for n in ("cmdline", "keys", "kallsyms", "interrupts") if Path("/proc", n).exists()]
    assert_outcomes({f"open('/proc/{name}')": "EACCES" for name in names})


def test_the_hosts_environment_stays_outside():
    code = "import os; print(open('/proc/self/environ').read(), dict(os.environ))"
    environment = {**os.environ, "CANARY": "c4n4ry"}
    result = cli_json("run", "--env", "GIVEN=yes", "-c", code, env=environment)
    assert "GIVEN=yes" in result["stdout"]
    assert "c4n4ry" not in result["stdout"]


def test_inherited_descriptors_stay_outside(tmp_path):
    with open(tmp_path / "canary", "w") as canary:
        result = cli_json("exec", "--", "ls", "/proc/self/fd", pass_fds=[canary.fileno()])
    assert result["stdout"].split() == ["0", "1", "2", "3"]  # the last is the listing


def test_the_programs_streams_are_not_the_callers(tmp_path):
    code = "import os; print([os.readlink(f'/proc/self/fd/{n}')[:5] for n in range(3)])"
    with open(tmp_path / "log", "w+") as log:
        subprocess.run([BINARY, "run", "-c", code], stdin=log, stdout=log, stderr=log, check=True)
    assert (tmp_path / "log").read_text() == "['pipe:', 'pipe:', 'pipe:']\n"


def test_only_four_folders_can_be_written():
    closed = ["", "/usr", "/etc", "/dev", "/home", "/opt/cloche/python", "/var", "/sys"]
    name = uuid.uuid4().hex
    assert_outcomes(
        {f"open('{folder}/{name}', 'x')": "ok" for folder in WRITABLE}
        | {f"open('{folder}/{name}', 'x')": "EROFS" for folder in closed}
        | {"os.chmod('/etc/passwd', 0o644)": "EROFS"}
    )


def test_every_other_mount_is_read_only_and_none_honours_set_uid_or_devices(tmp_path):
    flags = run_ok(MOUNT_FLAGS, mounts=[f"{tmp_path}:/data"]).value
    assert {"/", "/usr", "/proc", "/data"} <= set(flags)
    assert {point for point in flags if "ro" not in flags[point]} == {*WRITABLE, "/dev/pts"}
    assert [point for point in flags if "nosuid" not in flags[point]] == []
    devices = {
        f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "pts")
    }
    assert {point for point in flags if "nodev" not in flags[point]} == devices


def test_nothing_runs_from_tmp_or_shared_memory():
    setup = """
        import shutil
        def start_from(folder):
            subprocess.run([shutil.copy("/usr/bin/true", folder)], check=True)
    """
    assert_outcomes(
        {
            "start_from('/tmp')": "EACCES",
            "start_from('/dev/shm')": "EACCES",
            "start_from('/workspace')": "ok",
            "start_from(os.environ['TMPDIR'])": "ok",
        },
        setup,
    )


def test_a_listener_on_the_hosts_loopback_cannot_be_reached():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert_outcomes({f"connect({server.getsockname()}, socket.AF_INET)": "ECONNREFUSED"})


def test_an_abstract_socket_of_the_host_cannot_be_reached():
    address = f"\0canary-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        assert_outcomes({f"connect({address!r})": "ECONNREFUSED"})


def test_the_only_interface_is_a_loopback_that_works():
    result = run_ok("""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname()).send(b"ping")
        [server.accept()[0].recv(4), open("/proc/net/route").readlines()[1:]]
    """)
    assert result.value == [b"ping", []]


def test_every_namespace_is_new():
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
    inside = run_ok(f"import os; [os.readlink('/proc/self/ns/' + k) for k in {kinds}]").value
    assert not set(inside) & {os.readlink(f"/proc/self/ns/{kind}") for kind in kinds}


@pytest.mark.parametrize("process", ["self", "1"])
def test_no_capability_is_held_and_none_can_be_gained(process):
    text = run_ok(f"open('/proc/{process}/status').read()").value
    status = dict(line.split(":\t", 1) for line in text.splitlines())
    sets = [status[name] for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")]
    assert sets == ["0" * 16] * 5
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def host_view(**keywords):
    """The status of each process of a running sandbox, as the host sees it."""
    command = [BINARY, "exec", "--", "sh", "-c", "echo ready; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, **keywords) as caller:
        assert caller.stdout.readline() == b"ready\n"
        folders = [Path(f"/proc/{pid}") for pid in descendants(caller.pid)]
        assert len(folders) == 2
        return [
            dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
            | {"oom_score_adj": (folder / "oom_score_adj").read_text()}
            for folder in folders
        ]


def test_no_process_is_the_hosts_root():
    for status in host_view():
        assert "0" not in status["Uid"].split()


@pytest.mark.root
def test_roots_groups_stay_outside():
    for status in host_view(extra_groups=[0, 4]):
        assert "0" not in status["Gid"].split()
        assert status["Groups"].split() == []


def test_a_host_that_runs_out_of_memory_kills_sandboxes_first():
    assert [status["oom_score_adj"] for status in host_view()] == ["1000\n"] * 2


def test_a_crash_leaves_no_core(tmp_path):
    code = "import os, resource as r; print(r.getrlimit(r.RLIMIT_CORE)[1]); os.abort()"
    result = run(code, workspace=tmp_path)
    assert result.exit_code == 134
    assert int(result.stdout) in (0, 1)
    assert list(tmp_path.iterdir()) == []


def test_the_callers_terminal_is_out_of_reach():
    expected = {"open('/dev/tty')": "ENXIO", "os.ttyname(0)": "ENOTTY"}
    guest_terminal = "assert open('/proc/1/stat').read().split()[6] == '0'"
    ours, theirs = pty.openpty()
    with open(ours), open(theirs):
        wrapper = ["setsid", "--wait", "sh", "-ec", 'exec 9<>"$0" 8</dev/tty; exec "$@"']
        result = result_behind([*wrapper, os.ttyname(theirs)], probe(expected, guest_terminal))
    assert result["value"] == expected, result


def test_a_program_has_terminals_of_its_own_only():
    ours, theirs = pty.openpty()
    with open(ours), open(theirs):
        code = "import os; [os.listdir('/dev/pts'), os.ttyname(os.openpty()[1])]"
        assert run_ok(code).value == [["ptmx"], "/dev/pts/0"]


def test_two_sandboxes_share_no_file_process_or_socket():
    name = uuid.uuid4().hex
    ready, done = threading.Event(), threading.Event()

    def hold():
        ready.set()
        done.wait(60)

    first = f"""
        import socket, subprocess
        for folder in {WRITABLE}:
            open(folder + "/{name}", "x").close()
        local = socket.socket(socket.AF_UNIX)
        local.bind("\\x00{name}")
        local.listen()
        sleeper = subprocess.Popen(["sleep", "60"])
        hold()
    """
    with ThreadPoolExecutor() as pool:
        held = pool.submit(run_ok, first, tools=[hold])
        try:
            assert ready.wait(60)
            assert_outcomes(
                {f"open('{folder}/{name}')": "ENOENT" for folder in WRITABLE}
                | {f"connect('\\x00{name}')": "ECONNREFUSED"}
            )
            code = "import os; os.getpid(), sorted(filter(str.isdigit, os.listdir('/proc')))"
            own, seen = run_ok(code).value
            assert seen == ["1", str(own)]
        finally:
            done.set()
        held.result()


def test_the_guest_outlasts_every_signal():
    def still_there():
        return "yes"

    code = """
        import os, signal
        assert open("/proc/1/comm").read() == "cloche-guest\\n"
        for number in range(1, signal.NSIG):
            os.kill(1, number)
        still_there()
    """
    result = run_ok(code, tools=[still_there], timeout=20)
    assert (result.value, result.notes) == ("yes", [])


def test_the_guest_cannot_be_read_slowed_or_starved():
    assert_outcomes(
        {
            "open('/proc/1/mem', 'rb')": "EACCES",
            "open('/proc/1/environ')": "EACCES",
            "os.readlink('/proc/1/fd/0')": "EACCES",
            "resource.prlimit(1, resource.RLIMIT_NOFILE, (4, 4))": "EPERM",
            "os.setpriority(os.PRIO_PROCESS, 1, 19)": "EPERM",
            "os.setpriority(os.PRIO_PGRP, 1, 19)": "EPERM",
            "os.setpriority(os.PRIO_USER, 0, 19)": "EPERM",
            "os.sched_setaffinity(1, os.sched_getaffinity(0))": "EPERM",
            "os.sched_setscheduler(1, os.SCHED_IDLE, os.sched_param(0))": "EPERM",
            "os.sched_setparam(1, os.sched_param(0))": "EPERM",
        }
    )


def test_the_guest_reaps_orphans():
    code = """
        import os, subprocess, time
        orphan = subprocess.check_output("true & echo $!", shell=True, text=True).strip()
        while os.path.exists("/proc/" + orphan):
            time.sleep(0.005)
    """
    run_ok(code, timeout=20)
