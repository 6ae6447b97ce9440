"""Real clients, with no settings of their own. They are the host's, so the back end must be too."""

import io
import subprocess
import zipfile

import pytest

from support.mock_network import Proxy, authority, backend, net, raw

__all__ = ["authority", "backend", "net"]

CLIENTS = {
    "urllib": ("python", "import urllib.request as w; print(w.urlopen('URL').read().decode())"),
    "requests": ("python", "import requests; print(requests.get('URL').text)"),
    "httpx": ("python", "import httpx; print(httpx.get('URL').text)"),
    "curl": ("sh", "curl -sS URL"),
    "node": ("javascript", "console.log(await (await fetch('URL')).text())"),
}


def fetch(net, client, url, **options):
    language, code = CLIENTS[client]
    return net.run(code.replace("URL", url), language=language, **options)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_reaches_the_allowed_host_and_no_other(net, client):
    yes, no = net.serve(tls=True), net.serve(tls=True)
    allowed = [f"yes.test:{yes.port}", f"yes.test:{no.port}"]
    result = fetch(net, client, f"https://yes.test:{yes.port}/", allow_hosts=allowed)
    assert (result.stdout.strip(), result.notes) == ("hello", []), str(result)
    result = fetch(net, client, f"https://no.test:{no.port}/", allow_hosts=allowed)
    assert result.status == "error" and no.accepted == 0
    assert "no.test" in result.notes[0] and "allow_hosts" in result.notes[0]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_works_behind_a_company_proxy_with_a_private_ca(net, client):
    site, proxy = net.serve(tls=True), net.proxy()
    proxy.routes["pkgs.test:443"] = site.port
    result = fetch(net, client, "https://pkgs.test/", allow_hosts=["pkgs.test"], extra_hosts={})
    assert result.stdout.strip() == "hello", str(result)
    assert [each[:2] for each in proxy.requests] == [("CONNECT", "pkgs.test:443")]


def test_verification_is_on_so_a_ca_that_the_host_lacks_fails(net):
    site, net.host_env = net.serve(tls=True), {}
    url, allowed = f"https://yes.test:{site.port}/", [f"yes.test:{site.port}"]
    assert "certificate" in fetch(net, "curl", url, allow_hosts=allowed).stderr


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("tiny.py", "ANSWER = 42")
        info = "tiny-1.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return content.getvalue()


@pytest.mark.once
def test_pip_installs_through_the_proxy_and_its_login_is_not_inside(net):
    index, proxy = net.serve(tls=True), net.proxy()
    proxy.routes["pkgs.test:443"] = index.port
    index.routes["/simple/tiny/"] = b'<!DOCTYPE html><a href="/tiny-1-py3-none-any.whl">tiny</a>'
    index.routes["/tiny-1-py3-none-any.whl"] = wheel()
    code = """
        pip install -q -i https://pkgs.test/simple tiny
        python -c 'import tiny; print(tiny.ANSWER)'
        env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rs pr0xy /etc/*.conf ~ /tmp
        true
    """
    result = net.run_ok(code, language="sh", allow_hosts=["pkgs.test"], extra_hosts={})
    assert result.stdout.startswith("42\n"), str(result)
    assert {each[1] for each in proxy.requests} == {"pkgs.test:443"}
    for word in "alice:", "_proxy=", "_PROXY=", Proxy.CREDENTIAL:
        assert word not in result.stdout


def test_git_clones(net, tmp_path):
    (tmp_path / "note").write_text("cloned")
    script = """git init -q && git add note &&
        git -c user.name=a -c user.email=a@yes.test commit -qm note && git update-server-info"""
    subprocess.run(script, shell=True, cwd=tmp_path, check=True, env={"PATH": "/usr/bin:/bin"})
    site, folder = net.serve(tls=True), tmp_path / ".git"
    for path in filter(lambda each: each.is_file(), folder.rglob("*")):
        site.routes[f"/repo/{path.relative_to(folder)}"] = path.read_bytes()
    code = f"git clone -q https://yes.test:{site.port}/repo && cat repo/note"
    assert net.run_ok(code, language="sh", allow_hosts=[f"yes.test:{site.port}"]).stdout == "cloned"


def test_a_database_driver_works(net):
    def serve_redis(connection, server):
        with connection.makefile("rb") as stream:
            while head := stream.readline():
                words = [stream.read(int(stream.readline()[1:]) + 2) for _ in range(int(head[1:]))]
                if words[0] == b"SET\r\n":
                    server.routes[words[1]] = words[2]
                is_get = words[0] == b"GET\r\n"
                connection.sendall(b"+" + (server.routes[words[1]] if is_get else b"OK\r\n"))

    server = net.serve(raw(serve_redis))
    code = f"""
        import redis
        database = redis.Redis("yes.test", {server.port}, decode_responses=True, protocol=2)
        database.set("colour", "green"), database.get("colour")
    """
    result = net.run_ok(code, allow_hosts=[f"yes.test:{server.port}"])
    assert list(result.value) == [True, "green"]
