"""An MCP client has `cloche mcp` total 400 invoices of another MCP server, and ask for refunds.

This script stands in for the client, its model and its user. It then makes the same calls without
Cloche, to count what a model would have had to read.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CLOCHE = os.environ.get("CLOCHE_BINARY", "cloche")
BILLING = str(Path(__file__).resolve().with_name("billing_server.py"))
PROGRAM = """
from concurrent.futures import ThreadPoolExecutor

year = tools["billing.list-invoices"](from_="2026-01-01", to="2026-12-31")["invoices"]
ids = [each["id"] for each in year if each["status"] == "disputed"]
with ThreadPoolExecutor(16) as pool:
    invoices = list(pool.map(tools.billing.get.invoice, ids))
print(len(invoices), "disputed invoices come to", sum(each["cents"] for each in invoices), "cents")

for each in invoices[:3]:
    try:
        tools["billing.issue-refund"](id=each["id"], cents=each["cents"])
        print(each["id"], "refunded")
    except ToolError as error:
        print(each["id"], type(error).__name__)
"""


def ask_user(question: str) -> Json | None:
    """Stand in for a person, who says yes, then no, and then has left."""
    print("user is asked:", question.splitlines()[0])
    if "INV-00000" in question:
        return {"action": "accept", "content": {"approve": True}}
    return {"action": "decline"} if "INV-00100" in question else None


class Client:
    """As little of MCP as this needs. It counts the bytes that it would hand to a model."""

    def __init__(self, server: subprocess.Popen[str]) -> None:
        self._server = server
        self._last_id = 0
        about = {
            "capabilities": {"elicitation": {}},
            "clientInfo": {"name": "demo", "version": "1"},
        }
        self._ask([("initialize", {"protocolVersion": "2025-11-25", **about})])
        self._send(method="notifications/initialized")
        [listed] = self._ask([("tools/list", {})])
        self.tool_bytes = len(json.dumps(listed["tools"], separators=(",", ":")))
        self.result_bytes = 0

    def _send(self, **message: Any) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._server.stdin, flush=True)

    def _ask(self, requests: list[tuple[str, Json]]) -> list[Json]:
        for method, params in requests:
            self._last_id += 1
            self._send(id=self._last_id, method=method, params=params)
        results: list[Json] = []
        for message in map(json.loads, self._server.stdout or ()):
            if message.get("method") == "elicitation/create":
                if answer := ask_user(message["params"]["message"]):
                    self._send(id=message["id"], result=answer)
            elif "id" in message:
                results.append(message["result"])
            if len(results) == len(requests):
                return results
        raise SystemExit("the server has ended")

    def call(self, calls: list[Json]) -> list[str]:
        results = self._ask([("tools/call", each) for each in calls])
        texts = [block["text"] for result in results for block in result["content"]]
        self.result_bytes += sum(len(text.encode()) for text in texts)
        return texts


@contextlib.contextmanager
def connect(*command: str | Path) -> Iterator[Client]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
        yield Client(server)


def write_config(folder: Path) -> Path:
    config = {
        "mcpServers": {"billing": {"command": sys.executable, "args": [BILLING, "record.jsonl"]}},
        "gate": {"approval_timeout": 2, "audit": "audit.jsonl"},
    }
    path = folder / "cloche.json"
    path.write_text(json.dumps(config))
    return path


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def compare_logs(folder: Path) -> list[Json]:
    """Return the calls that the billing server has served."""
    subprocess.run([CLOCHE, "audit", "verify", folder / "audit.jsonl"], check=True)
    audited = [each for each in read_lines(folder / "audit.jsonl") if each["event"] == "call"]
    served = read_lines(folder / "record.jsonl")
    ours = sorted(f"{each['tool']} {each['args']}" for each in audited)
    theirs = sorted(f"billing.{each['tool']} {each['args']}" for each in served)
    print(f"the audit log has {len(ours)} calls; the same as the server's record: {ours == theirs}")
    print("refunds made:", [each["args"] for each in served if each["tool"] == "issue-refund"])
    return served


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with connect(CLOCHE, "mcp", "--config", write_config(folder)) as through:
            started = time.monotonic()
            print(*through.call([{"name": "run_code", "arguments": {"code": PROGRAM}}]))
            print(f"took {time.monotonic() - started:.1f} s", flush=True)
        served = compare_logs(folder)
        with connect(sys.executable, BILLING, os.devnull) as direct:
            direct.call([{"name": each["tool"], "arguments": each["args"]} for each in served])
    for title, client in (("with Cloche", through), ("with direct calls", direct)):
        tools, results = client.tool_bytes, client.result_bytes
        print(f"bytes for the model {title}: {tools} of tools, {results} of results")


if __name__ == "__main__":
    main()
