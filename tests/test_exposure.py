"""A run is refused if its sandbox could change what the gate relies on."""

import pytest

import cloche
from governed import configure, script
from support import cli


@pytest.fixture
def shared(tmp_path):
    (tmp_path / "shared").mkdir()
    return tmp_path / "shared"


def inside(shared):
    return shared / "file"


def by_dots(shared):
    (shared.parent / "other").mkdir()
    return shared.parent / "other/../shared/file"


def by_a_link_to_the_file(shared):
    (shared.parent / "link").symlink_to("shared/file")
    return shared.parent / "link"


def by_a_link_to_the_folder(shared):
    (shared.parent / "link").symlink_to(shared)
    return shared.parent / "link/file"


def by_a_link_that_the_program_could_replace(shared):
    (shared / "out").symlink_to("..")
    return shared / "out/file"


each_way = pytest.mark.parametrize(
    "place",
    [
        inside,
        by_dots,
        by_a_link_to_the_file,
        by_a_link_to_the_folder,
        by_a_link_that_the_program_could_replace,
    ],
)


def refusal(*words):
    done = cli("run", *words, "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (125, b"")
    return done.stderr.decode()


@each_way
def test_a_log_or_state_that_the_sandbox_could_write_is_refused(shared, place):
    path = place(shared)
    with pytest.raises(cloche.ConfigError, match="could write the audit log"):
        cloche.run("", gate=cloche.Gate(audit=path), workspace=shared)
    gate = cloche.Gate(state=path, budget={"daily": {"runs": 1}})
    with pytest.raises(cloche.ConfigError, match="could write the budget's state"):
        cloche.run("", gate=gate, mounts=[f"{shared}:/data:rw"])
    assert not path.exists()


@each_way
def test_a_config_that_the_sandbox_could_write_is_refused(shared, place):
    (path := place(shared)).write_text("{}")
    assert "could write the config" in refusal("--config", path, "--workspace", shared)


@each_way
def test_a_host_command_that_the_sandbox_could_write_is_refused(tmp_path, shared, place):
    path = str(script(place(shared), "echo true"))
    for settings in (
        {"tools": {"t": {"command": [path]}}},
        {"tools": {"t": {"command": ["sh", path]}}},
        {"approver": {"command": [path]}},
    ):
        flag = configure(tmp_path, **settings)
        assert "could write the host command" in refusal(flag, "--workspace", shared)


def test_a_mount_is_known_by_where_it_leads(tmp_path, shared):
    (tmp_path / "alias").symlink_to(shared)
    words = refusal("--audit", shared / "log", "--workspace", tmp_path / "alias")
    assert "could write the audit log" in words


def test_a_key_that_the_sandbox_could_even_read_is_refused(tmp_path, shared, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(shared))
    flags = ["--audit", tmp_path / "log", "--workspace"]
    assert "could write the audit key" in refusal(*flags, shared)
    assert "could read the audit key" in refusal(*flags, f"{shared}:ro")


@pytest.mark.parametrize("name", ["log", "log.head", "cloche/heads"])
def test_a_mount_of_just_the_log_or_its_heads_is_refused(tmp_path, name, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert cli("exec", "--audit", tmp_path / "log", "true").returncode == 0
    words = refusal("--audit", tmp_path / "log", "--mount", f"{tmp_path / name}:/data:rw")
    assert "could write the audit" in words


def test_a_read_only_mount_or_a_neighbour_is_no_obstacle(tmp_path, shared):
    flag = configure(shared, audit="log")
    (neighbour := tmp_path / "share").mkdir()
    done = cli(
        "run", flag, f"--mount={shared}:/data", "--workspace", neighbour, "-c", "print(pay())"
    )
    assert done.stdout == b"ok\n", done.stderr
