"""The clients of sharing.py. Each calls `ready` once its load is on, and then never returns."""

from __future__ import annotations

import contextlib
import http.client
import json
import signal
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

TOKEN = "token-of-the-benchmark"
BODY_BYTES = 32 << 20
SLEEP = "import time; time.sleep(600)"


@dataclass(frozen=True)
class Client:
    port: int

    def send(
        self, path: str, body: object = None, method: str = "POST", **headers: str
    ) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, f"/t/{TOKEN}{path}", data, headers)
        return connection

    def ask(self, path: str, body: object = None, method: str = "POST") -> Any:
        with contextlib.closing(self.send(path, body, method)) as connection:
            return json.loads(connection.getresponse().read() or "null")

    def open_sandbox(self) -> str:
        return f"/v1/sandboxes/{self.ask('/v1/sandboxes', {})['id']}"

    def await_waiting(self, count: int) -> None:
        wanted = f"cloche_requests_waiting {count}\n".encode()
        while wanted not in self.send("/metrics", method="GET").getresponse().read():
            time.sleep(0.05)


Ready = Callable[[], None]
Abuser = Callable[[Client, Ready], None]


def hold(connections: object, ready: Ready) -> None:
    ready()
    signal.pause()


def await_approval(client: Client, ready: Ready) -> None:
    runs = [client.send("/v1/run", {"code": "tools.pay()"}) for _ in range(72)]
    client.await_waiting(72)
    hold(runs, ready)


def queue_turns(client: Client, ready: Ready) -> None:
    path = f"{client.open_sandbox()}/run"
    turns = [client.send(path, {"code": SLEEP}) for _ in range(8)]
    client.await_waiting(7)
    hold(turns, ready)


def queue_mcp_calls(client: Client, ready: Ready) -> None:
    def message(number: int, method: str, **params: object) -> object:
        return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}

    hello = client.send("/mcp", message(0, "initialize", protocolVersion="2025-11-25"))
    session = {"Mcp-Session-Id": hello.getresponse().headers["Mcp-Session-Id"]}
    bodies = [
        message(n, "tools/call", name="run_code", arguments={"code": SLEEP}) for n in range(8)
    ]
    calls = [client.send("/mcp", body, **session) for body in bodies]
    client.await_waiting(7)
    hold(calls, ready)


def leave_streams_unread(client: Client, ready: Ready) -> None:
    body = {"argv": ["yes", "x" * 1000], "stream": True, "timeout": 3}
    streams = [client.send("/v1/run", body) for _ in range(8)]
    client.await_waiting(8)
    hold(streams, ready)


def idle_after_a_request(client: Client, ready: Ready) -> None:
    connections = []
    for _ in range(4000):
        connections.append(client.send("/healthz", method="GET"))
        connections[-1].getresponse().read()
    hold(connections, ready)


def stay_silent(client: Client, ready: Ready) -> None:
    connections = [socket.create_connection(("127.0.0.1", client.port)) for _ in range(5000)]
    client.ask("/healthz", method="GET")
    hold(connections, ready)


def repeat(client: Client, ready: Ready, path: str, body: bytes, method: str = "POST") -> None:
    """Two clients, each of which sends its request again as soon as it is answered."""

    def loop() -> None:
        while True:
            client.ask(path, body, method)
            ready()

    threads = [threading.Thread(target=loop) for _ in range(2)]
    for thread in threads:
        thread.start()
    while all(thread.is_alive() for thread in threads):
        time.sleep(0.1)
    signal.raise_signal(signal.SIGKILL)


def send_large_env(client: Client, ready: Ready) -> None:
    body = {"code": "1", "env": {f"K{n}": "v" for n in range(100_000)}}
    repeat(client, ready, "/v1/run", json.dumps(body).encode())


def send_large_stdin(client: Client, ready: Ready) -> None:
    body = {"code": "1", "stdin": "x" * (BODY_BYTES - 100)}
    repeat(client, ready, "/v1/run", json.dumps(body).encode())


def send_many_values(client: Client, ready: Ready) -> None:
    body = b'{"code": "1", "stdin": [' + b"0," * (BODY_BYTES // 2 - 100) + b"0]}"
    repeat(client, ready, "/v1/run", body)


def send_large_file(client: Client, ready: Ready) -> None:
    repeat(client, ready, f"{client.open_sandbox()}/file?path=f", bytes(BODY_BYTES), "PUT")


ABUSERS: dict[str, Abuser] = {
    "nothing, as a control": hold,
    "72 runs that wait for approval": await_approval,
    "8 turns sent to one sandbox": queue_turns,
    "8 MCP calls sent to one sandbox": queue_mcp_calls,
    "8 streams that nobody reads": leave_streams_unread,
    "4,000 connections, idle after a request": idle_after_a_request,
    "5,000 connections that send nothing": stay_silent,
    "2 clients that send an `env` of 100,000 keys": send_large_env,
    "2 clients that send 32 MiB of `stdin`": send_large_stdin,
    "2 clients that send 32 MiB of JSON numbers": send_many_values,
    "2 clients that upload files of 32 MiB": send_large_file,
}
