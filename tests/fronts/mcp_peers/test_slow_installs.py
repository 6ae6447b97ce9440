"""install_packages, with the wheels that the tests of `install` build."""

import os

import pytest

from sandbox.test_packages import built, wheels  # noqa: F401
from support.common import wait_until
from support.mcp_client import Client
from support.wheels import LOCK_ALL_PACKAGES, make_source_archive, make_venv, make_wheel


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the server keeps wheels. Nothing may be left there."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not [name for name in os.listdir(folder) if name.startswith("cloche-wheels")]


def test_a_package_and_what_it_needs_can_be_imported_at_once(tmp_path, scratch):
    with Client("--allow-package", "greeter", "--python", make_venv(tmp_path / "venv")) as client:
        failed, text = client.install("greeter>=1")
        assert not failed and "Successfully installed greeter-1.0 speedy-1.0" in text
        text = client.run("import greeter, speedy, glob; speedy.answer, glob.glob('/tmp/.w*')")
        assert "value: [42,[]]" in text


def test_with_packages_dir_every_sandbox_gets_it_and_none_can_write_it(tmp_path, scratch):
    flags = ["--python", make_venv(tmp_path / "venv"), "--packages-dir", tmp_path / "shared"]
    with Client("--allow-package", "*", *flags) as client:
        assert not client.install("plain==1.0")[0]
        text = client.run(
            "import plain; print(plain.version); open(plain.__file__, 'w')", sandbox_id="b"
        )
        assert "stdout:\n1.0" in text and "Read-only file system" in text
        assert "holds the folder: True" in client.run(LOCK_ALL_PACKAGES, sandbox_id="b")
        assert not client.install("greeter")[0]


def test_no_packages_code_runs_on_the_host(tmp_path, scratch, monkeypatch):
    archive = make_source_archive(tmp_path, tmp_path / "canary")
    make_wheel(tmp_path, "sly", requires=[f"unbuilt @ {archive.as_uri()}"])
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with Client("--allow-package", "*", "--python", make_venv(tmp_path / "venv")) as client:
        failed, text = client.install("sly")
    assert failed and "cannot get the wheels" in text and not (tmp_path / "canary").exists()


def test_a_cancelled_install_leaves_nothing(tmp_path, scratch):
    with Client("--allow-package", "*", "--python", make_venv(tmp_path / "venv")) as client:
        number = client.request(
            "tools/call", name="install_packages", arguments={"packages": ["plain"]}
        )
        wait_until(lambda: os.listdir(scratch))
        client.cancel(number)
        assert "ModuleNotFoundError" in client.run("import plain")
