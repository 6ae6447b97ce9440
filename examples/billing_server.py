"""A mock billing service, as an MCP server on standard input and output.

billing_server.py RECORD adds a line to the file RECORD for each call that it serves.
"""

from __future__ import annotations

import datetime
import json
import sys
import threading
import time
from typing import Any

Json = dict[str, Any]

INVOICE_COUNT = 40_000
DISPUTED_EVERY = 100
LOOKUP_S = 0.05


def summary(number: int) -> Json:
    return {
        "id": f"INV-{number:05}",
        "date": str(datetime.date(2026, 1, 1) + datetime.timedelta(days=number % 365)),
        "customer": f"Customer {number % 997:03}",
        "status": "paid" if number % DISPUTED_EVERY else "disputed",
        "memo": "Monthly subscription, seats and metered usage of the API",
    }


def cents_of(number: int) -> int:
    return 1000 + number * 7919 % 99_991


def list_invoices(args: Json) -> Json:
    rows = map(summary, range(INVOICE_COUNT))
    return {"invoices": [row for row in rows if args["from"] <= row["date"] <= args["to"]]}


def get_invoice(args: Json) -> Json:
    time.sleep(LOOKUP_S)
    number = int(args["id"].removeprefix("INV-"))
    return {**summary(number), "cents": cents_of(number)}


def issue_refund(args: Json) -> Json:
    return {"refunded": args["id"]}


def record_of(**fields: Any) -> Json:
    properties = {name: {"type": t} if isinstance(t, str) else t for name, t in fields.items()}
    return {"type": "object", "properties": properties, "required": list(fields)}


FIELDS = {"id": "string", "date": "string", "status": "string"}
TOOLS: list[Json] = [
    {
        "name": "list-invoices",
        "description": "List the invoices between two ISO dates, without their amounts.",
        "inputSchema": record_of(**{"from": "string", "to": "string"}),
        "outputSchema": record_of(invoices={"type": "array", "items": record_of(**FIELDS)}),
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "get.invoice",
        "description": "Return one invoice.",
        "inputSchema": record_of(id="string"),
        "outputSchema": record_of(**FIELDS, cents="integer"),
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "issue-refund",
        "description": "Send money back.",
        "inputSchema": record_of(id="string", cents="integer"),
    },
]
FUNCTIONS = {
    "list-invoices": list_invoices,
    "get.invoice": get_invoice,
    "issue-refund": issue_refund,
}


def respond(method: str, params: Json) -> Json:
    if method == "initialize":
        about = {"serverInfo": {"name": "billing", "version": "1"}, "capabilities": {"tools": {}}}
        return {"result": {"protocolVersion": "2025-11-25", **about}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": f"there is no {method}"}}
    with open(sys.argv[1], "a") as record:
        record.write(json.dumps({"tool": params["name"], "args": params["arguments"]}) + "\n")
    data = FUNCTIONS[params["name"]](params["arguments"])
    text = json.dumps(data, separators=(",", ":"))
    return {"result": {"content": [{"type": "text", "text": text}], "structuredContent": data}}


def serve(request: Json, writing: threading.Lock) -> None:
    response = respond(request["method"], request.get("params", {}))
    with writing:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)


def main() -> None:
    writing = threading.Lock()
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            threading.Thread(target=serve, args=[message, writing]).start()


if __name__ == "__main__":
    main()
