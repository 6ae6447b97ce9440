"""A fork of a template is as confined as a cold interpreter, and behaves like one."""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import textwrap
import venv
from pathlib import Path

import pytest

import cloche
from support.common import BINARY, cli
from support.forked import IS_FORKED
from support.isolation import as_nobody, note_with, with_own_mounts

pytestmark = pytest.mark.also_unprivileged


@pytest.fixture(scope="module")
def pool():
    with cloche.Pool(size=1) as pool:
        yield pool


def test_nothing_passes_from_one_run_to_the_next(pool):
    spoil = """if True:
        import builtins, json, os, socket, subprocess, sys
        json.dumps = builtins.len = None; builtins.left = os.environ["LEFT"] = "x"
        for folder in ("/workspace", "/tmp", "/dev/shm", os.environ["HOME"]):
            open(folder + "/left", "w").close()
        server = socket.create_server(("127.0.0.1", 8000))
        subprocess.Popen(["sleep", "600"], pass_fds=[server.fileno()])
    """
    look = f"""
        import builtins, glob, json, os, socket
        fds = sorted(os.listdir("/proc/self/fd"))
        socket.create_server(("127.0.0.1", 8000))
        (json.dumps(len("ab")), hasattr(builtins, "left"), os.environ.get("LEFT"),
         glob.glob("/*/left") + glob.glob("/*/*/left"), len(glob.glob("/proc/[0-9]*")), fds,
         {IS_FORKED})
    """
    for _ in range(3):
        assert pool.run(spoil).status == "ok"
        # The fourth descriptor is the runner's own link, and the fifth is the listing.
        assert pool.run(textwrap.dedent(look)).value == [
            "2",
            False,
            None,
            [],
            2,
            list("01234"),
            True,
        ]


@pytest.mark.parametrize(
    ("making", "quota"),
    [("timer_create(1, None, ctypes.byref(ctypes.c_void_p()))", 4096), ("inotify_init()", 16)],
    ids=["pending signals", "inotify"],
)
def test_one_fork_cannot_use_up_the_quota_of_another(pool, making, quota):
    code = f"import ctypes; sum(ctypes.pythonapi.{making} >= 0 for _ in range({quota + 4}))"
    if resource.getrlimit(resource.RLIMIT_SIGPENDING)[0] < 3 * quota:
        pytest.skip("this user's own quota is too small")
    with pool.sandbox() as first, pool.sandbox() as second:
        assert [box.run(IS_FORKED).value for box in (first, second)] == [True, True]
        assert [box.run(code).value for box in (first, second)] == [quota, quota]


def test_no_lease_can_hold_up_those_who_open_a_file_of_the_shared_root(pool):
    lease = "import fcntl; fcntl.fcntl(open('/etc/group'), fcntl.F_SETLEASE, fcntl.F_WRLCK)"
    assert pool.run(IS_FORKED).value is True
    assert note_with(pool.run(lease), "fcntl")


@pytest.mark.root
@pytest.mark.parametrize("user", [[], as_nobody()], ids=["root", "nobody"])
def test_a_fork_is_as_confined_where_proc_is_masked(user):
    with tempfile.TemporaryDirectory() as public:
        Path(public).chmod(0o755)
        wrapper = with_own_mounts("mount --bind /dev/null /proc/keys") + user
        flags = ["--memory-limit=48M", "--pids-limit=8", "--timeout=0.3", "--json"]
        command = [*wrapper, shutil.copy(BINARY, public), "verify", "--python=/usr/bin/python3"]
        cold, forked = (
            json.loads(subprocess.run(command + flags + more, capture_output=True, cwd="/").stdout)
            for more in ([], ["--forked"])
        )
    assert forked["layers"] == cold["layers"] and forked["layers"]["proc"] == "absent"
    lacking = {"cpu_limit"} if forked["layers"]["cpu"] == "affinity" else set()
    assert {row["name"] for row in forked["checks"] if not row["ok"]} == lacking


def test_a_fork_cannot_get_back_to_its_template(pool):
    code = """if True:
        import os
        maps = open("/proc/self/maps").read()
        print(" rw-s " in maps, os.getppid(), os.getuid())
        for path in ("/proc/self/exe", "/proc/self/fd/0/../x"):
            try: open(path, "ab")
            except OSError: print("refused")
    """
    assert pool.run(code).stdout.split() == ["False", "1", "1000", "refused", "refused"]


def test_each_fork_has_its_own_randomness():
    code = textwrap.dedent(f"""
        import multiprocessing, numpy, random, uuid
        key = bytes(multiprocessing.current_process().authkey)
        random.random(), numpy.random.rand(), str(uuid.uuid4()), key, {IS_FORKED}
    """)
    with cloche.Pool(2, preload=["random", "numpy.random", "multiprocessing"]) as pool:
        *columns, forked = zip(*(each.value for each in pool.map([code] * 6)))
    assert all(forked) and [len(set(column)) for column in columns] == [6] * 4


def test_a_refused_call_is_named_and_the_limits_hold():
    with cloche.Pool(1, memory_limit="64M", pids_limit=1) as pool:
        assert pool.run(IS_FORKED).value is True
        assert note_with(pool.run("import os; os.chroot('/')"), "chroot")
        assert pool.run("import os; os.fork()").error.type == "BlockingIOError"
        assert pool.run("keep = b'm' * (256 << 20); import time; time.sleep(20)").status == "memory"


SAME = {
    "streams": "import sys; [(s.seekable(), s.isatty(), s.encoding, s.errors, s.line_buffering)"
    " for s in (sys.stdin, sys.stdout, sys.stderr)]",
    "process": "import os, signal, sys; sorted(os.environ.items()), os.getcwd(), os.umask(0),"
    " sys.argv, sys.path, list(signal.pthread_sigmask(0, [])), os.getsid(0) == os.getpid(),"
    " open('/proc/self/oom_score_adj').read()",
    "own json.py": "import json; json.MINE",
    "unclosed file": "f = open('/dev/stdout', 'w'); f.write('kept'); None",
    "finaliser": "class A:\n    def __del__(self): print('gone', n)\nn = 1; a = A()",
    "atexit and threads": "import atexit, threading; atexit.register(print, 'last');"
    " threading.Timer(0.05, print, ['late']).start()",
    "libc's buffer": "import ctypes; ctypes.CDLL(None).printf(b'from C'); None",
    "temporary file": "import tempfile; keep = tempfile.NamedTemporaryFile(dir='.')",
    "exit with text": "raise SystemExit('why')",
    "reused descriptor": "import os; os.close(3); f = open('out', 'w+'); import atexit;"
    " atexit.register(lambda: print(os.path.getsize('out'))); None",
    "fork that runs off the end": "import os; os.fork() and print(os.wait()[1])",
    "job left behind": "import subprocess; subprocess.Popen(['sleep', '60']); None",
    "error": "def f(): raise KeyError(1)\nf()",
    "signal": "import os; os.kill(os.getpid(), 15)",
    "closed output": "import os; print('a'); os.close(1); print('b')",
}


@pytest.mark.parametrize("code", SAME.values(), ids=SAME)
def test_a_fork_does_what_a_cold_interpreter_does(pool, code):
    files = {"json.py": "MINE = 1"} if "MINE" in code else {}
    forked, cold = pool.run(code, files=files), cloche.run(code, files=files, templates=False)
    for field in ("status", "exit_code", "stdout", "stderr", "value", "files", "notes", "layers"):
        assert getattr(forked, field) == getattr(cold, field), field


def test_a_fork_and_a_command_reach_each_others_sockets(pool):
    with pool.sandbox() as box:
        serve = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('/tmp/s'); s.listen()"
        assert box.run(f"{serve}; {IS_FORKED}").value is True
        call = "import socket; socket.socket(socket.AF_UNIX).connect('/tmp/s')"
        assert box.exec(["python", "-c", call]).status == "ok"


@pytest.fixture
def interpreter(tmp_path):
    """A venv's Python, and its folder of packages."""
    venv.create(tmp_path / "env", symlinks=True)
    return tmp_path / "env/bin/python", next(Path(tmp_path).glob("env/lib/*/site-packages"))


@pytest.mark.parametrize(
    ("source", "is_forked"),
    [
        ("keep = 1", True),
        ("import mmap; keep = mmap.mmap(-1, 4096)", False),
        ("keep = open('/etc/passwd')", False),
        ("import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()", False),
    ],
    ids=["plain", "shared memory", "open file", "thread"],
)
def test_what_forks_could_not_each_have_is_preloaded_cold(interpreter, source, is_forked):
    python, packages = interpreter
    (packages / "held.py").write_text(source)
    with cloche.Pool(1, python=python, preload=["held"]) as pool:
        assert pool.run(f"'held' in __import__('sys').modules, {IS_FORKED}").value == [
            True,
            is_forked,
        ]


def test_no_code_from_a_mount_runs_in_a_template(interpreter, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "mine.py").write_text("import os; PARENT = os.getppid()")
    mounts = [f"{data}:/data"]
    with cloche.Pool(1, mounts=mounts) as pool:
        assert pool.run(f"__import__('os').listdir('/data'), {IS_FORKED}").value == [
            ["mine.py"],
            True,
        ]
    with cloche.Pool(1, mounts=mounts, env={"PYTHONPATH": "/data"}, preload=["mine"]) as pool:
        assert pool.run(f"import mine; mine.PARENT, {IS_FORKED}").value == [1, False]
    with cloche.Pool(1, python=interpreter[0], mounts=[f"{tmp_path}/env:/env:rw"]) as pool:
        assert pool.run(IS_FORKED).value is False


def test_a_new_interpreter_at_the_same_path_is_not_served_by_the_old_ones_forks(interpreter):
    python, packages = interpreter
    while not cloche.run(IS_FORKED, python=python).value:
        pass
    venv.create(python.parent.parent, symlinks=True, clear=True)
    (packages / "fresh.py").write_text("")
    assert cloche.run("import fresh", python=python).status == "ok"


def test_verify_finds_a_fork_as_confined_as_a_cold_sandbox():
    flags = ["--memory-limit=48M", "--pids-limit=8", "--timeout=0.3", f"--python={sys.executable}"]
    report = json.loads(cli("verify", "--forked", "--json", *flags).stdout)
    lacking = {"cpu_limit"} if report["layers"]["cpu"] == "affinity" else set()
    assert {row["name"] for row in report["checks"] if not row["ok"]} == lacking
    refused = cli("verify", "--forked", "--templates=false", *flags)
    assert (refused.returncode, b"get no template" in refused.stderr) == (125, True)


def test_the_first_sandbox_with_its_options_is_a_fork_only_in_the_forked_pass(pytestconfig):
    is_that_pass = pytestconfig.pluginmanager.has_plugin("support.forked")
    assert cloche.run(IS_FORKED, env={"FIRST": "run"}).value is is_that_pass
    with cloche.Sandbox(env={"FIRST": "sandbox"}) as box:
        assert box.run(IS_FORKED).value is is_that_pass


@pytest.mark.parametrize("templates", [True, False])
def test_a_folder_on_the_path_may_come_after_the_interpreter_has_started(templates):
    code, files = "import late; late.N", {"lib/late.py": "N = 7"}
    with cloche.Pool(1, env={"PYTHONPATH": "/workspace/lib"}, templates=templates) as pool:
        assert pool.run(code, files=files).value == 7
        with pool.sandbox() as box:
            assert box.run(code).error.type == "ModuleNotFoundError"
            assert box.run(code, files=files).value == 7
