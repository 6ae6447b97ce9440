"""An MCP server with every fault, for the client's tests. It speaks stdio when run as a script.

mock_mcp.py BEHAVIOUR LOG, where LOG gets each message that it receives, and BEHAVIOUR is one of:
modern, a legacy revision, `deaf` (ignores server/discover), `fragile` (dies of it),
`late` (modern, but answers only once `initialize` has come too), `future` and `endless`.
"""

import contextlib
import http.server
import json
import os
import sys
import threading

MODERN = "2026-07-28"
READ_ONLY = {"readOnlyHint": True}
ODD_NAMES = ["fx-rate", "fx.rate", "fx_rate", "3d", "import", "print", "aio", "_x", "größe"]
ODD_PARAMETERS = {
    "type": "object",
    "properties": {
        "limit": {"type": "integer"},
        "from": {"type": "string"},
        "page-size": {"type": "integer"},
        "page_size": {"type": "integer"},
    },
    "required": ["from"],
}
MIRRORED = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
MISMARKED = {"properties": {"n": {"type": "number", "x-mcp-header": "N"}}}
HARMLESS = ["echo", "result", "raw", "big", "pid", "die", "hang", "freeze"]
HARMLESS += ["grow", "shrink", "again", "environment", "pings", "unsubscribe", "variables"]


def tool(name, schema=None, hints=READ_ONLY):
    return {"name": name, "inputSchema": schema or {"type": "object"}, "annotations": hints}


class Mock:
    def __init__(self, behaviour, record):
        self.behaviour = behaviour
        self.is_modern = behaviour in ("modern", "late", "future", "endless")
        self.record = record
        self.listeners = []
        self.held = None
        self.tools = [
            *map(tool, HARMLESS),
            *(tool(name, ODD_PARAMETERS) for name in ODD_NAMES),
            tool("write", hints={}),
            tool("append", hints={"destructiveHint": False}),
            tool("mirrored", MIRRORED),
            tool("mismarked", MISMARKED),
        ]

    def handle(self, message, send):
        """`send` takes a message, or bytes to go out as they are."""
        self.record(message)
        if "id" not in message or "method" not in message:
            return
        method = getattr(self, "on_" + message["method"].replace("/", "_"))
        answer = method(message.get("params", {}), message["id"], send)
        if answer is not None:
            send({"jsonrpc": "2.0", "id": message["id"], **answer})

    def on_server_discover(self, params, number, send):
        result = {"supportedVersions": [MODERN], "capabilities": {"tools": {"listChanged": True}}}
        if self.behaviour == "fragile":
            os._exit(1)
        if self.behaviour == "future":
            return {"error": {"code": -32022, "message": "", "data": {"supported": ["2099-01-01"]}}}
        if self.behaviour in ("late", "deaf"):
            self.held = {"jsonrpc": "2.0", "id": number, "result": result}
            return None
        return {"result": result} if self.is_modern else {"error": {"code": -32601, "message": ""}}

    def on_initialize(self, params, number, send):
        if self.is_modern:
            send(self.held)
            return {"error": {"code": -32601, "message": "too old"}}
        self.listeners.append(send)
        revision = self.behaviour if self.behaviour[0] == "2" else params["protocolVersion"]
        return {"result": {"protocolVersion": revision, "capabilities": {"tools": {}}}}

    def on_ping(self, params, number, send):
        return {"result": {}}

    def on_subscriptions_listen(self, params, number, send):
        self.listeners.append(send)
        self.subscription = number

    def on_tools_list(self, params, number, send):
        start = int(params.get("cursor", 0))
        page = {"tools": self.tools[start : start + 10], "ttlMs": 3_600_000}
        if start + 10 < len(self.tools) or self.behaviour == "endless":
            page["nextCursor"] = str(start + 10)
        return {"result": page}

    def on_tools_call(self, params, number, send):
        name, args = params["name"], params["arguments"]
        value = {"tool": name, "args": args}
        if name == "result":
            return args["answer"]
        if name == "raw":
            return send(args["text"].replace("ID", str(number)).encode("latin-1"))
        if name == "big":
            rows = b'"%s"' % (b"x" * args["size"])
            return send(
                b'{"result":{"structuredContent":%s},"jsonrpc":"2.0","id":%d}' % (rows, number)
            )
        if name == "die":
            print("a secret last word", file=sys.stderr, flush=True)
            os._exit(3)
        if name == "hang":
            return None
        if name == "freeze":
            threading.Event().wait()
        if name == "again" and "requestState" not in params:
            return {"result": {"resultType": "input_required", "requestState": "kept"}}
        if name == "pings":
            send({"jsonrpc": "2.0", "id": "p", "method": "ping"})
            send({"jsonrpc": "2.0", "id": "r", "method": "roots/list"})
        if name == "unsubscribe":
            ended = {
                "method": "notifications/cancelled",
                "params": {"requestId": self.subscription},
            }
            self.listeners.pop()({"jsonrpc": "2.0", **ended})
        if name in ("grow", "shrink"):
            self.change(args["name"], is_added=name == "grow")
        facts = {
            "pid": os.getpid(),
            "variables": dict(os.environ) if name == "variables" else None,
            "again": params.get("requestState"),
            "environment": [os.getcwd(), os.environ.get("KEY")],
        }
        return {"result": {"content": [], "structuredContent": facts.get(name, value)}}

    def change(self, name, is_added):
        self.tools = [each for each in self.tools if each["name"] != name] + [tool(name)] * is_added
        for listener in self.listeners:
            with contextlib.suppress(OSError, ValueError):
                listener({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})


def encode(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


class Handler(http.server.BaseHTTPRequestHandler):
    """Streamable HTTP. A call's argument `http` chooses a fault of the transport."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *unused):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def start_events(self, opening=b": a comment\r\n\r\nid: 7\nretry: 1\ndata:\n\n"):
        self.close_connection = True
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(opening)

    def send_event(self, message):
        lines = encode(message).replace(b', "', b',\r\ndata:"', 1)
        self.wfile.write(b"event: message\r\ndata: %s\r\n\r\n" % lines)

    def wait_for_hang_up(self):
        with contextlib.suppress(OSError):
            self.rfile.read(1)
        self.server.hung_up.append(self.headers["Mcp-Name"])

    def do_POST(self):
        server, mock = self.server, self.server.mock
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message.get("method")
        fault = message.get("params", {}).get("arguments", {}).get("http")
        server.seen.append((method, self.headers))
        is_known = mock.is_modern or self.headers["Mcp-Session-Id"] == server.session
        sent = []
        if self.path != "/mcp":
            self.answer(401)
        elif not is_known and method != "initialize":
            self.answer(404 if self.headers["Mcp-Session-Id"] else 400)
        elif isinstance(fault, int):
            self.answer(fault, message["params"]["arguments"].get("body", "<html>").encode())
        elif fault == "drop":
            mock.record(message)
            self.close_connection = True
        elif fault == "resume":
            self.start_events()
            mock.handle(message, server.postponed.append)
            self.wfile.write(b'id: 8\ndata: {"cut off')
        elif fault == "bom":
            self.start_events("\ufeffdata: ".encode())
            mock.handle(message, lambda each: self.wfile.write(encode(each) + b"\n\n"))
        elif method in ("tools/call", "subscriptions/listen") and fault != "json":
            self.start_events()
            mock.handle(message, lambda each: sent.append(self.send_event(each)))
            if not sent:
                self.wait_for_hang_up()
        else:
            mock.handle(message, sent.append)
            headers = {"Content_Type": "application/json", "Mcp_Session_Id": server.session}
            self.answer(200 if sent else 202, b"".join(map(encode, sent)), **headers)

    def do_GET(self):
        self.start_events()
        if self.headers["Last-Event-ID"] == "7":
            self.send_event(self.server.postponed.pop())
        else:
            self.server.mock.listeners[:] = [self.send_event]
            self.server.seen.append(("GET", self.headers))
            self.wait_for_hang_up()

    def do_DELETE(self):
        self.server.seen.append(("DELETE", self.headers))
        self.answer(200)


class WebServer(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, behaviour):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.session = "one"
        self.messages, self.seen, self.hung_up, self.postponed = [], [], [], []
        self.mock = Mock(behaviour, self.messages.append)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def main(behaviour, path):
    def send(message):
        sys.stdout.buffer.write(encode(message) + b"\n")
        sys.stdout.flush()

    print("Starting {the} server...\n[1, 2]\n" + json.dumps({"id": 1, "result": "a log line"}))
    print("no newline after this: ", end="", flush=True)
    with open(path, "a", buffering=1) as log:
        mock = Mock(behaviour, lambda message: print(json.dumps(message), file=log))
        for line in sys.stdin:
            mock.handle(json.loads(line), send)


if __name__ == "__main__":
    main(*sys.argv[1:])
