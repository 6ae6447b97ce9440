"""`install` and pip, with wheels that these tests build."""

import asyncio
import functools
import http.server
import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cloche
from support.wheels import (
    LOCK_ALL_PACKAGES,
    SYSTEM,
    make_compiled_wheel,
    make_editable_project,
    make_source_archive,
    make_venv,
    make_wheel,
    site_packages,
    use_only,
)

PIP_INSTALL = "pip install --no-index --find-links /wheels"


def can_import(python, name):
    return subprocess.run([python, "-c", f"import {name}"], capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    make_compiled_wheel(folder)
    make_wheel(folder, "greeter", requires=["speedy"])
    make_wheel(folder, "plain", "1.0")
    make_wheel(folder, "plain", "2.0")
    return folder


@pytest.fixture(autouse=True)
def wheels(built, monkeypatch):
    use_only(built, monkeypatch)
    return built


@pytest.fixture(
    params=["venv", *(pytest.param(k, marks=pytest.mark.slow) for k in ("system", "uv"))]
)
def python(request, tmp_path):
    if request.param == "uv":
        uv = Path(sys.executable).with_name("uv")
        command = [uv, "venv", "--offline", "--no-cache", "-q", "-p", SYSTEM, tmp_path / "env"]
        subprocess.run(command, check=True)
        return tmp_path / "env/bin/python"
    return SYSTEM if request.param == "system" else Path(sys.executable)


@pytest.mark.once
def test_the_live_interpreter_imports_a_package_and_its_compiled_dependency(python):
    with cloche.Sandbox(python=python) as box:
        assert box.run("n = 1; import greeter").error.type == "ModuleNotFoundError"
        assert box.install("greeter").files == []
        assert box.run("import greeter, speedy; speedy.answer + n").value == 43
        assert box.exec("greeter").stdout == "greeter 1.0\n"
        assert box.exec("python -c 'import speedy; print(speedy.answer)'").stdout == "42\n"
    assert not can_import(python, "greeter") and not can_import(python, "speedy")
    assert cloche.run("import greeter", python=python).error.type == "ModuleNotFoundError"


def test_pip_works_inside_and_the_next_turn_imports_what_it_installed(python, wheels):
    with cloche.Sandbox(python=python, mounts=[f"{wheels}:/wheels"]) as box:
        box.run("n = 1")
        done = box.exec(f"{PIP_INSTALL} speedy && python -c 'import speedy; print(speedy.answer)'")
        assert (done.stderr, done.stdout.splitlines()[-1]) == ("", "42")
        assert box.exec(f"python -m {PIP_INSTALL} plain==1.0").status == "ok"
        assert box.run("import plain, speedy; plain.version, speedy.answer + n").value == [
            "1.0",
            43,
        ]
    assert not can_import(python, "speedy")


@pytest.mark.slow
def test_an_upgrade_goes_over_a_read_only_package_and_leaves_it(tmp_path, wheels):
    python = make_venv(tmp_path / "env")
    with zipfile.ZipFile(wheels / "plain-1.0-py3-none-any.whl") as wheel:
        wheel.extractall(site_packages(python))
    before = sorted(tmp_path.rglob("*"))
    with cloche.Sandbox(python=python) as box:
        assert "already satisfied" in box.install("plain").stdout
        box.install("plain>=2")
        assert box.run("import plain; plain.version").value == "2.0"
        assert box.exec("plain").stdout == "plain 2.0\n"
        box.install("plain==1.0")
        assert box.exec("plain").stdout == "plain 1.0\n"
    assert sorted(tmp_path.rglob("*")) == before
    assert cloche.run("import plain; plain.version", python=python).value == "1.0"


@pytest.mark.once
def test_the_users_own_index_is_used_and_stays_unknown_inside(tmp_path, monkeypatch):
    (tmp_path / "plain").mkdir()
    make_wheel(tmp_path / "plain", "plain", "3.0")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)

    async def install():
        async with cloche.AsyncSandbox() as box:
            await box.install(["plain"])
            return await box.run("import os, plain; plain.version, 'hunter2' in str(os.environ)")

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as index:
        threading.Thread(target=index.serve_forever).start()
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://ann:hunter2@127.0.0.1:{index.server_port}")
        try:
            assert asyncio.run(install()).value == ["3.0", False]
        finally:
            index.shutdown()


@pytest.mark.once
def test_settings_for_where_the_host_installs_do_not_get_in_the_way(box, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "target"))
    monkeypatch.setenv("PIP_REQUIRE_VIRTUALENV", "1")
    box.install("plain")
    assert box.run("import plain; plain.version").value == "2.0"
    assert list(tmp_path.rglob("*.py")) == []


@pytest.mark.once
@pytest.mark.parametrize("name", ["unbuilt", "carrier"])
def test_no_code_of_a_package_runs_on_the_host(box, tmp_path, monkeypatch, name):
    archive = make_source_archive(tmp_path, tmp_path / "canary")
    make_wheel(tmp_path, "carrier", requires=[f"unbuilt @ {archive.as_uri()}"])
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(cloche.ConfigError, match=r"(?s)cannot get the wheels.*only wheels"):
        box.install(name)
    assert not (tmp_path / "canary").exists()


@pytest.mark.once
def test_a_module_in_the_hosts_working_folder_does_not_stand_in_for_pip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with cloche.Sandbox(workspace=tmp_path) as box:
        box.write_file("pip.py", f"open({str(tmp_path / 'canary')!r}, 'w')")
        box.write_file("plain/setup.py", f"open({str(tmp_path / 'canary')!r}, 'w')")
        box.install("plain")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pip.py", "plain"]


@pytest.mark.slow
def test_a_workspace_that_is_installed_as_editable_is_not_imported_on_the_host(tmp_path):
    python, project = make_editable_project(tmp_path)
    with cloche.Sandbox(python=python, workspace=project) as box:
        box.install("plain")
    assert not (tmp_path / "canary").exists()


def test_a_name_that_is_not_text_is_refused(box):
    for name in (7, [7]):
        with pytest.raises(cloche.ConfigError, match="packages: 7 is not"):
            box.install(name)


@pytest.mark.once
def test_an_unknown_package_is_a_clear_error_and_the_sandbox_goes_on(box):
    box.run("n = 41")
    with pytest.raises(cloche.ConfigError, match="No matching distribution found for nonesuch"):
        box.install("plain", "nonesuch")
    assert box.run("n + 1").value == 42


@pytest.mark.once
def test_a_wheel_too_large_for_the_disk_leaves_it_free(tmp_path, monkeypatch):
    make_wheel(tmp_path, "huge", files={"huge.bin": bytes(9 << 20)})
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with cloche.Sandbox(disk_limit="8M") as box:
        with pytest.raises(cloche.Error, match="disk_limit"):
            box.install("huge")
        assert box.exec("head -c 7M /dev/zero > fits").status == "ok"


@pytest.mark.slow
def test_installs_from_several_threads_all_arrive(box):
    with ThreadPoolExecutor() as pool:
        list(pool.map(box.install, ["plain", "speedy"]))
    assert box.run("import plain, speedy; plain.version, speedy.answer").value == ["2.0", 42]


def test_packages_dir_serves_later_sandboxes_and_no_program_can_write_it(tmp_path):
    folder = tmp_path / "packages"
    with cloche.Sandbox(packages_dir=folder) as box:
        box.run("n = 1")
        box.install("greeter")
        assert box.run("import speedy; speedy.answer + n").value == 43
        assert "Read-only" in box.run("open(speedy.__file__ + '.new', 'w')").error.message
    assert cloche.run("import speedy; speedy.answer", packages_dir=folder).value == 42
    assert cloche.run("greeter", language="sh", packages_dir=folder).stdout == "greeter 1.0\n"
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {os.getuid()}


@pytest.mark.once
def test_a_pools_waiting_sandboxes_see_what_is_installed_in_packages_dir(tmp_path):
    with cloche.Pool(1, packages_dir=tmp_path) as pool:
        with cloche.Sandbox(packages_dir=tmp_path, timeout=61) as box:
            box.install("plain==1.0")
        assert pool.ready and pool.run("import plain; plain.version").value == "1.0"


@pytest.mark.slow
def test_no_program_can_hold_the_lock_of_packages_dir(tmp_path):
    with cloche.Sandbox(packages_dir=tmp_path) as box, ThreadPoolExecutor(1) as threads:
        box.install("plain==1.0")
        assert box.run(LOCK_ALL_PACKAGES).stdout == "holds the folder: True\n"
        try:
            threads.submit(box.install, "greeter").result(120)
        finally:
            box.reset()


@pytest.mark.slow
def test_pip_inside_adds_to_packages_dir_only_for_its_own_sandbox(tmp_path, wheels):
    with cloche.Sandbox(packages_dir=tmp_path, mounts=[f"{wheels}:/wheels"]) as box:
        box.install("plain==1.0")
        assert box.exec(f"{PIP_INSTALL} plain==2.0").status == "ok"
        assert box.run("import plain; plain.version").value == "2.0"
    assert cloche.run("import plain; plain.version", packages_dir=tmp_path).value == "1.0"


@pytest.mark.once
@pytest.mark.parametrize("command", ["pip install plain", "pip3 install plain"])
def test_with_no_wheels_pip_says_why_and_does_not_retry(box, command):
    result = box.exec(command)
    assert result.status == "error" and "the sandbox has no network" in result.stderr
    assert "Retrying" not in result.stderr


@pytest.mark.slow
def test_a_venv_that_the_program_makes_is_left_alone(wheels):
    with cloche.Sandbox(mounts=[f"{wheels}:/wheels"]) as box:
        box.install("speedy")
        made = box.exec(f"python -m venv own && own/bin/python -m {PIP_INSTALL} plain")
        assert made.status == "ok", str(made)
        where = box.exec("own/bin/python -c 'import plain; print(plain.__file__)'")
        assert where.stdout.startswith("/workspace/own/")
        assert "ModuleNotFoundError" in box.exec("own/bin/python -c 'import speedy'").stderr
        assert box.run("import plain").error.type == "ModuleNotFoundError"
