"""What install_packages refuses. mcp_peers/test_slow_installs.py has what it installs."""

import os

from sandbox.test_packages import make_editable_project, make_venv
from support.mcp_client import Client


def test_only_plain_names_that_are_allowed_get_as_far_as_pip():
    with Client("--allow-package", "Foo_*", "--allow-package", "plain") as client:
        for name in ("plainer", "Other.Name>=1", "foo"):
            assert "allow_packages has only Foo_*, plain" in client.install("plain", name)[1]
        for name in (
            "-r",
            "./plain",
            "plain @ file:///x",
            "foo-1.whl",
            "foo-a.ZIP[x]",
            "plain\n",
            "",
        ):
            assert "is not a package's name" in client.install(name)[1]
        assert "from 1 to 100" in client.install()[1]


def test_an_interpreter_that_the_sandbox_can_write_is_not_run_on_the_host(tmp_path):
    python = make_venv(tmp_path / "venv")
    with Client("--allow-package", "*", "--python", python, "--workspace", tmp_path) as client:
        assert "the sandbox can write to that installation" in client.install("plain")[1]


def test_wheels_are_not_kept_where_the_sandbox_can_swap_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Client("--allow-package", "*", "--workspace", tmp_path) as client:
        assert "could write the folder for wheels" in client.install("plain")[1]


def test_an_editable_workspace_is_not_imported_on_the_host(tmp_path, monkeypatch):
    python, project = make_editable_project(tmp_path)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(project))
    with Client("--allow-package", "*", "--python", python, "--workspace", project) as client:
        assert "No matching distribution" in client.install("plain")[1]
    assert not (tmp_path / "canary").exists()
