"""Files that go into and come out of an open sandbox, and the links that a program leaves."""

import asyncio
import errno
import hashlib
import io
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cloche
from cloche._transport._engine import shared_engine
from support.isolation import MIB, NOBODY

pytestmark = [pytest.mark.also_unprivileged, pytest.mark.also_forked]

NAMES = ["plain", "a b", "-rf", "new\nline", "売上 €", "caf\udce9", "*?\\'\"", "n" * 255, "..."]


class Zeros:
    """A file of `size` zeros, and a sink that counts."""

    def __init__(self, size=0):
        self.size = size

    def read(self, most):
        piece = bytes(min(most, self.size))
        self.size -= len(piece)
        return piece

    def write(self, piece):
        self.size += len(piece)


class Held(io.BytesIO):
    """A file whose reads and writes wait to be released."""

    def __init__(self):
        super().__init__(bytes(8 * MIB))
        self.reached, self.released = threading.Event(), threading.Event()

    def _wait(self):
        self.reached.set()
        assert self.released.wait(60)

    def read(self, most):
        self._wait()
        return super().read(most)

    def write(self, piece):
        self._wait()
        return super().write(piece)


def refusal(call, *arguments, **keywords):
    with pytest.raises(cloche.ConfigError) as caught:
        call(*arguments, **keywords)
    return caught.value


@pytest.mark.parametrize("size", [0, 1, 65536, 131072, 131073, MIB, MIB + 1])
def test_any_bytes_come_back_as_they_went(box, size):
    data = random.Random(size).randbytes(size)
    box.write_file("f", data)
    assert box.read_file("f") == data
    assert box.exec("sha256sum < f").stdout.split()[0] == hashlib.sha256(data).hexdigest()


def test_any_name_can_be_written_read_and_listed(box):
    for name in NAMES:
        box.write_file(name, os.fsencode(name))
    assert box.list_files() == sorted(NAMES)
    for name in NAMES:
        raw = os.fsencode(name)
        assert box.read_file(name) == box.read_file(raw) == box.read_file(Path(name)) == raw
    touch = "import os\nfor name in os.listdir(): open(name, 'a').write('x')"
    assert sorted(box.run(touch).files) == sorted(NAMES)


def test_folders_are_made_and_listed_at_one_depth_or_all(box):
    deep = "d/" * 150 + "leaf"
    for path in (deep, "a/b", "/workspace/top", "/tmp/t/u", "/home/sandbox/h"):
        box.write_file(path, "é")
    box.exec("mkdir empty; ln -s a link")
    assert box.list_files() == ["a", "d", "empty", "link", "top"]
    assert box.list_files(recursive=True) == ["a/b", deep, "link", "top"]
    assert box.list_files("link") == box.list_files("d/../a/") == ["b"]
    assert (box.list_files("empty"), box.list_files("/tmp/t")) == ([], ["u"])
    assert box.read_file(deep) == box.read_file("/home/sandbox/h") == "é".encode()


def test_a_listing_longer_than_the_window_is_whole(box):
    box.run("for i in range(3000): open(f'{i:0200}', 'w').close()")
    assert box.list_files() == [f"{i:0200}" for i in range(3000)]


def test_writing_replaces_the_content_and_keeps_the_mode(box):
    box.write_file("s", "#!/bin/sh\necho the first and longer")
    box.exec("chmod +x s")
    box.write_file("s", bytearray(b"#!/bin/sh\necho 2"))
    assert box.exec(["./s"]).stdout == "2\n"


def test_open_files_are_read_from_and_written_to_where_they_stand(box, tmp_path):
    (tmp_path / "in").write_bytes(b"skipped, sent")
    with open(tmp_path / "in", "rb") as source, open(tmp_path / "out", "wb") as sink:
        source.seek(9)
        box.write_file("f", source)
        sink.write(b"kept, ")
        assert box.read_file("f", into=sink) == b""
    assert (tmp_path / "out").read_bytes() == b"kept, sent"


def test_an_upload_is_hashed_copied_and_downloaded_with_no_capability(box):
    data = random.Random(0).randbytes(5_000_000)
    box.write_file("in.bin", data)
    result = box.exec("sha256sum < in.bin; cp in.bin copy.bin; grep CapEff /proc/self/status")
    assert result.stdout.split() == [hashlib.sha256(data).hexdigest(), "-", "CapEff:", "0" * 16]
    assert (result.files, box.read_file("copy.bin")) == (["copy.bin"], data)


@pytest.mark.once
def test_a_large_file_passes_through_without_growing_the_engine(box):
    process = Path(f"/proc/{shared_engine().pid}")

    def peak_kib():
        return int((process / "status").read_text().split("VmHWM:")[1].split()[0])

    (process / "clear_refs").write_text("5")  # forgets the peak so far
    before, sink = peak_kib(), Zeros()
    box.write_file("big", Zeros(400 * MIB))
    box.read_file("big", into=sink)
    assert sink.size == 400 * MIB and peak_kib() - before < 8 * 1024


def test_limit_stops_a_read_even_of_a_huge_sparse_file(box):
    box.exec("printf 12345 > five; truncate -s 1T sparse")
    assert box.read_file("five", limit=5) == b"12345"
    assert "over the limit of 4 bytes" in str(refusal(box.read_file, "five", limit=4))
    sink = Zeros()
    assert "over the limit" in str(refusal(box.read_file, "sparse", limit=MIB, into=sink))
    assert sink.size <= MIB and box.read_file("five") == b"12345"


@pytest.mark.parametrize("on_host", [False, True])
def test_each_result_lists_what_its_own_turn_made_or_changed(tmp_path, on_host):
    with cloche.Sandbox(workspace=tmp_path if on_host else None) as box:
        assert box.exec("echo 1 > first; echo 1 > second").files == ["first", "second"]
        box.write_file("given", "1")
        assert box.exec("cat first given; echo 1 > /tmp/elsewhere").files == []
        turn = "mkdir -p out/deep none; echo 1 > out/deep/r; echo 2 > second; rm first"
        assert box.exec(turn).files == ["out/deep/r", "second"]
        assert box.run("open('a').read()", files={"a": "1"}).files == []
        assert box.exec("mv a b; touch -d 2001-01-01 old").files == ["b", "old"]
        assert box.exec("echo 1 > late; sleep 60", timeout=1).files == ["late"]
        for number in range(20):
            assert box.run(f"open('{number}', 'w').close()").files == [str(number)]


def assert_results_belong_to(owner, folder):
    private = folder / "private.csv"
    private.write_text("a,b\n")
    private.chmod(0o600)
    for path in (folder, private):
        os.chown(path, *owner)
    with cloche.Sandbox(workspace=folder) as box:
        turn = "cat private.csv && mkdir -p out/deep && echo 1 >out/deep/r && chmod 500 out/deep"
        assert box.exec(turn).stdout == "a,b\n" == box.read_file("private.csv").decode()
        box.write_file("in/sent", "2")
        assert box.read_file("out/deep/r") == b"1\n"
    found = {str(path.relative_to(folder)): path.stat() for path in folder.rglob("*")}
    assert sorted(found) == ["in", "in/sent", "out", "out/deep", "out/deep/r", "private.csv"]
    assert {(each.st_uid, each.st_gid) for each in found.values()} == {owner}
    (folder / "out/deep").chmod(0o700)


def test_a_private_input_is_read_and_the_results_belong_to_the_caller(tmp_path):
    assert_results_belong_to((os.geteuid(), os.getegid()), tmp_path)


@pytest.mark.root
def test_roots_results_belong_to_the_owner_of_the_folder(tmp_path):
    assert_results_belong_to((NOBODY, NOBODY), tmp_path)


def test_a_checkout_is_left_clean(tmp_path):
    checkout = tmp_path / "my project"
    checkout.mkdir()
    (checkout / "helper.py").write_text("N = 2\n")
    git = ["git", "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@example.test"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], check=True)
    status = [*git, "status", "--porcelain", "--ignored"]
    with cloche.Sandbox(workspace=checkout, tools=[cloche.tool(lambda n: n, name="echo")]) as box:
        result = box.run("import helper; print(1); echo(helper.N)")
        assert (result.value, result.files, box.exec("tool echo '{\"n\": 3}'").files) == (2, [], [])
        assert subprocess.check_output(status) == b""
    assert subprocess.check_output(status) == b""
    assert sorted(os.listdir(checkout)) == [".git", "helper.py"]


def test_a_link_to_a_path_of_the_host_reaches_nothing_there(tmp_path):
    workspace, outside = tmp_path / "workspace", tmp_path / "outside"
    workspace.mkdir()
    outside.mkdir()
    (outside / "canary").write_text("host")
    targets = [outside, "../outside", f"/proc/1/root{outside}", "/proc/self/cwd/../outside"]
    with cloche.Sandbox(workspace=workspace) as box:
        for number, target in enumerate(targets):
            box.exec(["ln", "-s", str(target), f"folder{number}"])
            box.exec(["ln", "-s", f"{target}/canary", f"file{number}"])
            for error in (
                refusal(box.read_file, f"file{number}"),
                refusal(box.read_file, f"folder{number}/canary"),
                refusal(box.list_files, f"folder{number}"),
                refusal(box.write_file, f"file{number}", "changed"),
                refusal(box.write_file, f"folder{number}/new/deep", "made"),
                refusal(box.run, "1", files={f"file{number}": "changed"}),
            ):
                assert "No such file" in str(error)
        assert len(box.list_files(recursive=True)) == 2 * len(targets)
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("canary", "host")]


def test_a_link_to_the_guests_own_descriptors_or_memory_gives_and_harms_nothing(box):
    names = [*(f"fd/{number}" for number in range(16)), "exe", "mem", "environ", "maps", "pagemap"]
    targets = [f"/proc/{process}/{name}" for process in ("self", "1") for name in names]
    box.run(f"import os\nfor n, target in enumerate({targets}): os.symlink(target, str(n))")
    for number in range(len(targets)):
        assert refusal(box.read_file, str(number), limit=MIB).errno
        assert refusal(box.write_file, str(number), "junk" * 100).errno
    result = box.run("n")
    assert (result.value, result.notes) == (len(targets) - 1, [])


@pytest.mark.parametrize(
    "make",
    [
        "ln -s /dev/zero odd",
        "mkfifo odd",
        "mkfifo /tmp/pipe; ln -s /tmp/pipe odd; sleep 300 <> odd &",
        "python -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"odd\")'",
    ],
)
def test_what_is_not_a_regular_file_is_refused_without_waiting(box, make):
    assert box.exec(make).files == ["odd"]
    assert "not a regular file" in str(refusal(box.read_file, "odd"))
    assert "not a regular file" in str(refusal(box.write_file, "odd", "x"))
    assert refusal(box.list_files, "odd").errno == errno.ENOTDIR


def test_links_within_the_sandbox_are_followed_and_loops_end(box):
    box.exec("echo 1 > /tmp/real; ln -s /tmp/real link; ln -s loop loop; ln -s . here")
    box.write_file("here/link", "2")
    assert box.read_file("link") == box.read_file("/tmp/real") == b"2"
    assert refusal(box.read_file, "loop").errno == errno.ELOOP
    assert box.list_files(recursive=True) == ["here", "link", "loop"]


def test_bad_paths_and_arguments_are_clear_errors_and_the_sandbox_stays_usable(box):
    box.run("n = 1")
    box.write_file("folder/file", "1")
    for path in ("..", "../tmp/x", "a/../../x", "/", "/etc/passwd", "/workspace2/x", "/tmp/../usr"):
        for call in (box.read_file, box.list_files, lambda path: box.write_file(path, "")):
            assert "is outside the sandbox's workspace" in str(refusal(call, path))
    for error, words in [
        (refusal(box.read_file, "none"), "cannot read /workspace/none: No such file"),
        (refusal(box.list_files, "none"), "cannot list /workspace/none: No such file"),
        (refusal(box.read_file, "folder"), "Is a directory"),
        (refusal(box.write_file, "folder", "x"), "Is a directory"),
        (refusal(box.write_file, "", "x"), "not a name or path"),
        (refusal(box.write_file, "folder/file/x", "x"), "Not a directory"),
        (refusal(box.list_files, "folder/file"), "Not a directory"),
        (refusal(box.write_file, "n" * 3000, "x"), "File name too long"),
        (refusal(box.read_file, "n" * 200_000), "too long for a path"),
        (refusal(box.read_file, "a\0b"), "not a name or path"),
        (refusal(box.read_file, 3), "a path must be"),
        (refusal(box.write_file, "folder/file", 3), "data must be text or bytes"),
        (refusal(box.read_file, "folder/file", limit="1M"), "limit must be a number of bytes"),
        (refusal(box.read_file, "folder/file", into="out"), "into must be a file"),
        (refusal(box.read_file, "folder/file", into=io.StringIO()), "into must be a file"),
    ]:
        assert words in str(error)
    assert isinstance(refusal(box.read_file, "none"), FileNotFoundError)
    assert (box.run("n").value, box.read_file("folder/file")) == (1, b"1")


def test_a_full_disk_is_an_error_that_names_the_limit():
    with cloche.Sandbox(disk_limit="1M") as box:
        error = refusal(box.write_file, "big", bytes(4 * MIB))
        assert error.errno == errno.ENOSPC and "disk_limit is 1 MiB" in str(error)
        assert box.run("open('big', 'wb').write(bytes(4 << 20))").status == "error"
        assert "give exec a list" in str(refusal(box.exec, "rm big"))
        assert box.exec(["rm", "big"]).status == "ok"
        box.write_file("small", "fits")
        assert box.read_file("small") == b"fits"


def test_a_read_only_mount_is_read_but_not_written(tmp_path):
    (tmp_path / "f").write_text("1")
    with cloche.Sandbox(workspace=f"{tmp_path}:ro", mounts=[f"{tmp_path}:/data"]) as box:
        for path in ("f", "new", "sub/new", "/data/f", "/data/new", "/data/sub/new"):
            assert refusal(box.write_file, path, "2").errno == errno.EROFS
        assert (box.read_file("/data/f"), box.list_files("/data")) == (b"1", ["f"])


def test_a_tool_moves_files_while_the_run_waits_for_it(box):
    def shout(path: str) -> None:
        box.write_file("loud", box.read_file(path).upper())

    code = "open('q', 'w').write('a' * 10**6); shout('q'); open('loud').read() == 'A' * 10**6"
    result = box.run(code, tools=[shout])
    assert (result.value, result.files) == (True, ["loud", "q"])


def test_an_error_in_the_callers_file_ends_only_that_transfer(box):
    closed = io.BytesIO()
    closed.close()
    box.write_file("big", bytes(4 * MIB))
    with pytest.raises(ValueError, match="closed file"):
        box.read_file("big", into=closed)
    with pytest.raises(ValueError, match="closed file"):
        box.write_file("other", closed)
    assert len(box.read_file("big")) == 4 * MIB


def held_transfer(pool, box, direction):
    box.write_file("big", bytes(8 * MIB))
    file = Held()
    if direction == "read":
        transfer = pool.submit(box.read_file, "big", into=file)
    else:
        transfer = pool.submit(box.write_file, "big", file)
    assert file.reached.wait(30)
    return transfer, file.released


@pytest.mark.parametrize("direction", ["read", "write"])
def test_runs_stats_and_cancel_neither_wait_for_a_transfer_nor_harm_it(box, direction):
    before = box.stats().processes
    with ThreadPoolExecutor(1) as pool:
        transfer, released = held_transfer(pool, box, direction)
        assert box.stats().processes == before and box.run("6 * 7").value == 42
        box.cancel()
        released.set()
        transfer.result()
    assert len(box.read_file("big")) == 8 * MIB


@pytest.mark.parametrize("direction", ["read", "write"])
@pytest.mark.parametrize(("ending", "words"), [("close", "cancelled"), ("reset", "was reset")])
def test_closing_or_resetting_fails_a_transfer_that_is_under_way(box, direction, ending, words):
    with ThreadPoolExecutor(1) as pool:
        transfer, released = held_transfer(pool, box, direction)
        getattr(box, ending)()
        released.set()
        with pytest.raises(cloche.SandboxError, match=words):
            transfer.result()


def test_cancelling_a_task_ends_its_transfer_whether_begun_or_queued():
    async def main():
        async with cloche.AsyncSandbox() as box:
            await box.exec("truncate -s 1T sparse")
            begun, sink = asyncio.Event(), Zeros()
            sink.write = lambda piece: begun.set()
            endless = asyncio.create_task(box.read_file("sparse", limit=1 << 40, into=sink))
            queued = asyncio.create_task(box.write_file("never", "x"))
            await begun.wait()
            for each in (queued, endless):
                each.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await each
            return await box.list_files()

    assert asyncio.run(main()) == ["sparse"]
