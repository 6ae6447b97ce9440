"""The HTTP API of `cloche serve`: runs, open sandboxes, files, and /run_code."""

import base64
import json
import re

import pytest

from support.common import ROOT, wait_until
from support.gate import configure, paid
from support.server import DOCUMENT, FOREVER, TOKEN, Server, check_schema


@pytest.fixture(scope="module")
def server():
    with Server("--memory-limit=256M", "--timeout=100") as running:
        yield running


@pytest.fixture
def at(server):
    path = server.open()
    yield path
    server.ask("DELETE", path)


def encoded(data):
    return base64.b64encode(data).decode()


def test_the_document_has_every_route_and_no_other(server):
    routes = (ROOT / "src/front/http/routes.c").read_text()
    operations = (ROOT / "src/service/operation_table.c").read_text()
    rights = dict(re.findall(r'\{("\w+"), +RIGHT_(\w+)', operations))
    row = r'\{"([A-Z]+)", +"(/[^"]*)", +(\S+), +\w+, +(?:RIGHT_(\w+)|0)'
    rows = [
        (method, path, rights.get(operation, right))
        for method, path, operation, right in re.findall(row, routes)
    ]
    page = {"/", "/page.css", "/page.js", "/icon.svg"}
    access = {"token": "RUN", "reviewerToken": "APPROVE", "tokenreviewerToken": "WATCH"}
    documented = {
        (method.upper(), path, access.get("".join(next(iter(s)) for s in security), ""))
        for path, item in DOCUMENT["paths"].items()
        for method in item.keys() - {"parameters"}
        for security in [item[method].get("security", DOCUMENT["security"])]
    }
    assert documented == {row for row in rows if row[1] not in page}
    assert server.ok("GET", "/openapi.json", token=None) == DOCUMENT


def test_a_run_takes_input_and_returns_a_result(server):
    code = "print(input(), open('a').read(), open('d/b', 'rb').read()); 2**70"
    files = {"a": "é", "d/b": {"base64": encoded(b"\xff")}}
    result = server.run(code, stdin="hello", files=files)
    assert (result["stdout"], result["value"]) == ("hello é b'\\xff'\n", 2**70)


def test_no_run_sees_another(server):
    code = "import os; seen = os.listdir(); open('mine', 'w'); [{}, seen]"
    runs = [server.start(code.format(number)) for number in range(12)]
    assert [run.result()["value"] for run in runs] == [[number, []] for number in range(12)]


def test_output_streams_while_the_program_runs(server):
    response = server.send("POST", "/v1/run", {"code": FOREVER, "stream": True}).getresponse()
    run = json.loads(response.readline())["id"]
    assert json.loads(response.readline())["stdout"].startswith("up")
    server.ok("POST", f"/v1/runs/{run}/cancel")
    last = json.loads(response.readlines()[-1])
    check_schema({"$ref": "#/components/schemas/Event"}, last)
    assert (last["result"]["id"], last["result"]["status"]) == (run, "cancelled")


def test_a_stream_is_whole_and_splits_no_character(server):
    answer = server.ask("POST", "/v1/run", {"code": "print('€' * 1_500_000)", "stream": True})
    events = [json.loads(line) for line in answer.body.splitlines()]
    assert "".join(event.get("stdout", "") for event in events) == "€" * 1_500_000 + "\n"


def test_a_program_waits_for_a_client_that_does_not_read(server):
    body = {"argv": ["yes", "x" * 1000], "stream": True, "timeout": 1}
    response = server.send("POST", "/v1/run", body).getresponse()
    run = json.loads(response.readline())["id"]
    wait_until(lambda: "stats" not in server.ok("GET", f"/v1/runs/{run}"), 60)
    assert len(response.read()) < 50 << 20


def test_a_client_that_hangs_up_cancels_its_run(server):
    connection = server.send("POST", "/v1/run", {"code": FOREVER})
    (run,) = wait_until(lambda: server.runs("running"), 60)
    connection.close()
    wait_until(lambda: server.ok("GET", f"/v1/runs/{run['id']}")["status"] == "cancelled")


def test_an_open_sandbox_lasts_until_it_is_reset(server, at):
    server.run("n = 41", at)
    assert server.run("n + 1", at)["value"] == 42
    assert server.ok("GET", at)["stats"]["processes"] >= 1
    server.ok("POST", f"{at}/reset")
    assert server.run("n", at)["error"]["type"] == "NameError"


def test_a_turn_can_be_cancelled_and_closing_ends_the_next(server, at):
    for method, path in [("POST", f"{at}/cancel"), ("DELETE", at)]:
        turn = server.start(FOREVER, at)
        wait_until(lambda: server.runs("running"), 60)
        server.ok(method, path)
        assert turn.result()["status"] == "cancelled"
    assert "no sandbox" in server.ask("POST", f"{at}/run", {"code": "1"}).refusal(404)


@pytest.mark.parametrize("size", [0, 5_000_000])
def test_files_go_in_and_out(server, at, size):
    content = (bytes(range(251)) * (size // 251 + 1))[:size]
    server.ok("PUT", f"{at}/file?path=d/a%20b%2Bc", content)
    assert server.ask("GET", f"{at}/file?path=d/a+b%2Bc").body == content
    assert server.ok("GET", f"{at}/files?path=d") == {"files": ["a b+c"]}
    assert "d/a b+c" in server.ok("GET", f"{at}/files?recursive=true")["files"]


def test_a_file_that_cannot_be_had_says_why(server, at):
    assert "No such file" in server.ask("GET", f"{at}/file?path=absent").refusal(404)
    assert "outside" in server.ask("GET", f"{at}/file?path=../etc/passwd").refusal(400)
    assert "?path=" in server.ask("PUT", f"{at}/file", b"x").refusal(400)


def test_a_download_that_is_dropped_frees_the_sandbox(server, at):
    server.run("open('big', 'wb').write(bytes(60_000_000))", at)
    connection = server.send("GET", f"{at}/file?path=big")
    with connection.getresponse() as response:
        assert response.read(10) == bytes(10)
    connection.close()
    assert server.ok("GET", f"{at}/files") == {"files": ["big"]}


def test_only_allowed_packages_are_installed(server, at):
    answer = server.ask("POST", f"{at}/packages", {"packages": ["markupsafe"]})
    assert "allow_packages" in answer.refusal(400)


def test_sandboxes_are_limited_and_expire_only_when_idle():
    with Server("--max-sandboxes=1", "--idle-timeout=1", "--ready=0") as server:
        at = server.open()
        turn = server.start("import time; time.sleep(1.5); 1", at)
        assert "limit" in server.ask("POST", "/v1/sandboxes").refusal(429)
        assert turn.result()["value"] == 1
        assert wait_until(lambda: server.events("closed"))[0]["reason"] == "idle"
        assert server.listed("sandboxes") == []


def run_code(server, code, **more):
    body = {"code": code, "language": "python", "memory_limit_MB": 1024, **more}
    answer = server.ask("POST", f"/t/{TOKEN}/run_code", body, token=None)
    answer.check("POST", "/run_code")
    return answer.json


def test_run_code_tells_success_failure_and_lateness_apart(server):
    good = run_code(server, "print(int(input()) * 2)", stdin="21")
    assert (good["status"], good["run_result"]["stdout"]) == ("Success", "42\n")
    bad = run_code(server, "raise SystemExit(3)")
    assert (bad["status"], bad["run_result"]["return_code"]) == ("Failed", 3)
    late = run_code(server, "while True: pass", run_timeout=0.2)
    assert (late["status"], late["run_result"]["status"]) == ("Failed", "TimeLimitExceeded")


def test_run_code_cannot_raise_the_memory_limit(server):
    assert run_code(server, "x = b'x' * 400_000_000")["status"] == "Failed"


def test_run_code_carries_files_both_ways(server):
    answer = run_code(
        server,
        "open('out', 'wb').write(open('in', 'rb').read()[::-1])",
        files={"in": encoded(b"\0\1\xff")},
        fetch_files=["absent", "/etc/passwd", "out"],
    )
    assert answer["files"] == {"out": encoded(b"\xff\1\0")}


def send_twice(server, tmp_path, path, body, **changes):
    """The client hangs up while the first is in `wait`, and sends the second at once."""
    connection = server.send("POST", path, body)
    wait_until((tmp_path / "waiting").exists)
    connection.close()
    return server.ask("POST", path, {**body, **changes})


@pytest.fixture
def paying(tmp_path):
    once = "test -e waiting || { touch waiting; sleep 60; }"
    slow = {"wait": {"command": ["sh", "-c", once], "read_only": True}}
    with Server(configure(tmp_path, slow), "--ready=0") as running:
        yield running


@pytest.mark.parametrize("turn", [None, {}, {"resume": "previous"}])
def test_a_request_sent_again_after_its_client_gave_up_repeats_no_effect(paying, tmp_path, turn):
    path = "/v1/run" if turn is None else f"{paying.open()}/run"
    body = {"code": "pay(n=1); wait()", **(turn or {})}
    answer = send_twice(paying, tmp_path, path, body, timeout=20)
    assert [call["status"] for call in answer.json["calls"]] == ["replayed", "done"]
    assert "resumed that one" in answer.json["notes"][-1]
    assert paid(tmp_path) == [{"n": 1}]
    paying.ask("POST", path, body)  # the last answer was heard, so this is a new request
    assert paid(tmp_path) == [{"n": 1}] * 2


@pytest.mark.parametrize("more", [{}, {"fetch_files": ["out"]}])
def test_run_code_sent_again_repeats_no_effect(paying, tmp_path, more):
    body = {"code": "pay(n=1); wait()", "language": "python", **more}
    assert send_twice(paying, tmp_path, "/run_code", body).json["status"] == "Success"
    assert paid(tmp_path) == [{"n": 1}]


def test_a_body_may_begin_with_a_byte_order_mark(server):
    assert server.ok("POST", "/v1/run", b'\xef\xbb\xbf{"code": "1"}')["value"] == 1


def test_a_form_is_not_taken_for_a_file(server, at):
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    answer = server.ask("PUT", f"{at}/file?path=a", b"--x", headers=headers)
    assert "plain bytes" in answer.refusal(400)


def test_a_switch_that_is_not_true_or_false_is_refused(server, at):
    assert "recursive" in server.ask("GET", f"{at}/files?recursive=yes").refusal(400)
