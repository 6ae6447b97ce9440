"""A `docker` client, a container or the daemon is killed. Each test starts a daemon of its own."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import errands
import pytest
import remains
from errands import Till, assert_works
from load import Load

import cloche
import dockerd
import images
from cloche._engine import shared_engine
from governed import script

IMAGE = "cloche-test-python"
LOST = "its container, or the connection to Docker, ended"
CAUSE = f"{LOST}|^docker: "


@pytest.fixture(scope="module")
def python_root(tmp_path_factory):
    """The host's Python and no more, which is quick to import."""
    root, python = tmp_path_factory.mktemp("root"), Path("/usr/bin/python3").resolve()
    library = Path("/usr/lib", python.name)
    needed = subprocess.check_output(["ldd", python], text=True)
    for path in ["/usr/bin/python3", *re.findall(r"/\S+", needed)]:
        (copy := root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    unwanted = shutil.ignore_patterns("test", "config-*")
    shutil.copytree(library, root / library.relative_to("/"), symlinks=True, ignore=unwanted)
    root.chmod(0o755)
    return root


@pytest.fixture
def daemon(python_root, monkeypatch):
    """With live-restore, it does not itself remove the containers that it finds at its start."""
    with dockerd.started(**{"live-restore": True}) as started:
        monkeypatch.setenv("DOCKER_HOST", started.address)
        monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
        images.import_image(python_root, IMAGE)
        yield started
        assert_no_container()


def assert_no_container():
    listing = ["docker", "ps", "--all", "--format={{json .}}"]
    remains.assert_none("containers", lambda: subprocess.check_output(listing))
    remains.assert_none("clients", lambda: remains.matching("docker rm"))


@contextlib.contextmanager
def load_on_docker(folder):
    till = Till(folder)
    with till.gate() as gate, contextlib.ExitStack() as stack:
        fronts = [errands.front(name, gate, image=IMAGE) for name in ("run", "Sandbox", "Pool")]
        yield Load(till, [stack.enter_context(front) for front in fronts])


def clients(*words):
    """Each with its parent, if that is a shell, whose end is what tells the engine."""
    found = {}
    for pid, line in remains.processes(engine := shared_engine().pid).items():
        if line.startswith(" ".join(["docker", *words])):
            with contextlib.suppress(OSError):
                parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])
                found[pid] = (line, None if parent == engine else parent)
    return found


def wait_for_end(*pids):
    def left():
        living = remains.processes()
        return {pid: [living[pid], remains.processes(pid)] for pid in pids if living.get(pid)}

    remains.assert_none("clients", left)


def kill_client(pid, line):
    return remains.kill(pid)


def kill_container(pid, line):
    command = ["docker", "kill", re.search(r"--name=(\S+)", line)[1]]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("words", "kill"), [([], kill_client), (["run"], kill_container)], ids=["client", "container"]
)
def test_a_part(words, kill, daemon, tmp_path, rounds, chance, tally):
    def strike():
        if not (found := clients(*words)):
            return False
        pid, (line, shell) = chance.choice(list(found.items()))
        if has_killed := kill(pid, line):
            wait_for_end(shell)
        return has_killed

    with load_on_docker(tmp_path) as load:
        load.suffer(strike, CAUSE, rounds // 2, chance, tally)


@pytest.mark.long
def test_a_lost_container_is_reported_though_docker_never_says_why(daemon, tmp_path, monkeypatch):
    real = shutil.which("docker")
    script(tmp_path / "docker", f'[ "$1" = events ] && exec sleep 6005; exec {real} "$@"')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def strike():
        [pid] = remains.matching(f"{real} run ")
        assert kill_container(pid, remains.processes()[pid])

    result = cloche.run(
        "strike(); __import__('time').sleep(600)", tools=[strike], image=IMAGE, timeout=120
    )
    assert result.status == "error" and LOST in str(result)


def kill_daemon(daemon):
    helpers = remains.matching(daemon.name, "containerd.toml")
    daemon.process.kill()
    daemon.process.wait()
    wait_for_end(*helpers, *(shell for _, shell in clients("run").values()))
    return True


@pytest.mark.long
def test_the_daemon(daemon, tmp_path, rounds, chance, tally):
    with load_on_docker(tmp_path) as load:
        load.suffer(lambda: kill_daemon(daemon), CAUSE, rounds // 4, chance, tally, daemon.start)


def test_a_program_does_not_run_on_while_the_daemon_is_away(daemon, tmp_path):
    till = Till(tmp_path)
    sleeper = "[sys.executable, '-c', 'import time; time.sleep(6004)']"
    with till.gate() as gate, cloche.Sandbox(gate=gate, image=IMAGE) as box:
        box.run(f"import subprocess, sys; kept = subprocess.Popen({sleeper})")
        assert remains.matching("sleep(6004)")
        kill_daemon(daemon)
        remains.assert_none("programs", lambda: remains.matching("sleep(6004)"))
        with pytest.raises(cloche.SandboxError, match="Cannot connect to the Docker daemon"):
            box.run("1")
        daemon.start()
        [note] = assert_works(till, box.run).notes
        assert f"lost before this run: {LOST}" in note
