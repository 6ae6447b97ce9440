"""Approval by a web service."""

import base64
import hmac
import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import cloche
from support.common import SDK_ENV, cli_json
from support.gate import configure, paid, records

KEY = b"\x00\xff the key of a test"
SECRET = "whsec_" + base64.b64encode(KEY).decode()
DIRECT = {"no_proxy": "*"}
YES = {"approved": True}


def signature(request_id, timestamp, body, key=KEY):
    mac = hmac.digest(key, f"{request_id}.{timestamp}.".encode() + body, "sha256")
    return "v1," + base64.b64encode(mac).decode()


def signed(request, answer, key=KEY, status=200):
    body, now = json.dumps(answer).encode(), str(int(time.time()))
    mac = signature(request.headers["webhook-id"], now, body, key)
    return status, {"Webhook-Timestamp": now, "Webhook-Signature": mac}, body


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(self)
        if not (response := self.server.respond(self)):
            return
        status, headers, body = response
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/approve"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def ask(folder, url, code="pay(n=900)", secret=SECRET, **gate):
    approver = {"url": url, "secret": secret}
    flag = configure(folder, ask=["pay"], approver=approver, audit="log", **gate)
    return cli_json("run", flag, "--label=user=u1", "-c", code, env={**os.environ, **DIRECT})


def test_the_request_is_signed_and_a_signed_yes_approves(server, tmp_path):
    server.respond = lambda request: signed(request, {**YES, "reviewer": "desk 2"})
    before = int(time.time())
    result = ask(tmp_path, server.url)
    [request] = server.requests
    request_id, timestamp = request.headers["webhook-id"], request.headers["webhook-timestamp"]
    assert request.headers["webhook-signature"] == signature(request_id, timestamp, request.body)
    fields = json.loads(request.body)
    assert before <= int(timestamp) <= time.time() < fields.pop("expires_at")
    assert fields == {
        "id": request_id,
        "run": result["id"],
        "tool": "pay",
        "args": {"n": 900},
        "reason": "the ask rule 'pay' matches",
        "code": "pay(n=900)",
        "labels": {"user": "u1"},
        "summary": '"pay" {"n":900}',
    }
    assert paid(tmp_path) == [{"n": 900}]
    assert records(tmp_path / "log", "decision")[0]["reviewer"] == "desk 2"


def test_an_answer_can_edit_under_a_plain_secret_and_among_other_signatures(server, tmp_path):
    def respond(request):
        status, headers, body = signed(request, {**YES, "args": {"n": 5}}, b"plain")
        headers["Webhook-Signature"] = "v1,b2xk " + headers["Webhook-Signature"]
        return status, headers, body

    server.respond = respond
    ask(tmp_path, server.url, secret="plain")
    assert paid(tmp_path) == [{"n": 5}]


UNSIGNED = "no valid signature"
FAILURES = {
    "unsigned": (lambda r: (200, {}, b"true"), UNSIGNED),
    "another key": (lambda r: signed(r, YES, b"another"), UNSIGNED),
    "altered": (lambda r: (*signed(r, False)[:2], b"true"), UNSIGNED),
    "reflected": (lambda r: (200, dict(r.headers), r.body), "cannot be read"),
    "reflected signature": (lambda r: (200, dict(r.headers), b"true"), UNSIGNED),
    "garbage": (lambda r: signed(r, "yes"), "cannot be read"),
    "redirect": (lambda r: (307, {"Location": r.server.url + "2"}, b""), "HTTP 307"),
    "refused": (lambda r: signed(r, YES, status=403), "HTTP 403"),
    "asks for a long wait": (lambda r: (503, {"Retry-After": 60}, b""), "HTTP 503"),
}


@pytest.mark.parametrize(("respond", "words"), FAILURES.values(), ids=FAILURES)
def test_anything_but_a_signed_answer_is_a_failure(server, tmp_path, respond, words):
    server.respond = respond
    result = ask(tmp_path, server.url)
    assert (result["error"]["type"], result["calls"][0]["status"]) == ("ToolError", "refused")
    assert (paid(tmp_path), len(server.requests)) == ([], 1)
    assert words in result["error"]["message"]


def test_a_signed_no_denies(server, tmp_path):
    server.respond = lambda request: signed(request, {"approved": False, "reason": "too much"})
    error = ask(tmp_path, server.url)["error"]
    assert (error["type"], paid(tmp_path)) == ("ToolDenied", []) and "too much" in error["message"]


def test_an_answer_to_one_request_does_not_fit_the_next(server, tmp_path):
    server.respond = lambda request: signed(server.requests[0], YES)
    result = ask(tmp_path, server.url, "pay(n=1); pay(n=1)")
    assert paid(tmp_path) == [{"n": 1}] and UNSIGNED in result["error"]["message"]


def test_202_means_ask_again(server, tmp_path):
    server.respond = lambda r: signed(r, YES, status=202 if len(server.requests) < 2 else 200)
    ask(tmp_path, server.url)
    first, second = server.requests
    assert first.body == second.body and paid(tmp_path) == [{"n": 900}]


@pytest.mark.parametrize(
    "respond", [lambda r: r.rfile.read() and None, lambda r: (202, {}, b"")], ids=["hangs", "202"]
)
def test_a_service_that_never_decides_lets_the_request_expire(server, tmp_path, respond):
    server.respond = respond
    result = ask(tmp_path, server.url, approval_timeout=0.5)
    assert (result["error"]["type"], paid(tmp_path)) == ("ApprovalExpired", [])


def test_a_busy_or_broken_service_is_asked_again_under_the_same_id(server, tmp_path):
    responses = [None, *((status, {"Retry-After": 0}, b"") for status in (408, 429, 503))]
    server.respond = lambda request: responses.pop(0) if responses else signed(request, YES)
    ask(tmp_path, server.url)
    assert (paid(tmp_path), len(server.requests)) == ([{"n": 900}], 5)
    assert len({(each.headers["webhook-id"], each.body) for each in server.requests}) == 1


def test_a_service_that_goes_on_failing_is_a_failure_and_no_expiry(server, tmp_path):
    server.respond = lambda request: (500, {"Retry-After": 0}, b"")
    message = ask(tmp_path, server.url, approval_timeout=1.5)["error"]["message"]
    assert f"HTTP 500 (tried {len(server.requests)} times)" in message
    assert not paid(tmp_path)


def test_a_service_that_is_gone_is_a_failure_that_says_so(tmp_path):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}/"
        message = ask(tmp_path, url, approval_timeout=1.2)["error"]["message"]
    assert "the webhook gave no answer" in message and "(tried 2 times)" in message
    assert not paid(tmp_path)


def test_the_sdk_takes_a_secret_as_bytes(server):
    server.respond = lambda request: signed(request, {**YES, "args": {"n": 5}})
    caller = f"""if True:
        import cloche
        approver = cloche.WebhookApprover({server.url!r}, {KEY!r})
        gate = cloche.Gate([cloche.tool(lambda n: n, name="pay")], ask=["*"], approver=approver)
        print(cloche.run("pay(900)", gate=gate).value)
    """
    done = subprocess.run([sys.executable, "-c", caller], env=SDK_ENV | DIRECT, capture_output=True)
    assert done.stdout == b"5\n", done.stderr


def test_a_bad_url_or_secret_is_refused(server):
    for url, secret, words in [
        (server.url.removeprefix("http://"), "s", "starts with https://"),
        (server.url, "", "needs a secret"),
        (server.url, "whsec_!", "base64"),
    ]:
        with pytest.raises(cloche.ConfigError, match=words):
            cloche.Gate(approver=cloche.WebhookApprover(url, secret))
