"""The limits of docs/limits.md on `cloche serve`, `cloche mcp` and other MCP servers."""

import json

import pytest

import cloche
from governed import configure, paid
from mcp_mock import WebServer, tool
from mcp_support import Client, run_id, text_of
from serving import REVIEWER, Server

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def server(folder):
    with Server(configure(folder, ask=["pay"])) as server:
        yield server


def numbered(count):
    return {f"n{n}": "x" for n in range(count)}


REQUESTS = {
    "labels: there can be at most 32": ("/v1/run", {"labels": numbered(33)}),
    "a value can have at most 256 bytes": ("/v1/run", {"labels": {"a": "x" * 257}}),
    "a name or a value can have": ("/v1/run", {"labels": {"x" * 257: "a"}}),
    "files: there can be at most 10000": ("/v1/run", {"files": numbered(10_001)}),
    "fetch_files: there can be at most 1000": (
        "/run_code",
        {"language": "python", "fetch_files": list(numbered(1001))},
    ),
}


@pytest.mark.parametrize("refusal", REQUESTS)
def test_a_request_past_a_limit_is_refused(server, refusal):
    path, fields = REQUESTS[refusal]
    assert refusal in server.ask("POST", path, {"code": "1", **fields}).refusal(400)


def test_a_reviewer_is_shown_64_kib_and_may_say_1_kib(server, folder):
    assert "too long to show" in server.run("pay(n='x' * 2**16)")["error"]["message"]
    running = server.start("pay(n=1)")
    approval = server.pending()
    decision = {"approved": True, "reason": "r" * (KIB + 1)}
    answer = server.ask("POST", f"/v1/approvals/{approval['id']}", decision, token=REVIEWER)
    assert "at most 1024 bytes" in answer.refusal(400)
    server.decide(approval, approved=True, reason="r" * KIB)
    assert running.result()["status"] == "ok" and paid(folder) == [{"n": 1}]


def test_a_listing_over_http_may_take_4_mib(server):
    box = server.open()
    making = "os.makedirs(d := ('d' * 250 + '/') * 8); [os.mknod(f'{d}{n}') for n in range(2200)]"
    assert server.run(f"import os; {making}", box)["status"] == "ok"
    assert "too many names" in server.ask("GET", f"{box}/files?recursive=true").refusal(400)


def test_the_last_100_runs_are_shown(server):
    box = server.open()
    ids = [server.run("1", box)["id"] for _ in range(101)]
    assert "not among the last 100 runs" in server.ask("GET", f"/v1/runs/{ids[0]}").refusal(404)
    assert server.ok("GET", f"/v1/runs/{ids[1]}")["id"] == ids[1]


def test_64_clients_may_follow_the_log():
    with Server() as server:
        followers = [server.send("GET", "/v1/logs?follow=true").getresponse() for _ in range(64)]
        assert {each.status for each in followers} == {200}
        assert "64 clients follow" in server.ask("GET", "/v1/logs?follow=true").refusal(429)


def ping(number):
    return {"jsonrpc": "2.0", "id": number, "method": "ping"}


@pytest.mark.parametrize(
    ("message", "padded_to", "refusal"),
    [
        (ping(7), 32 * MIB + 1, f"over the limit of {32 * MIB}"),
        ([ping(n) for n in range(101)], 0, "of 1 to 100 messages"),
        (ping("i" * (KIB + 1)), 0, "of at most 1024 bytes"),
    ],
    ids=["size", "batch", "id"],
)
def test_an_mcp_message_past_a_limit_is_refused_and_the_next_served(message, padded_to, refusal):
    with Client(revision="2025-03-26") as client:
        client.write(json.dumps(message).encode().ljust(padded_to))
        assert refusal in client.read()["error"]["message"]
        assert client.ask("ping")["result"] == {}


@pytest.mark.once
def test_the_last_1000_runs_can_be_resumed():
    with Client() as client:
        ids = [run_id(client.call("run_code", code="1 / 0")) for _ in range(1001)]
        forgotten = client.call("run_code", code="6 * 7", resume=ids[0])
        assert forgotten["isError"] and ids[0] in text_of(forgotten)
        assert "value: 42" in client.run("6 * 7", resume=ids[1])


def test_100_packages_may_be_named():
    with Client("--allow-package=none") as client:
        assert "a length of at most 100" in client.install(*numbered(101))[1]


def test_a_server_may_have_5000_tools():
    with WebServer("modern") as server:
        server.mock.tools = [tool(name) for name in numbered(5001)]
        with pytest.raises(cloche.ConfigError, match="a list of over 5000 tools"):
            cloche.mcp_tools({"m": {"url": server.url}})


def test_a_tool_with_too_long_a_name_or_definition_is_left_out(capfd):
    with WebServer("modern") as server:
        wordy = {**tool("wordy"), "description": "d" * 256 * KIB}
        server.mock.tools = [tool("n" * 513), wordy, tool("fine")]
        with cloche.mcp_tools({"m": {"url": server.url}}) as tools:
            assert [each.name for each in tools] == ["m.fine"]
    warnings = capfd.readouterr().err
    assert "1 to 512 bytes" in warnings and f"over the limit of {256 * KIB}" in warnings
