"""Reading, writing and listing the files of an open sandbox."""

from contract.drivers import needs, refusal

pytestmark = needs("read", "write", "list")


def test_any_bytes_come_back_as_they_went(front, box):
    for data in (bytes(range(251)) * 300, b"short", b""):
        front.write(box, "d/a b+c&é", data)
        assert front.read(box, "d/a b+c&é") == front.read(box, "/workspace/d/a b+c&é") == data


def test_a_program_and_its_caller_see_the_same_files(front, box):
    front.write(box, "/tmp/in", b"b\na\n")
    assert front.run("sort /tmp/in > out", box, language="sh").files == ["out"]
    assert front.read(box, "out") == b"a\nb\n"


def test_a_folder_is_listed_at_one_depth_or_at_all(front, box):
    assert front.list(box) == []
    for path in ("a", "d/b", "d/e/c"):
        front.write(box, path, b"")
    assert sorted(front.list(box)) == ["a", "d"]
    assert sorted(front.list(box, "d")) == ["b", "e"]
    assert sorted(front.list(box, "d", recursive=True)) == ["b", "e/c"]


def test_a_path_outside_the_sandboxs_own_folders_is_refused(front, box):
    for path in ("..", "a/../../x", "/", "/etc/passwd", "/tmp/../usr"):
        reasons = [refusal(front.read, box, path), refusal(front.list, box, path)]
        for reason in [*reasons, refusal(front.write, box, path, b"")]:
            assert "is outside the sandbox's workspace" in reason


def test_a_bad_path_is_refused_with_its_cause_and_the_sandbox_goes_on(front, box):
    front.write(box, "d/file", b"1")
    assert "cannot read /workspace/none: No such file" in refusal(front.read, box, "none")
    assert "cannot list /workspace/none: No such file" in refusal(front.list, box, "none")
    assert "Is a directory" in refusal(front.read, box, "d")
    assert "Is a directory" in refusal(front.write, box, "d", b"")
    assert "names a folder" in refusal(front.write, box, "new/", b"")
    assert "Not a directory" in refusal(front.write, box, "d/file/x", b"")
    assert "Not a directory" in refusal(front.list, box, "d/file")
    assert "File name too long" in refusal(front.write, box, "n" * 300, b"")
    assert refusal(front.read, box, "") and refusal(front.write, box, "", b"")
    assert refusal(front.read, box, "d/file\0x") and refusal(front.write, box, "d/file\0x", b"")
    assert front.read(box, "d/file") == b"1"


def test_a_link_or_a_pipe_that_a_program_left_reaches_nothing_of_the_host(front, box, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("of the host")
    assert front.run(f"ln -s {secret} link; mkfifo pipe", box, language="sh").status == "ok"
    assert "No such file" in refusal(front.read, box, "link")
    assert refusal(front.write, box, "link", b"changed") and secret.read_text() == "of the host"
    assert "regular file" in refusal(front.read, box, "pipe")


def test_a_read_only_mount_is_read_but_not_written(connect, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "a").write_text("1")
    front = connect(mounts=[f"{data}:/data"])
    box = front.open()
    assert "Read-only" in refusal(front.write, box, "/data/a", b"2")
    assert front.read(box, "/data/a") == b"1"


def test_a_full_disk_is_refused_with_the_limits_name(connect):
    front = connect(disk_limit="1M")
    assert "disk_limit" in refusal(front.write, front.open(), "big", bytes(1_200_000))
