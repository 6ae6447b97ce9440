"""Allowed hosts. These need only Python inside, and hold on every back end."""

import hashlib
import socket
import struct
import threading

import pytest

import cloche
from support.common import cli, wait_until
from support.mock_network import (
    CHUNK,
    LOOPBACK,
    Proxy,
    authority,
    backend,
    connections,
    download,
    net,
    raw,
)

pytestmark = [pytest.mark.also_unprivileged, pytest.mark.also_forked]

__all__ = ["authority", "backend", "net"]

FETCH = "import urllib.request\nurllib.request.urlopen({!r}).read().decode()"


def echo(connection, server):
    while data := connection.recv(65536):
        connection.sendall(data)


def allow(server, name="yes.test"):
    return {"allow_hosts": [f"{name}:{server.port}"]}


def dial(server, name="yes.test"):
    return f"import socket\ndial = lambda: socket.create_connection(({name!r}, {server.port}))\n"


def test_an_allowed_host_is_reached_with_verified_tls(net):
    site = net.serve(tls=True)
    result = net.run_ok(FETCH.format(f"https://YES.test:{site.port}/"), **allow(site))
    assert (result.value, result.notes, result.layers.network) == ("hello", [], "restricted")


def test_another_name_fails_to_resolve_and_the_note_names_the_option(net):
    site = net.serve()
    result = net.run(FETCH.format(f"http://no.test:{site.port}/"), **allow(site))
    assert f"Errno {socket.EAI_NONAME}" in result.error["message"]
    assert [note for note in result.notes if "no.test" in note and "allow_hosts" in note]
    assert site.accepted == 0


def test_a_wildcard_covers_only_what_is_beneath_it(net):
    code = """
        import socket
        def resolves(name):
            try:
                return bool(socket.getaddrinfo(name, 80, flags=socket.AI_ADDRCONFIG))
            except socket.gaierror:
                return False
        names = "a.yes.test a.b.yes.test. yes.test ayes.test a.yes.test.no.test"
        list(filter(resolves, names.split()))
    """
    assert net.run_ok(code, allow_hosts=["*.yes.test"]).value == ["a.yes.test", "a.b.yes.test."]


def test_another_port_is_refused_and_noted(net):
    site = net.serve()
    result = net.run(dial(site) + "dial()", allow_hosts=["yes.test"])
    assert result.error["type"] == "ConnectionRefusedError" and site.accepted == 0
    assert "port 80 or 443" in result.notes[0] and "yes.test:PORT to allow_hosts" in result.notes[0]


def test_the_hosts_own_address_leads_nowhere(net):
    site = net.serve()
    result = net.run(dial(site, LOOPBACK) + "dial()", **allow(site))
    assert result.error["type"] == "ConnectionRefusedError" and site.accepted == 0


def test_bytes_pass_unchanged_both_ways_and_are_counted(net, tmp_path):
    server, log = net.serve(raw(echo)), tmp_path / "audit.jsonl"
    code = """
import hashlib, threading
s = dial()
def send():
    s.sendall(bytes(range(256)) * 4096 * 8)
    s.shutdown(socket.SHUT_WR)
threading.Thread(target=send).start()
digest = hashlib.sha256(s.makefile("rb").read()).hexdigest()
try:
    socket.gethostbyname("no.test")
except OSError:
    pass
digest
"""
    gate = cloche.Gate(audit=log)
    result = net.run_ok(dial(server) + code, gate=gate, labels={"job": "7"}, **allow(server))
    assert result.value == hashlib.sha256(CHUNK * 8).hexdigest()
    refused, allowed = sorted(connections(log), key=lambda record: record["host"])
    assert (refused["host"], refused["status"], refused["bytes_sent"]) == ("no.test", "refused", 0)
    wanted = {"run": result.id, "labels": {"job": "7"}, "status": "allowed", "port": server.port}
    wanted.update(address=LOOPBACK, bytes_sent=8 * len(CHUNK), bytes_received=8 * len(CHUNK))
    assert {key: allowed[key] for key in wanted} == wanted
    assert '"event":"end"' in log.read_text().splitlines()[-1]
    assert cli("audit", "verify", log).returncode == 0


def test_a_connection_is_recorded_before_it_is_made_or_is_not_made(net, tmp_path):
    log, seen = tmp_path / "audit.jsonl", []

    def destroy_the_log(connection, server):
        seen.append(log.read_text())
        log.unlink()
        connection.sendall(b"x")

    server = net.serve(raw(destroy_the_log))
    code = dial(server) + "dial().recv(1); dial().recv(1)"
    result = net.run(code, gate=cloche.Gate(audit=log), **allow(server))
    assert '"event":"connect"' in seen[0]
    assert result.error["type"] == "ConnectionResetError" and server.accepted == 1
    assert any("was refused" in note and "audit.jsonl" in note for note in result.notes)


def test_what_is_sent_just_before_the_program_ends_arrives(net):
    got = []
    server = net.serve(raw(lambda connection, _: got.append(connection.makefile("rb").read())))
    code = dial(server) + "import os\ns = dial(); s.sendall(b'x' * 500_000); os._exit(0)"
    assert net.run_ok(code, **allow(server)).notes == []
    assert len(wait_until(lambda: got)[0]) == 500_000


def test_a_server_that_is_down_is_a_connection_error_with_a_note(net):
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        port = closed.getsockname()[1]
        result = net.run(FETCH.format(f"http://yes.test:{port}"), allow_hosts=[f"yes.test:{port}"])
    assert "Connection reset" in result.error["message"] or "pipe" in result.error["message"]
    assert result.notes[0].startswith(f"The connection to yes.test:{port} failed: ")


def test_a_reset_does_not_look_like_the_end(net):
    def reset(connection, server):
        connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.close()

    server = net.serve(raw(reset))
    result = net.run(dial(server) + "s = dial(); s.send(b'x'); s.recv(1)", **allow(server))
    assert result.error["type"] == "ConnectionResetError"
    assert "the server reset it" in result.notes[0]


def test_connections_are_capped(net, tmp_path):
    def greet_and_stay(connection, server):
        connection.sendall(b"x")
        server.stopped.wait()

    server, log = net.serve(raw(greet_and_stay)), tmp_path / "audit.jsonl"
    code = """
def attempt():
    try:
        s = dial()
        return s.recv(1) and s
    except ConnectionError:
        return None
held = [attempt() for _ in range(5)]
held[0].close()
[each is not None for each in [*held, attempt()]]
"""
    options = {"connection_limit": 3, "gate": cloche.Gate(audit=log), **allow(server)}
    result = net.run_ok(dial(server) + code, **options)
    assert result.value == [True, True, True, False, False, True] and server.accepted == 4
    assert len(result.notes) == 1 and "connection_limit of 3" in result.notes[0]
    assert [each["status"] for each in connections(log)].count("refused") == 2


def test_the_most_connections_can_be_open_at_once(net):
    server = net.serve(raw(echo))
    code = """
held = [dial() for _ in range(512)]
for number, s in enumerate(held):
    s.sendall(b"%03d" % number)
[int(s.recv(3)) for s in held]
"""
    result = net.run_ok(dial(server) + code, connection_limit=512, **allow(server))
    assert result.value == list(range(512))


def test_stalled_transfers_hold_up_neither_output_nor_tool_calls(net):
    def flood_and_never_read(connection, server):
        while True:
            connection.sendall(CHUNK)

    printed = threading.Event()

    @cloche.tool(read_only=True)
    def was_printed() -> bool:
        return printed.wait(60)

    server = net.serve(raw(flood_and_never_read))
    code = """
import select
held = [dial() for _ in range(4)]
for s in held:
    s.recv(1)
    s.setblocking(False)
while ready := select.select([], held, [], 0.1)[1]:
    ready[0].send(bytes(65536))
print("stalled")
was_printed()
"""
    options = {"tools": [was_printed], "on_output": lambda *_: printed.set(), **allow(server)}
    assert net.run_ok(dial(server) + code, **options).value is True


def test_a_connection_lasts_between_turns_and_is_recorded_as_the_run_that_made_it(net, tmp_path):
    server, log = net.serve(raw(echo)), tmp_path / "audit.jsonl"
    with net.open(gate=cloche.Gate(audit=log), **allow(server)) as box:
        first = box.run(dial(server) + "s = dial(); s.send(b'a'); s.recv(1).decode()")
        second = box.run("s.send(b'b'); s.recv(1).decode()")
        assert (first.value, second.value, second.notes) == ("a", "b", [])
    assert [(each["run"], each["bytes_sent"]) for each in connections(log)] == [(first.id, 2)]
    assert cli("audit", "verify", log).returncode == 0


def test_the_network_is_back_after_a_reset(net):
    site = net.serve(tls=True)
    with net.open(**allow(site)) as box:
        assert "no.test" in box.run("import socket; socket.gethostbyname('no.test')").notes[0]
        box.reset()
        result = box.run(FETCH.format(f"https://yes.test:{site.port}/"))
    assert (result.value, result.notes) == ("hello", [])


def test_a_flood_of_names_fills_neither_the_result_nor_the_log(net, tmp_path):
    log, site = tmp_path / "audit.jsonl", net.serve()
    code = f"""
        import contextlib, socket, urllib.request
        for number in range(1100):
            with contextlib.suppress(OSError):
                socket.gethostbyname(f"n{{number}}.no.test")
        addresses = {{socket.gethostbyname(f"n{{number}}.yes.test") for number in range(300)}}
        len(addresses), urllib.request.urlopen("http://yes.test:{site.port}").status
    """
    hosts = ["*.yes.test", f"yes.test:{site.port}"]
    result = net.run_ok(code, allow_hosts=hosts, gate=cloche.Gate(audit=log))
    assert list(result.value) == [300, 200] and len(result.notes) == 17
    assert len(connections(log)) == 1001 and '"count":100,' in log.read_text()


def test_a_program_can_serve_on_a_port_until_it_looks_up_a_name_with_that_port(net):
    code = "import socket\nsocket.create_server(('', 80)).getsockname()[1]"
    assert net.run_ok(code, allow_hosts=["yes.test"]).value == 80


def test_only_certificates_reach_the_sandbox(net, tmp_path):
    both = tmp_path / "both.pem"
    both.write_text(net.authority.key_path.read_text() + net.authority.path.read_text())
    net.host_env = {"NODE_EXTRA_CA_CERTS": str(both), "CURL_CA_BUNDLE": str(tmp_path / "absent")}
    code = "import os; open(os.environ['SSL_CERT_FILE']).read()"
    result = net.run_ok(code, allow_hosts=["yes.test"])
    assert net.authority.path.read_text() in result.value and "PRIVATE KEY" not in result.value
    assert "CURL_CA_BUNDLE" in result.notes[0] and "No such file" in result.notes[0]


@pytest.mark.parametrize(
    ("speak", "reason"),
    [
        ("context.wrap_socket(s, server_hostname='no.test')", "its TLS server name is no.test"),
        ("context.wrap_socket(s)", "only TLS that gives the server's name"),
        ("s.send(b'GET / HTTP/1.0\\r\\n\\r\\n'); s.recv(1)", "only TLS"),
    ],
)
def test_port_443_takes_only_tls_for_the_allowed_name(net, speak, reason):
    proxy = net.proxy()
    code = f"""
        import socket, ssl
        context = ssl._create_unverified_context()
        s = socket.create_connection(("yes.test", 443))
        {speak}
    """
    result = net.run(code, allow_hosts=["yes.test", "no.test"])
    assert result.error["type"] == "ConnectionResetError" and proxy.accepted == 0
    assert "yes.test:443 was refused" in result.notes[0] and reason in result.notes[0]


@pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
def test_the_hosts_proxy_carries_a_connection(net, tls):
    site, proxy = net.serve(tls=True), net.proxy(tls=tls)
    proxy.routes["yes.test:443"], site.routes["/big"] = site.port, download(4)
    code = """
        import urllib.request as web
        web.urlopen("https://yes.test/", bytes(4 << 20)).read()
        len(web.urlopen("https://yes.test/big").read())
    """
    assert net.run_ok(code, allow_hosts=["yes.test"], extra_hosts={}).value == 4 << 20
    assert [each[:2] for each in proxy.requests] == [("CONNECT", "yes.test:443")] * 2


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_does_too(net, scheme):
    def socks(connection, server):
        connection.recv(256)
        connection.sendall(b"\5\0")
        server.requests.append(connection.recv(256)[5:-2])
        connection.sendall(b"\5\0\0\1" + bytes(6) + b"the server speaks first")

    proxy = net.serve(raw(socks))
    net.host_env["ALL_PROXY"] = f"{scheme}://{LOOPBACK}:{proxy.port}"
    code = "import socket; socket.create_connection(('yes.test', 5432)).makefile().read()"
    assert net.run_ok(code, allow_hosts=["yes.test:5432"]).value == "the server speaks first"
    assert proxy.requests == [b"yes.test"]


@pytest.mark.parametrize("scheme", ["SOCKS4", "socks4a"])
def test_an_older_socks_proxy_is_given_the_name_too(net, scheme):
    def socks(connection, server):
        server.requests.append(connection.recv(256)[8:])
        connection.sendall(b"\0\x5a" + bytes(6) + b"granted")

    proxy = net.serve(raw(socks))
    net.host_env["ALL_PROXY"] = f"{scheme}://{LOOPBACK}:{proxy.port}"
    code = "import socket; socket.create_connection(('yes.test', 5432)).makefile().read()"
    assert net.run_ok(code, allow_hosts=["yes.test:5432"]).value == "granted"
    assert proxy.requests == [b"\0yes.test\0"]


def test_a_folder_of_certificates_is_trusted(net, tmp_path):
    site, net.host_env = net.serve(tls=True), {"SSL_CERT_DIR": f"/absent:{tmp_path}"}
    (tmp_path / "0123abcd.0").write_text(net.authority.path.read_text())
    assert net.run_ok(FETCH.format(f"https://yes.test:{site.port}"), **allow(site)).value == "hello"


def test_plain_http_goes_to_the_proxy_as_requests_for_the_allowed_host_alone(net):
    proxy = net.proxy()
    code = """
        import urllib.request as web
        web.urlopen(web.Request("http://yes.test/a?b", headers={"Host": "no.test"})).read().decode()
    """
    page = net.run_ok(code, allow_hosts=["yes.test"]).value
    [(_, target, headers)] = proxy.requests
    assert (target.replace(":80", ""), headers["Host"]) == ("http://yes.test/a?b", "yes.test")
    assert "Proxy-Authorization: Basic ***" in page and Proxy.CREDENTIAL not in page


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_refuses_is_named_without_its_login(net, scheme):
    net.proxy(login="alice:wrong-password")
    result = net.run(FETCH.format(f"{scheme}://yes.test/"), allow_hosts=["yes.test"])
    assert result.status == "error" and "wrong-password" not in str(result)
    assert "the host's proxy" in result.notes[0] and "407" in result.notes[0]


@pytest.mark.parametrize("exempt", ["other.test, .test", "127.0.0.0/8", "*"])
def test_no_proxy_is_honoured(net, exempt):
    site, proxy = net.serve(), net.proxy()
    net.host_env["NO_PROXY"] = exempt
    assert net.run_ok(FETCH.format(f"http://yes.test:{site.port}"), **allow(site)).value == "hello"
    assert proxy.accepted == 0
