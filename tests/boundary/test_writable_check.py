"""A run is refused if its sandbox could change what the gate relies on."""

import os
import subprocess

import pytest

import cloche
from support.common import BINARY, cli
from support.gate import configure, script
from support.isolation import run_behind, with_own_mounts

pytestmark = [pytest.mark.also_unprivileged, pytest.mark.also_forked]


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


def with_a_bind(source, place, *words):
    """Run the command in a mount namespace where `place` is another name for `source`."""
    user = ["--user", "--map-root-user"] if os.geteuid() else []
    bind = ["sh", "-ec", 'mount --bind "$1" "$2"; shift 2; exec "$@"', "-", source, place]
    command = ["unshare", *user, "--mount", *bind, BINARY, "run", "-c", "1", *words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "place", "log", "is_exposed"),
    [
        ("shared", "else where", "else where/log", True),
        ("shared/in ner", "else where", "else where/log", True),
        ("else where", "shared/in ner", "else where/log", True),
        (".", "else where", "else where/shared/log", True),
        (".", "else where", "else where/log", False),
    ],
)
def test_a_bind_mount_does_not_hide_what_is_shared(
    tmp_path, shared, source, place, log, is_exposed
):
    (shared / "in ner").mkdir()
    (tmp_path / "else where").mkdir()
    flags = ["--audit", tmp_path / log, "--workspace", shared]
    done = with_a_bind(tmp_path / source, tmp_path / place, *flags)
    assert ("could write the audit log" in done.stderr) == is_exposed, done.stderr


@pytest.mark.root
@pytest.mark.parametrize(
    "script",
    [
        "mkdir other/in shared/in; mount -t tmpfs none other/in; mount --bind shared other",
        "ln -s .. shared/in; mount --bind shared other",
    ],
    ids=["over an older mount", "a link that leads out again"],
)
def test_nor_does_one_that_is_roundabout(tmp_path, shared, script):
    (tmp_path / "other").mkdir()
    flags = ["--audit", "other/in/log", "--workspace", shared]
    done = run_behind(with_own_mounts(script), "1", *flags, cwd=tmp_path)
    assert "could write the audit log" in done.stdout + done.stderr


def test_a_hard_link_does_not_hide_what_is_shared(tmp_path, shared):
    flag = configure(tmp_path)
    os.link(tmp_path / "config.json", tmp_path / "backup")
    assert cli("exec", flag, "--workspace", shared, "true").returncode == 0
    (shared / "deep").mkdir()
    os.link(tmp_path / "config.json", shared / "deep/copy")
    assert "could write the config" in refusal(flag, "--workspace", shared)
    assert "could write the config" in refusal(flag, f"--mount={tmp_path}/backup:/file:rw")


def test_a_search_for_hard_links_that_cannot_finish_refuses_the_run(tmp_path, shared):
    flag = configure(tmp_path)
    (bottom := shared.joinpath(*["d"] * 210)).mkdir(parents=True)
    os.link(tmp_path / "config.json", bottom / "copy")
    said = refusal(flag, "--workspace", shared)
    assert "for a hard link to the config" in said and "more than 200 deep" in said


@pytest.mark.parametrize("entry", ["{shared}/bin", "{shared}/unmade/bin", "{shared}/out", "."])
def test_docker_is_not_looked_for_where_the_sandbox_can_write(shared, entry, monkeypatch):
    (shared / "bin").mkdir()
    (shared / "out").symlink_to("/usr/bin")
    script(shared / "bin/docker", f"touch {shared}/ran")
    monkeypatch.chdir(shared)
    monkeypatch.setenv("PATH", f"{entry.format(shared=shared)}:/usr/bin:/bin")
    assert "is on PATH" in refusal("--backend=docker", "--workspace", shared)
    assert not (shared / "ran").exists()


def test_a_runsc_that_a_program_could_have_written_is_refused(shared, monkeypatch):
    (shared / "runsc").symlink_to("/bin/true")
    monkeypatch.setenv("PATH", f"{shared}:/usr/bin:/bin")
    assert "runsc is on PATH" in refusal("--backend=gvisor", "--workspace", shared)
