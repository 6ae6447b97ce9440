"""The disk is full under each thing that Cloche writes. The disks are small tmpfs of our own."""

import contextlib
import ctypes
import errno
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import leaks
import pytest
from workloads import EffectCounter, Workload, assert_works

import cloche
from support.common import cli
from support.wheels import make_wheel

CAUSE = "No space left on device"
CLONE_FS, CLONE_NEWNS = 0x200, 0x20000
PAGE = 4096


@contextlib.contextmanager
def own_mount_namespace():
    """For this thread, and what it starts."""
    libc, here = ctypes.CDLL(None), os.getcwd()
    with open("/proc/thread-self/ns/mnt") as usual:
        assert libc.unshare(CLONE_NEWNS) == 0
        try:
            subprocess.run(["mount", "--make-rprivate", "/"], check=True)
            yield
        finally:
            leaks.end_engine()
            assert libc.unshare(CLONE_FS) == 0 and libc.setns(usual.fileno(), CLONE_NEWNS) == 0
            os.chdir(here)


class Disk:
    def __init__(self, path):
        self.path, self._ballast = path, path / ".ballast"
        path.mkdir()
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=8M,nr_inodes=256", "-", path], check=True
        )

    @contextlib.contextmanager
    def full(self, pages=0, *, inodes=None):
        """Leaves that many pages free, or else that many inodes."""
        self._ballast.mkdir()
        free = os.statvfs(self.path)
        if inodes is None:
            (self._ballast / "0").write_bytes(bytes((free.f_bavail - pages) * PAGE))
        for number in range(0 if inodes is None else free.f_favail - inodes):
            (self._ballast / str(number)).touch()
        try:
            yield
        finally:
            for each in self._ballast.iterdir():
                each.unlink()
            self._ballast.rmdir()

    def files(self, folder):
        return sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_dir())


@pytest.fixture
def disk(tmp_path):
    with own_mount_namespace():
        yield Disk(tmp_path / "disk")


def each_free_size(disk, most):
    """A new folder each time, and a way to leave little room: in pages, and then in inodes."""
    for unit in ("pages", "inodes"):
        for count in range(most + 1):
            print(count, unit)
            (folder := disk.path / f"{count}-{unit}").mkdir()
            yield folder, disk.full(**{unit: count})


def through(gate, **options):
    return lambda code: cloche.run(code, gate=gate, **options)


def test_under_a_new_audit_log_its_key_and_its_heads(disk, monkeypatch, outcome_counts):
    for folder, full in each_free_size(disk, 6):
        monkeypatch.setenv("XDG_STATE_HOME", str(folder))
        counter = EffectCounter(folder)
        with counter.gate() as gate:
            with full:
                workload = Workload(counter, through(gate))
            outcome_counts[workload.judge(counter.payments(), CAUSE)] += 1
            assert_works(counter, through(gate))
        counter.check_log()
        assert len(disk.files(folder)) == 4, "the log, its two heads and the key"
    assert outcome_counts["ok"] and outcome_counts["SandboxError"]


def test_under_the_key_and_the_private_heads_alone(disk, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(disk.path))
    first, second = EffectCounter(tmp_path), EffectCounter(tmp_path)
    second.audit = tmp_path / "second"
    with first.gate() as gate, second.gate() as other:
        with disk.full(), pytest.raises(cloche.SandboxError, match=f"audit key.*{CAUSE}"):
            cloche.run("1", gate=gate)
        assert_works(first, through(gate))
        with disk.full():
            assert_works(first, through(gate))
            assert_works(second, through(other))
            second.check_log()
        assert_works(second, through(other))
    first.check_log()
    second.check_log()


def test_under_an_audit_log_in_use_at_each_record(disk, outcome_counts):
    """The padding moves the end of the last page through the records of a run."""
    counter = EffectCounter(disk.path)
    with counter.gate() as gate:
        for padding in range(0, PAGE, 100):
            assert_works(counter, run := through(gate))
            room = -counter.audit.stat().st_size % PAGE
            with disk.full(pages=1):
                workload = Workload(counter, lambda code: run(code + "#" * (room + padding)))  # noqa: B023
                counter.check_log()
            verdict = workload.judge(counter.payments(), CAUSE)
            if verdict != "SandboxError":
                is_whole = json.loads(counter.audit.read_text().splitlines()[-1])["event"] == "end"
                assert is_whole != any(CAUSE in note for note in workload.outcome.notes)
            outcome_counts[verdict] += 1
    assert set(outcome_counts) == {"ok", "calls refused", "SandboxError"}


def test_under_writers_of_one_audit_log_while_room_comes_and_goes(disk, rounds, outcome_counts):
    counter, workloads = EffectCounter(disk.path), []
    with (
        counter.gate() as gate,
        cloche.Pool(4, gate=gate) as pool,
        ThreadPoolExecutor(4) as threads,
    ):
        for number in range(rounds):
            assert_works(counter, pool.run)
            with disk.full(pages=number % 3):
                workloads += threads.map(lambda _: Workload(counter, pool.run), range(12))
    outcome_counts.update(each.judge(counter.payments(), CAUSE) for each in workloads)
    assert outcome_counts["ok"] and outcome_counts["SandboxError"]
    counter.check_log()


def test_under_the_daily_state(disk, tmp_path, outcome_counts):
    for folder, full in each_free_size(disk, 2):
        counter = EffectCounter(tmp_path)
        gate = cloche.Gate([counter.pay], budget={"daily": {"calls": 100}}, state=folder / "state")
        assert_works(counter, through(gate))
        with full:
            workload = Workload(counter, through(gate))
        outcome_counts[workload.judge(counter.payments(), CAUSE)] += 1
        assert disk.files(folder) == ["state"]
        assert_works(counter, through(gate))
        assert json.loads((folder / "state").read_text())["used"]["calls"] == len(
            counter.payments()
        )
    assert outcome_counts["ok"] and len(outcome_counts) > 1


def test_under_the_daily_state_from_the_middle_of_a_run(disk, tmp_path):
    counter, stack = EffectCounter(tmp_path), contextlib.ExitStack()

    @cloche.tool
    def fill():
        stack.enter_context(disk.full())

    gate = cloche.Gate(
        [counter.pay, fill], budget={"daily": {"calls": 9}}, state=disk.path / "state"
    )
    with stack:
        result = cloche.run("fill(); pay(1)", gate=gate)
    assert [call.status for call in result.calls] == ["done", "refused"] and not counter.payments()
    assert CAUSE in str(result)
    assert json.loads((disk.path / "state").read_text())["used"]["calls"] == 1


def test_under_the_log_file(disk):
    log, ids = disk.path / "log", []
    with disk.full(inodes=0), pytest.raises(cloche.SandboxError, match=f"log_file.*{CAUSE}"):
        cloche.run("1", log_file=log)
    for pages in range(4):
        with disk.full(pages):
            result = cloche.run("print('x' * 6000); 42", log_file=log)
        assert (result.status, result.value) == ("ok", 42)
        ids += [] if any(CAUSE in note for note in result.notes) else [result.id]
        ids += [cloche.run("1", log_file=log).id]
    assert 4 < len(ids) < 8
    assert [json.loads(line)["run"] for line in log.read_text().splitlines()] == ids


def test_under_a_workspace(disk):
    with cloche.Sandbox(workspace=disk.path) as box:
        box.run("kept = 1")
        with disk.full():
            result = box.run("open('f', 'wb', 0).write(b'x')")
            assert (result.error.type, result.error.message) == ("OSError", f"[Errno 28] {CAUSE}")
            assert "host folder" in " ".join(result.notes), result
            with pytest.raises(cloche.FileError, match=CAUSE) as caught:
                box.write_file("g", b"x" * 100_000)
            assert caught.value.errno == errno.ENOSPC
            with pytest.raises(cloche.Error, match=f"{CAUSE}.*host folder"):
                cloche.run("1", files={"h": "x"}, workspace=disk.path)
            assert cloche.run("6 * 7", workspace=disk.path).value == 42
            assert box.exec("echo 42").stdout == "42\n"
        box.write_file("g", "room")
        assert box.run("kept, open('g').read()").value == [1, "room"]


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """pip knows one package, `bulky`, of two modules that take 16 pages each."""
    (index := tmp_path / "index").mkdir()
    source = f"size = len({os.urandom(8 * PAGE).hex()!r})\n"
    make_wheel(index, "bulky", files={"bulky/__init__.py": source, "bulky/more.py": source})
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    settings = {"CONFIG_FILE": os.devnull, "NO_CACHE_DIR": 1, "NO_INDEX": 1, "FIND_LINKS": index}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    return "import bulky.more; bulky.size + bulky.more.size", 32 * PAGE


def test_under_packages_dir(disk, wheel):
    code, value = wheel
    (packages := disk.path / "packages").mkdir()
    with cloche.Sandbox(packages_dir=packages) as box:
        with disk.full(pages=24), pytest.raises(cloche.SandboxError, match=CAUSE):
            box.install("bulky")
        box.install("bulky")
        assert box.run(code).value == value


@pytest.mark.parametrize("room", [{"inodes": 0}, {"pages": 4}], ids=["inodes", "pages"])
def test_under_tmpdir(disk, wheel, monkeypatch, room):
    code, value = wheel
    monkeypatch.setenv("TMPDIR", str(disk.path))
    monkeypatch.setattr("tempfile.tempdir", str(disk.path))
    with cloche.Sandbox() as box:
        with disk.full(**room):
            assert cloche.run("6 * 7").value == 42 and cli("exec", "true").returncode == 0
            with pytest.raises(cloche.SandboxError, match=CAUSE):
                box.install("bulky")
        box.install("bulky")
        assert box.run(code).value == value
    assert os.listdir(disk.path) == []
