"""Gateways. These need only Python inside, and hold on every back end."""

import hashlib
import textwrap
import threading

import pytest

import cloche
from support.common import wait_until
from support.mock_network import CHUNK, LOOPBACK, authority, backend, connections, download, net

__all__ = ["authority", "backend", "net", "site"]

SECRET = "sk-test-5ecre7-0123456789"
PRELUDE = """
import http.client, socket, urllib.request
gateway = http.client.HTTPConnection("llm")
def send(method, target, body=None, headers={}):
    gateway.request(method, target, body, headers)
    return gateway.getresponse()
def ask(*request):
    response = send(*request)
    return [response.status, response.read().decode()]
"""


@pytest.fixture
def site(net):
    return net.serve(tls=True)


def through(net, site, code, gateway=(), **options):
    net.host_env["API_KEY"] = SECRET
    headers = {"Authorization": "Bearer ${API_KEY}"}
    given = {"url": f"https://api.test:{site.port}/base", "headers": headers, **dict(gateway)}
    return net.run(PRELUDE + textwrap.dedent(code), gateways={"llm": given}, **options)


def test_the_host_adds_the_secret_and_keeps_the_connection(net, site):
    code = """
        own = {"authorization": "mine", "Host": "no.test", "X-Own": "1", "X-Empty": ""}
        own["X-HTTP-Method-Override"] = "DELETE"
        [ask("GET", "/a%2Fb?c=..%20d", None, own), ask("HEAD", "/"), ask("DELETE", "/")]
    """
    result = through(net, site, code)
    assert (result.value, result.notes) == ([[200, "hello"], [200, ""], [200, "hello"]], [])
    _, target, headers = site.requests[0]
    assert target == "/base/a%2Fb?c=..%20d"
    assert headers.get_all("Authorization") == [f"Bearer {SECRET}"]
    assert (headers["Host"], headers["X-Own"]) == (f"api.test:{site.port}", "1")
    assert headers["X-Empty"] == "" and "X-HTTP-Method-Override" not in headers
    assert [each[0] for each in site.requests] == ["GET", "HEAD", "DELETE"] and site.accepted == 1


def test_requests_at_once_each_get_their_own_answer_and_their_own_gateways_headers(net, site):
    def tell(request):
        request.reply(f"{request.path} {request.headers['X-For']}".encode())

    site.routes["/"] = tell
    url = f"https://api.test:{site.port}"
    gateways = {name: {"url": url, "headers": {"X-For": name}} for name in "ab"}
    code = """
        import concurrent.futures, urllib.request
        get = lambda n: urllib.request.urlopen(f"http://{'ab'[n % 2]}/?{n}").read().decode()
        list(concurrent.futures.ThreadPoolExecutor(4).map(get, range(100)))
    """
    wanted = [f"/?{number} {'ab'[number % 2]}" for number in range(100)]
    assert net.run_ok(code, gateways=gateways).value == wanted
    assert site.accepted <= 8


def test_a_server_that_closes_after_each_answer_is_connected_to_again(net, site):
    site.routes["/base/"] = lambda request: request.reply(b"once", Connection="close")
    result = through(net, site, "[ask('GET', '/') for _ in range(3)]")
    assert result.value == [[200, "once"]] * 3 and site.accepted == 3


def test_the_secret_is_nowhere_even_if_the_server_repeats_it(net, site, tmp_path):
    def repeat(request):
        key = request.headers["Authorization"].encode()
        request.begin(401, Transfer_Encoding="chunked", X_Got=key.decode())
        request.chunk(b"bad key: " + key[:15])
        assert heard.wait(60)
        request.chunk(key[15:] + b", not even sk-te")
        request.chunk(b"")

    site.routes["/base/"], heard = repeat, threading.Event()
    code = """
        import glob, os
        response = send("GET", "/", None, {"Accept-Encoding": "gzip"})
        print(response.read1().decode(), end="")
        print(response.read().decode())
        print(response.headers, os.environ)
        for path in glob.glob("/proc/[0-9]*/cmdline") + glob.glob("/etc/host*"):
            print(open(path).read())
    """
    logs = {"gate": cloche.Gate(audit=tmp_path / "audit"), "log_file": tmp_path / "log"}
    result = through(net, site, code, on_output=lambda *_: heard.set(), **logs)
    assert result.stdout.startswith(f"bad key: Bearer {'*' * len(SECRET)}, not even sk-te\n")
    assert site.requests[0][2].get_all("Accept-Encoding") == ["identity"]
    written = (tmp_path / "audit").read_text() + (tmp_path / "log").read_text()
    assert SECRET not in repr(result) + result.stdout + written


@pytest.mark.parametrize("split", [5, 11, 14, 30])
def test_a_secret_that_holds_or_overlaps_another_is_hidden_whole(net, site, split):
    def repeat(request):
        text = b"<acct-123456.private-part-and-more>"
        request.begin(Transfer_Encoding="chunked", X_Got=text.decode())
        request.chunk(text[: split + 1])
        assert heard.wait(60)
        request.chunk(text[split + 1 :])
        request.chunk(b"")

    site.routes["/base/"], heard = repeat, threading.Event()
    net.host_env.update(A="acct-123456", B="acct-123456.private-part", C="part-and-more")
    code = """
        response = send("GET", "/")
        first = response.read1()
        print()
        (first + response.read()).decode(), response.headers["X-Got"]
    """
    headers = {"headers": {"X-A": "${A}", "X-B": "${B}", "X-C": "${C}"}}
    result = through(net, site, code, headers, on_output=lambda *_: heard.set())
    assert result.value == [f"<{'*' * 33}>"] * 2


def test_a_secret_is_hidden_without_the_blanks_that_a_server_takes_off(net, site):
    site.routes["/base/"] = lambda request: request.reply(request.headers["X-Key"].strip().encode())
    net.host_env["PADDED"] = f"\t{SECRET} "
    for value in "${PADDED}", f"{SECRET} ":
        result = through(net, site, "ask('GET', '/')", {"headers": {"X-Key": value}})
        assert result.value == [200, "*" * len(SECRET)]


def test_a_variable_in_the_urls_path_is_a_secret_and_one_for_its_server_is_not(net, site):
    net.host_env["SERVER"] = server = f"https://api.test:{site.port}"
    site.routes[f"/bot{SECRET}/a"] = lambda request: request.reply(
        f"no {server}{request.path}".encode(), 404
    )
    given = {"url": "${SERVER}/bot${API_KEY}", "headers": {}}
    result = through(net, site, "ask('GET', '/a')", given)
    assert result.value == [404, f"no {server}/bot{'*' * len(SECRET)}/a"]


def test_a_header_cannot_pass_for_the_gateways_by_another_spelling(net, site):
    names = ["X_Tenant", "x.tenant", "Transfer_Encoding", "Accept_Encoding", "X_Own"]
    given = {"headers": {"X-Tenant": "ours", "X-Key": SECRET}}
    through(net, site, f"ask('GET', '/', None, dict.fromkeys({names}, 'theirs'))", given)
    assert [name for name, value in site.requests[0][2].items() if value == "theirs"] == ["X_Own"]


def test_events_arrive_as_they_are_sent(net, site):
    def events(request):
        request.begin(Content_Type="text/event-stream", Transfer_Encoding="chunked")
        for number in range(3):
            request.chunk(b"data: %d\n\n" % number)
            assert heard.acquire(timeout=60)
        request.chunk(b"")

    site.routes["/base/events"], heard = events, threading.Semaphore(0)
    code = """
        import os
        for line in filter(bytes.strip, send("POST", "/events")):
            os.write(1, line)
    """
    result = through(net, site, code, on_output=lambda *_: heard.release())
    assert result.stdout == "data: 0\ndata: 1\ndata: 2\n"


def test_a_request_streams_too(net, site):
    def receive(request):
        digest = hashlib.sha256()
        for part in request.body():
            digest.update(part)
            begun.set()
        request.reply(digest.hexdigest().encode())

    @cloche.tool(read_only=True)
    def has_begun() -> bool:
        return begun.wait(60)

    site.routes["/base/"], begun = receive, threading.Event()
    code = """
        chunk = bytes(range(256)) * 4096
        def parts():
            yield chunk
            assert has_begun()
            yield from [chunk] * 7
        [ask("POST", "/", parts()), ask("PUT", "/", chunk * 8)]
    """
    digest = hashlib.sha256(CHUNK * 8).hexdigest()
    assert through(net, site, code, tools=[has_begun]).value == [[200, digest]] * 2


def test_an_empty_body_is_sent_as_one(net, site):
    assert through(net, site, "ask('POST', '/'), ask('PATCH', '/')").status == "ok"
    sent = [(headers["Content-Length"], headers["Content-Type"]) for _, _, headers in site.requests]
    assert sent == [("0", None)] * 2


@pytest.mark.parametrize("body", ["b''", "b'order'", "iter([])"])
def test_a_post_is_not_sent_again_when_a_kept_connection_breaks(net, site, body):
    def hang_up(request):
        list(request.body())
        request.close_connection = True

    site.routes["/base/pay"] = hang_up
    result = through(net, site, f"ask('GET', '/'); ask('POST', '/pay', {body})")
    assert result.status == "error"
    assert [each[0] for each in site.requests] == ["GET", "POST"]


def test_requests_that_are_dropped_at_every_point_leave_it_working(net, site):
    site.routes["/base/large"] = download(2)
    code = r"""
        import struct
        post = b"POST /large HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n"
        post += b"Expect: 100-continue\r\n\r\n" + b"3\r\nabc\r\n" * 3 + b"0\r\n\r\n"
        requests = post + b"GET /large HTTP/1.1\r\nHost: a\r\n\r\n"
        for length in range(0, len(requests) + 4, 4):
            with socket.create_connection(("llm", 80)) as s:
                s.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", length & 4, 0))
                s.sendall(requests[:length])
                if length > post.index(b"abc"):
                    s.recv(1)
        ask("GET", "/")
    """
    assert through(net, site, code).value == [200, "hello"]


def test_a_large_response_passes_unchanged(net, site):
    site.routes["/base/"] = download(16)
    result = through(net, site, "import hashlib; hashlib.sha256(send('GET', '/').read()).digest()")
    assert result.value == hashlib.sha256(CHUNK * 16).digest()


def test_an_answer_that_comes_before_the_body_is_read_gets_through(net, site):
    def refuse(request):
        request.reply(b"too large", 413)
        request.server.stopped.wait()

    site.routes["/base/"] = refuse
    assert through(net, site, "ask('POST', '/', bytes(32 << 20))").value == [413, "too large"]


def test_a_redirect_takes_the_secret_nowhere_else(net, site):
    other = net.serve()
    for path, location in {
        "/base/away": f"http://yes.test:{other.port}/",
        "/base/whole": f"https://api.test:{site.port}/base/new",
        "/base/short": "/base/new",
    }.items():
        site.routes[path] = lambda request, to=location: request.reply(b"", 302, Location=to)
    code = "[urllib.request.urlopen('http://llm/' + p).url for p in ('away', 'whole', 'short')]"
    result = through(net, site, code, allow_hosts=[f"yes.test:{other.port}"])
    assert result.value == [f"http://yes.test:{other.port}/", "http://llm/new", "http://llm/new"]
    assert "Authorization" not in other.requests[0][2]


def test_methods_and_paths_limit_it(net, site, tmp_path):
    refused = [
        *["/v1/chatter", "/v2", "/v1/chat/../keys", "/v1/chat/%2e%2E/keys", "/v1/chat/..;/keys"],
        *["/v1/chat/..%2fkeys", "/v1/chat/..\\keys", "/v1/chat/%252e%252e/keys", "/v1/chat/.."],
        *["http://api.test/v1/chat", "@no.test/v1/chat", "/v1/chat#/x", "/v1/chat/%00"],
    ]
    passed = ["/v1/chat", "/v1/chat/a.b", "/v1/chat?x=/../"]
    code = f"""
        statuses = [ask("POST", target, b"body")[0] for target in {refused + passed}]
        statuses, ask("GET", "/v1/chat")
    """
    log, limits = tmp_path / "audit.jsonl", {"methods": ["post"], "paths": ["/v1/chat"]}
    result = through(net, site, code, limits, gate=cloche.Gate(audit=log))
    assert result.value[0] == [403] * len(refused) + [200] * len(passed)
    assert result.value[1][0] == 403 and '"methods" allow only POST' in result.value[1][1]
    assert [each[1] for each in site.requests] == [f"/base{target}" for target in passed]
    assert "POST http://llm/v1/chatter was refused" in result.notes[0]
    [record] = connections(log)
    assert (record["gateway"], record["requests"]) == (f"api.test:{site.port}", 17)
    assert record["requests_refused"] == 14


def test_what_is_not_a_sound_request_never_reaches_the_server(net, site):
    code = r"""
        def status(request):
            with socket.create_connection(("llm", 80)) as s:
                s.sendall(request)
                s.shutdown(socket.SHUT_WR)
                try:
                    return s.makefile("rb").read()[9:12].decode()
                except ConnectionError:
                    return ""
        [status(each) for each in [
            b"TRACE / HTTP/1.1\r\nHost: a\r\n\r\n",
            b"CONNECT no.test:443 HTTP/1.1\r\nHost: a\r\n\r\n",
            b"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
            b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: -1\r\n\r\n",
            b"GET / HTTP/1.1\r\nHost: a\r\nX: " + b"x" * 300_000 + b"\r\n\r\n",
            b"GET / HTTP/1.1\r\nHo",
            b"\x16\x03\x01\r\n\r\n",
            b"GET /last HTTP/1.0\r\nX: a\rInjected: b\r\n\r\n",
        ]]
    """
    assert "200" not in through(net, site, code).value[:-1]
    assert all(path == "/base/last" and "Injected" not in got for _, path, got in site.requests)


@pytest.mark.parametrize("fault", ["another name", "another CA"])
def test_the_servers_certificate_is_verified(net, site, fault):
    name = "wrong.test" if fault == "another name" else "api.test"
    net.host_env = net.host_env if fault == "another name" else {}
    url = {"url": f"https://{name}:{site.port}"}
    result = through(net, site, "ask('GET', '/')", url, extra_hosts={name: LOOPBACK})
    assert result.error["type"] == "ConnectionResetError" and site.requests == []
    assert "llm:80 failed" in result.notes[0] and "certificate" in result.notes[0]


def test_a_response_that_is_cut_short_is_an_error(net, site):
    def cut(request):
        request.begin(Transfer_Encoding="chunked")
        request.chunk(b"some")
        request.close_connection = True

    site.routes["/base/"] = cut
    result = through(net, site, "ask('GET', '/')")
    assert result.error["type"] == "ConnectionResetError" and "llm:80 failed" in result.notes[0]


def test_a_program_that_stops_listening_ends_the_request(net, site):
    def endless(request):
        request.begin(Transfer_Encoding="chunked")
        with pytest.raises(OSError):
            while True:
                request.chunk(CHUNK)
        ended.append(True)

    site.routes["/"], ended = endless, []
    with net.open(gateways={"llm": f"https://{LOOPBACK}:{site.port}"}) as box:
        assert box.run(PRELUDE + "r = send('GET', '/'); r.close(); gateway.close()").status == "ok"
        wait_until(lambda: ended)


def test_a_timeout_ends_a_request_that_is_waiting(net, site):
    site.routes["/base/"] = lambda request: request.server.stopped.wait()
    assert through(net, site, "ask('GET', '/')", timeout=1).status == "timeout"


def test_it_goes_through_the_hosts_proxy(net, site):
    proxy = net.proxy()
    proxy.routes[f"api.test:{site.port}"] = site.port
    assert through(net, site, "ask('GET', '/')", extra_hosts={}).value == [200, "hello"]
    [(method, _, headers)] = proxy.requests
    assert method == "CONNECT" and "Authorization" not in headers
    assert "Proxy-Authorization" not in site.requests[0][2]


def test_a_secret_is_read_from_the_callers_environment_as_it_is_now(net, monkeypatch):
    server = net.serve()
    cloche.run("1")  # the engine is older than the variable
    monkeypatch.setenv("LATE_KEY", "set-afterwards")
    monkeypatch.setenv("no_proxy", "*")
    gateway = {"url": f"http://127.0.0.1:{server.port}", "headers": {"X-Key": "${LATE_KEY}"}}
    assert (
        cloche.run("curl -s http://api/", language="sh", gateways={"api": gateway}).stdout
        == "hello"
    )
    assert server.requests[0][2]["X-Key"] == "set-afterwards"
