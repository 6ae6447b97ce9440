"""Host folders that are given to a sandbox: what they allow, and what they do not lead to."""

import contextlib
import errno
import os
import socket
import stat
import subprocess

import pytest

import cloche
from support.common import run, run_ok
from support.isolation import (
    NOBODY,
    assert_outcomes,
    filtering,
    probe,
    result_behind,
    run_behind,
    with_own_mounts,
)

pytestmark = [pytest.mark.also_unprivileged, pytest.mark.also_forked]

NO_LANDLOCK = {"landlock_create_ruleset": errno.ENOSYS}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder too, since a socket's path must be short."""
    path = tmp_path / "shared folder"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@contextlib.contextmanager
def listening(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(path)
        os.chmod(path, 0o777)
        server.listen()
        yield


@contextlib.contextmanager
def open_fifo(path):
    os.mkfifo(path, 0o666)
    with open(path, "r+b", buffering=0):
        yield


def assert_outcomes_without_landlock(expected, *flags, setup=""):
    result = result_behind(filtering(**NO_LANDLOCK), probe(expected, setup), *flags)
    assert result["layers"]["landlock"] == 0
    assert result["value"] == expected, result


CHANGES = [
    "open('{}/kept', 'w')",
    "open('{}/new', 'x')",
    "os.truncate('{}/kept', 0)",
    "os.unlink('{}/kept')",
    "os.chmod('{}/kept', 0o777)",
    "os.utime('{}/kept', (0, 0))",
    "os.mkdir('{}/sub')",
]


@pytest.mark.parametrize("place", ["/data", "/workspace", "/workspace/inner"])
def test_a_read_only_folder_cannot_be_changed(folder, place):
    (folder / "kept").write_text("as it was")
    options = {"workspace": f"{folder}:ro"} if place == "/workspace" else {}
    assert_outcomes(
        {f"open('{place}/kept')": "ok"} | {change.format(place): "EROFS" for change in CHANGES},
        **(options or {"mounts": [f"{folder}:{place}"]}),
    )
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("kept", "as it was")]


def test_a_read_only_file_cannot_be_linked_to_a_writable_place(folder, tmp_path):
    (tmp_path / "kept").touch()
    expected = {"os.link('/kept', 'link')": "EXDEV"}
    assert_outcomes(expected, workspace=folder, mounts=[f"{tmp_path}/kept:/kept"])


def test_a_single_file_comes_without_its_neighbours(folder):
    (folder / "given").write_text("a")
    (folder / "other").write_text("b")
    code = "import os; open('/data/given', 'a').write('z'); os.listdir('/data')"
    assert run_ok(code, mounts=[f"{folder}/given:/data/given:rw"]).value == ["given"]
    assert (folder / "given").read_text() == "az"


@pytest.mark.root
def test_a_mount_beneath_a_read_only_folder_is_read_only_too(folder):
    (folder / "inner").mkdir()
    wrapper = with_own_mounts("mount -t tmpfs none inner; touch inner/kept")
    expected = {"open('/data/inner/kept')": "ok", "open('/data/inner/new', 'x')": "EROFS"}
    assert result_behind(wrapper, probe(expected), f"--mount={folder}:/data")["value"] == expected


@pytest.mark.root
def test_a_device_in_a_folder_cannot_be_opened(folder):
    os.mknod("zero", stat.S_IFCHR | 0o666, os.stat("/dev/zero").st_rdev)
    assert_outcomes({"open('zero')": "EACCES"}, workspace=folder)


def test_no_set_id_file_can_be_made(folder):
    (folder / "file").touch()
    ways = [
        "os.chmod('file', {})",
        "os.fchmod(os.open('file', os.O_RDONLY), {})",
        "os.chmod('file', {}, dir_fd=os.open('.', os.O_RDONLY))",
        "os.open('made', os.O_CREAT | os.O_WRONLY, {})",
        "os.open('.', os.O_TMPFILE | os.O_WRONLY, {})",
        "os.mknod('node', stat.S_IFREG | {})",
    ]
    assert_outcomes(
        {way.format(mode): "EPERM" for way in ways for mode in ("0o4755", "0o2755")}
        | {"os.chmod('file', 0o755)": "ok", "os.mkdir('sub', 0o6755)": "ok"},
        workspace=folder,
    )
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert modes == {"file": 0o755, "sub": 0o755}


@pytest.mark.parametrize("mode", [0o4755, 0o2755, 0o2644], ids=oct)
def test_a_set_id_file_is_shared_only_for_reading(folder, mode):
    (folder / "deep").mkdir()
    program = folder / "deep/program"
    program.touch()
    program.chmod(mode)
    with pytest.raises(cloche.ConfigError, match="deep/program is set-uid or set-gid"):
        run("1", workspace=folder)
    with pytest.raises(cloche.ConfigError, match="is set-uid or set-gid"):
        run("1", mounts=[f"{program}:/program:rw"])
    run_ok("open('deep/program')", workspace=f"{folder}:ro")


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_sockets_and_fifos_in_a_folder_are_covered_even_without_landlock(folder, mode):
    (folder / "deep").mkdir()
    expected = {
        "connect('/data/deep/socket')": "ECONNREFUSED",
        "os.open('/data/deep/fifo', os.O_WRONLY)": "EACCES",
        "os.open('/data/deep/fifo', os.O_RDONLY)": "EACCES",
    }
    with listening("deep/socket"), open_fifo("deep/fifo"):
        assert_outcomes_without_landlock(expected, f"--mount={folder}:/data:{mode}")


@pytest.mark.parametrize("mode", [0o100, 0o400, 0], ids=oct)
def test_a_folder_that_cannot_be_searched_hides_no_socket(folder, mode):
    (folder / "closed").mkdir()
    setup = """
        outcome("os.chmod('closed', 0o700)")
        assert outcome("connect('closed/socket')") in ("ECONNREFUSED", "EACCES")
    """
    with listening("closed/socket"):
        (folder / "closed").chmod(mode)
        try:
            assert_outcomes_without_landlock({}, f"--workspace={folder}", setup=setup)
        finally:
            (folder / "closed").chmod(0o700)


@pytest.mark.parametrize("mode", [0o100, 0], ids=oct)
def test_a_mount_that_cannot_be_searched_is_refused_unless_root_can_search_it(folder, mode):
    (folder / "closed").mkdir(mode)
    done = run_behind([], "1", f"--mount={folder}/closed:/data")
    (folder / "closed").chmod(0o700)
    assert ("cannot look through it" in done.stdout + done.stderr) == (os.geteuid() != 0)


@pytest.mark.root
def test_a_socket_in_another_users_closed_folder_does_not_stop_the_run(folder):
    (folder / "theirs").mkdir(0o700)
    os.chown("theirs", NOBODY, NOBODY)
    with listening("theirs/socket"):
        assert_outcomes({"connect('theirs/socket')": "EACCES"}, workspace=folder)


def test_a_socket_or_fifo_cannot_be_mounted_by_itself(folder):
    with listening("socket"), open_fifo("fifo"):
        for name in ("socket", "fifo"):
            with pytest.raises(cloche.ConfigError, match="is a socket, FIFO or device"):
                run("1", mounts=[f"{folder}/{name}:/{name}"])


@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_landlock_refuses_a_socket_that_is_made_after_the_start(folder, mode):
    with contextlib.ExitStack() as stack:

        def make():
            stack.enter_context(listening("late"))

        code = probe(["connect('/data/late')"], "make()")
        result = run_ok(code, tools=[make], mounts=[f"{folder}:/data:{mode}"])
    assert list(result.value.values()) == ["EACCES" if result.layers.landlock >= 9 else "ok"]


def test_landlock_refuses_writing_to_a_late_fifo_in_a_read_only_folder(folder):
    with contextlib.ExitStack() as stack:

        def make():
            stack.enter_context(open_fifo("late"))

        code = probe(["os.open('/data/late', os.O_WRONLY)"], "make()")
        result = run_ok(code, tools=[make], mounts=[f"{folder}:/data"])
    assert list(result.value.values()) == ["EACCES" if result.layers.landlock else "ok"]


def test_a_program_reaches_its_own_sockets_and_fifos(folder):
    setup = """
        server = socket.socket(socket.AF_UNIX)
        server.bind("own")
        server.listen()
        os.mkfifo("fifo")
    """
    expected = {"connect('own')": "ok", "os.open('fifo', os.O_RDWR)": "ok"}
    assert_outcomes(expected, setup, workspace=folder)


def test_links_in_a_folder_do_not_lead_to_the_host(folder, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    (folder / "absolute").symlink_to(canary)
    (folder / "relative").symlink_to("../canary")
    expected = {"open('absolute')": "ENOENT", "open('relative')": "ENOENT"}
    assert_outcomes(expected, workspace=folder)
    for name in ("absolute", "relative"):
        with contextlib.suppress(cloche.ConfigError):
            run("1", workspace=folder, files={name: "overwritten"})
    assert canary.read_text() == "secret"


def test_a_link_that_a_program_left_is_not_followed_to_a_mounts_source(folder, tmp_path):
    (tmp_path / "private").mkdir()
    run_ok(f"import os; os.symlink('{tmp_path}/private', 'data')", workspace=folder)
    with pytest.raises(cloche.ConfigError, match="through a link that the program can write"):
        run("1", workspace=folder, mounts=[f"{folder}/data:/data"])


def test_a_link_that_a_program_left_is_not_followed_to_a_mounts_place(folder, tmp_path):
    (tmp_path / "input").mkdir()
    run_ok("import os; os.symlink('../tmp', 'data')", workspace=folder)
    with pytest.raises(cloche.ConfigError, match="leads through a link"):
        run("1", workspace=folder, mounts=[f"{tmp_path}/input:/workspace/data"])


def test_no_mount_point_is_made_in_a_host_folder(folder, tmp_path):
    (tmp_path / "input").mkdir()
    with pytest.raises(cloche.ConfigError, match="make that path on the host first"):
        run("1", workspace=folder, mounts=[f"{tmp_path}/input:/workspace/data"])
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("owner", [None, pytest.param((1234, 5678), marks=pytest.mark.root)])
def test_private_inputs_are_read_and_results_belong_to_the_folders_owner(folder, owner):
    owner = owner or (os.geteuid(), os.getegid())
    private = folder / "private.csv"
    private.write_text("a,b\n")
    for path, mode in ((private, 0o600), (folder, 0o700)):
        path.chmod(mode)
        os.chown(path, *owner)
    code = "cat private.csv && mkdir -p out/deep && echo 1 > out/deep/r.txt && chmod 500 out/deep"
    result = run_ok(code, language="bash", workspace=folder)
    assert (result.stdout, result.files) == ("a,b\n", ["out/deep/r.txt"])
    assert {(path.stat().st_uid, path.stat().st_gid) for path in folder.rglob("*")} == {owner}
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    (folder / "out/deep").chmod(0o700)


@pytest.mark.root
def test_root_is_told_when_a_folder_cannot_be_id_mapped(folder):
    wrapper = with_own_mounts(f"mount -t ramfs none '{folder}'")
    assert result_behind(wrapper, "1", f"--workspace={folder}:ro")["status"] == "ok"
    done = run_behind(wrapper, "1", f"--workspace={folder}")
    assert done.returncode == 125
    assert "Run Cloche as the folder's owner" in done.stdout + done.stderr


def test_a_checkout_is_left_clean(folder):
    def git(*words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True)

    def add(a: int, b: int):
        return a + b

    (folder / "helper.py").write_text("TWO = 2\n")
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "--message", "Start")
    code = "import helper; print(1); add(helper.TWO, 3)"
    result = run_ok(code, tools=[add], workspace=folder)
    assert (result.value, result.files) == (5, [])
    assert git("status", "--porcelain", "--ignored") == ""
    assert sorted(path.name for path in folder.iterdir()) == [".git", "helper.py"]
