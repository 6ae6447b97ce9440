"""Cloche as the client of a server that is made with the official SDK."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

import cloche
from cloche import mcp_tools
from support.common import run, run_ok, wait_until
from support.mcp_client import Client, cancel_when, text_of

SERVER = str(Path(__file__).with_name("sdk_server.py"))
STDIO = {"command": sys.executable, "args": [SERVER, "stdio"]}
EVERY_WAY = ["stdio", "events", "json", "stateless"]


@contextlib.contextmanager
def serving(behaviour):
    if behaviour == "stdio":
        yield STDIO
        return
    with subprocess.Popen([sys.executable, SERVER, behaviour], stdout=subprocess.PIPE) as server:
        try:
            yield {"url": f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"}
        finally:
            server.kill()


@pytest.fixture(scope="module", params=EVERY_WAY)
def tools(request):
    with serving(request.param) as entry, mcp_tools({"peer": entry}) as served:
        yield served


# A server that keeps no stream open can neither tell of a change nor see a hang-up.
with_streams = pytest.mark.parametrize("tools", EVERY_WAY[:2], indirect=True)


def test_results_are_data(tools):
    code = "peer.get.invoice('7'), peer.rows(2, region=' Zürich'), peer.picture()"
    assert run_ok(code, tools=tools).value == [
        {"id": "7", "cents": 700},
        {"result": [" Zürich"] * 2},
        ["a caption", {"type": "image", "data": "UE5H", "mimeType": "image/png"}],
    ]


def test_a_large_result_is_whole(tools):
    assert run_ok("len(peer.rows(60_000, 'x' * 100)['result'])", tools=tools).value == 60_000


def test_an_error_raises(tools):
    result = run("peer.complain()", tools=tools)
    assert result.error["type"] == "ToolError" and "out of stock" in result.error["message"]
    assert result.calls[0]["status"] == "failed"


def test_many_calls_go_at_once(tools):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        invoices = ThreadPoolExecutor(16).map(peer.get.invoice, map(str, range(400)))
        [each["cents"] for each in invoices]
    """
    assert run_ok(code, tools=tools).value == list(range(0, 40_000, 100))


def test_a_tool_with_no_hints_asks(tools):
    gate = cloche.Gate(tools, approver=lambda request: request.args["cents"] < 10)
    result = run("print(peer.refund(5)); peer.refund(50)", gate=gate)
    assert result.stdout == "{'result': 5}\n" and result.error["type"] == "ToolDenied"


@with_streams
def test_a_cancel_reaches_the_tool(tools, tmp_path):
    marker = tmp_path / "marker"
    cancel_when(marker.exists, f"peer.hang({str(marker)!r})", tools)
    assert wait_until(lambda: marker.read_text() == "cancelled")
    assert run_ok("peer.get.invoice('1')['cents']", tools=tools).value == 100


@with_streams
def test_a_new_tool_is_found(tools):
    gate = cloche.Gate(tools)
    run_ok("peer.grow()", gate=gate)
    assert wait_until(lambda: run("peer.new()", gate=gate).value) == "grown"


def test_the_mcp_server_fronts_it_with_typed_stubs_and_outlives_it(tmp_path):
    (tmp_path / "cloche.json").write_text(json.dumps({"mcpServers": {"peer": STDIO}}))
    with Client("--config", tmp_path / "cloche.json") as client:
        assert text_of(client.call("search_tools", query="invoices")).splitlines() == [
            'tools.peer.get.invoice(id: str) -> {"id": str, "cents": int}',
            "    # Return one invoice.",
        ]
        assert "the MCP server 'peer' exited with 9" in client.run("tools.peer.die()")
        assert "value: 300" in client.run("tools.peer.get.invoice('3')['cents']")
