"""MCP over Streamable HTTP. tests/fronts/serve_peers has the official SDK as the client."""

import json
import re

import pytest

from support.common import wait_until
from support.gate import configure, paid
from support.server import FOREVER, Server

MODERN, LEGACY = "2026-07-28", "2025-11-25"
META = "io.modelcontextprotocol/"
ACCEPT = {"Accept": "application/json, text/event-stream"}


@pytest.fixture
def server(tmp_path):
    with Server(configure(tmp_path, ask=["pay"]), "--ready=0") as running:
        yield running


def message(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def modern(code, **arguments):
    """The body and the headers of a call, from a client that offers to approve its own calls."""
    meta = {META + "protocolVersion": MODERN, META + "clientCapabilities": {"elicitation": {}}}
    body = message("tools/call", name="run_code", arguments={"code": code, **arguments}, _meta=meta)
    mirrors = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": "run_code"}
    return {"body": body, "headers": {**ACCEPT, **mirrors}}


def session(server, revision=LEGACY):
    answer = server.ask("POST", "/mcp", message("initialize", protocolVersion=revision))
    assert answer.json["result"]["protocolVersion"] == revision
    return {**ACCEPT, "Mcp-Session-Id": answer.headers["Mcp-Session-Id"]}


def legacy(headers, code, **more):
    body = message("tools/call", name="run_code", arguments={"code": code}, **more)
    return {"body": body, "headers": headers}


def said(server, call):
    return "".join(
        block["text"] for block in server.ok("POST", "/mcp", **call)["result"]["content"]
    )


def test_each_session_has_a_persistent_sandbox_of_its_own(server):
    mine, theirs = session(server), session(server)
    said(server, legacy(mine, "n = 4100"))
    assert "4101" in said(server, legacy(mine, "n + 1"))
    assert "NameError" in said(server, legacy(theirs, "n + 1"))
    server.ok("DELETE", "/mcp", headers=mine)
    assert server.ask("POST", "/mcp", **legacy(mine, "1")).status == 404
    wait_until(lambda: len(server.listed("sandboxes")) == 1)


def test_with_no_session_only_a_named_sandbox_lasts(server):
    said(server, modern("n = 4100"))
    assert "NameError" in said(server, modern("n + 1"))
    said(server, modern("n = 4100", sandbox_id="mine"))
    assert "4101" in said(server, modern("n + 1", sandbox_id="mine"))
    (sandbox,) = server.listed("sandboxes")
    server.ok("DELETE", f"/v1/sandboxes/{sandbox['id']}")
    assert "NameError" in said(server, modern("n + 1", sandbox_id="mine"))
    assert [run["front"] for run in server.listed("runs")] == ["mcp"] * 5


def test_the_reviewer_approves_and_a_later_call_resumes(server, tmp_path):
    first = server.threads.submit(said, server, modern("tools.pay(cents=1); 1 / 0"))
    server.decide(server.pending(), approved=True)
    run = re.search(r"run-[0-9a-f]{16}", first.result())[0]
    assert run not in said(server, modern("'another client'"))
    assert "replayed" in said(server, modern("tools.pay(cents=1)", resume=run))
    assert len(paid(tmp_path)) == 1


@pytest.mark.parametrize("at_once", [True, False])
def test_a_call_whose_connection_broke_is_resumed_when_it_comes_again(server, tmp_path, at_once):
    call = modern("tools.pay(cents=1); tools.pay(cents=2)")
    connection = server.send("POST", "/mcp", **call)
    server.decide(server.pending(), approved=True)
    assert server.pending()["args"] == {"cents": 2}
    connection.close()
    wait_until(lambda: at_once or server.runs("cancelled"))
    again = server.threads.submit(said, server, call)
    wait_until(lambda: server.runs("cancelled"))
    server.decide(server.pending(), approved=True)
    assert "resumed" in again.result()
    assert paid(tmp_path) == [{"cents": 1}, {"cents": 2}]


def test_progress_streams_until_the_call_is_cancelled(server):
    headers = session(server)
    call = legacy(headers, FOREVER, _meta={"progressToken": "p"})
    response = server.send("POST", "/mcp", **call).getresponse()
    assert response.headers["X-Accel-Buffering"] == "no"
    assert response.readline() == b"event: message\n"
    assert json.loads(response.readline()[6:])["params"]["progressToken"] == "p"
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    assert server.ask("POST", "/mcp", cancel, headers=headers).status == 202
    assert b'"result"' not in response.read()
    wait_until(lambda: server.runs("cancelled"))


def test_a_batch_is_answered_as_one(server):
    batch = [message("ping"), {**legacy({}, "6 * 7")["body"], "id": 2}]
    answers = server.ok("POST", "/mcp", batch, headers=session(server, "2025-03-26"))
    assert [answer["id"] for answer in answers] == [1, 2]


def test_bad_messages_are_refused_with_their_codes(server):
    call = modern("1")
    for body, headers, code in [
        (b"{", {}, -32700),
        (b"", {}, -32700),
        ({}, {}, -32600),
        (message("tools/list"), {}, -32602),
        (call["body"], {**call["headers"], "Mcp-Name": "read_file"}, -32020),
        (call["body"], {**call["headers"], "Mcp-Name": "=?base64?cmVhZF9maWxl?="}, -32020),
        (call["body"], {**call["headers"], "Mcp-Name": "=?base64?="}, -32020),
        (call["body"], {}, -32020),
        (message("ping"), {**session(server), "MCP-Protocol-Version": "1999-01-01"}, -32022),
        (legacy({}, "1")["body"], {**session(server), **call["headers"]}, -32020),
    ]:
        assert server.ask("POST", "/mcp", body, headers=headers).refusal(400)["code"] == code
    assert server.ask("GET", "/mcp").status == 405
    assert server.listed("runs") == []


def test_a_name_in_base64_is_decoded_before_it_is_compared(server):
    call = modern("6 * 7")
    call["headers"]["Mcp-Name"] = "=?base64?cnVuX2NvZGU=?="
    assert "42" in said(server, call)


def test_a_correction_with_no_sandbox_is_told_to_resume_and_repeats_nothing(tmp_path):
    def run(code, **arguments):
        answer = server.ask("POST", "/mcp", **modern(code, **arguments))
        return answer.json["result"]["content"][0]["text"]

    with Server(configure(tmp_path), "--ready=0") as server:
        failed = run("pay(n=1); 1 / 0")
        first = failed.rsplit("id: ", 1)[1]
        assert "give its id as resume" in failed
        corrected = server.threads.submit(run, "pay(n=1); pay(n=2)")
        server.decide(server.pending(), approved=False)
        assert f"made by the unfinished run {first}" in corrected.result()
        assert "1 done" in run("pay(n=3)")
        assert "1 done, 1 replayed" in run("pay(n=1); pay(n=2)", resume=first)
    assert paid(tmp_path) == [{"n": n} for n in (1, 3, 2)]


def test_a_correction_with_no_sandbox_replays_a_call_that_has_a_key(tmp_path):
    keyed = {"pay": {"command": ["./pay"], "key": ["n"]}}
    with Server(configure(tmp_path, keyed), "--ready=0") as server:
        said(server, modern("pay(n=1); 1 / 0"))
        assert "status: ok" in said(server, modern("pay(n=2); pay(n=1)"))
    assert paid(tmp_path) == [{"n": 1}, {"n": 2}]
