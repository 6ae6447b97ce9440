"""install_packages and an editable project. tests/contract has its other refusals."""

import os

from support.mcp_client import Client
from support.wheels import make_editable_project


def test_an_editable_workspace_is_not_imported_on_the_host(tmp_path, monkeypatch):
    python, project = make_editable_project(tmp_path)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(project))
    with Client("--allow-package", "*", "--python", python, "--workspace", project) as client:
        assert "No matching distribution" in client.install("plain")[1]
    assert not (tmp_path / "canary").exists()
