"""Installs on a server, beside what else its clients do. tests/contract has the usual cases."""

import pytest

from support.common import wait_until
from support.server import FOREVER, Server
from support.wheels import make_wheel, use_only

PLAIN = {"packages": ["plain"]}


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    (tmp_path / "wheels").mkdir()
    make_wheel(tmp_path / "wheels", "plain")
    use_only(tmp_path / "wheels", monkeypatch)


def test_a_sandbox_can_be_closed_with_an_install_while_it_starts():
    with Server("--allow-package=*", "--ready=0") as server:
        for _ in range(10):
            opening = server.send("POST", "/v1/sandboxes", {})
            while not (listed := server.listed("sandboxes")):
                pass
            at = f"/v1/sandboxes/{listed[0]['id']}"
            install = server.send("POST", f"{at}/packages", PLAIN)
            server.ok("DELETE", at)
            assert opening.getresponse().status in (201, 409)
            assert install.getresponse().status in (404, 422)


def test_closing_stops_a_turn_behind_which_an_install_waits():
    with Server("--allow-package=*", "--timeout=600") as server:
        at = server.open()
        turn = server.start(FOREVER, at)
        wait_until(lambda: server.runs("running"))
        server.send("POST", f"{at}/packages", PLAIN)
        wait_until(lambda: server.ok("GET", f"{at}/files?path=/tmp")["files"], 90)
        server.ok("DELETE", at)
        assert turn.result(30)["status"] == "cancelled"


def test_pip_reads_no_relative_setting_from_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    with Server("--allow-package=*", "--workspace=.") as server:
        at = server.open()
        server.run(f"print('[global]\\nlog={tmp_path}/log', file=open('pip.conf', 'w'))", at)
        server.ok("POST", f"{at}/packages", PLAIN)
    assert (tmp_path / "work/pip.conf").read_text() and not (tmp_path / "log").exists()
