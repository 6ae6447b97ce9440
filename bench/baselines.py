"""What Cloche is compared with, where that needs no package."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import work
from work import Rounds

_BUBBLEWRAP = """
    bwrap --unshare-all --unshare-user --unshare-cgroup --die-with-parent --new-session
    --cap-drop ALL --clearenv --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib
    --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp
"""
_DOCKER = """
    docker run --rm --pull=never --network=none --read-only --cap-drop=ALL --user=65534:65534
    --security-opt=no-new-privileges --memory=1g --cpus=1 --pids-limit=256 --tmpfs=/tmp
"""


def _python(code: str) -> str:
    return work.output_of(sys.executable, "-I", "-c", code)


def command(count: int) -> Rounds:
    return work.time_each(count, lambda: work.output_of(*_BUBBLEWRAP.split(), "true"), "")


def cold(count: int) -> Rounds:
    argv = [*_DOCKER.split(), work.image(), "python3", "-I", "-c", work.PRINT]
    return work.time_each(count, lambda: work.output_of(*argv), work.ONE)


def ready(count: int) -> Rounds:
    return work.time_each(count, lambda: _python(work.PRINT), work.ONE)


def batch(count: int) -> Rounds:
    return work.on_all_cores(count, lambda: _python(work.PRINT))


def pandas(count: int) -> Rounds:
    return work.on_all_cores(count, lambda: _python(work.FRAME))


def _rounds_of(program: str, tool: str, function: Callable[..., Any]) -> Rounds:
    """Run the sandboxes' own program here, with `function` as its tool."""

    def run(program: str) -> str:
        printed: list[float] = []
        exec(program, {tool: function, "print": printed.append})
        return str(printed[0])

    return work.self_timed(program, run)


def _answer_calls(sock: socket.socket) -> None:
    for line in sock.makefile("rb"):
        sock.sendall(json.dumps(work.get_invoice(**json.loads(line)["args"])).encode() + b"\n")


def call(count: int) -> Rounds:
    parent_end, child_end = socket.socketpair()
    child = os.fork()
    if not child:
        parent_end.close()
        _answer_calls(child_end)
        os._exit(0)
    child_end.close()
    replies = parent_end.makefile("rb")

    def get_invoice(invoice_id: str) -> Any:
        request = {"tool": "get_invoice", "args": {"invoice_id": invoice_id}}
        parent_end.sendall(json.dumps(request).encode() + b"\n")
        return json.loads(replies.readline())

    try:
        yield from _rounds_of(work.calls_program(count), "get_invoice", get_invoice)
    finally:
        parent_end.shutdown(socket.SHUT_RDWR)
        os.waitpid(child, 0)


def result(count: int) -> Rounds:
    program = work.ledger_program()
    return _rounds_of(program, "get_ledger", lambda: json.loads(json.dumps(work.get_ledger())))


def memory(count: int) -> Rounds:
    def open_one(pool: Any, stack: contextlib.ExitStack) -> None:
        argv, pipe = [sys.executable, "-I", "-c", work.IDLE], subprocess.PIPE
        process = stack.enter_context(subprocess.Popen(argv, stdin=pipe, stdout=pipe, text=True))
        work.expect(process.stdout and process.stdout.readline(), work.ONE)

    return work.memory_of_each(count, open_one)


def download(count: int) -> Rounds:
    with work.download_server() as port:
        yield from work.self_timed(work.download_program("127.0.0.1", port), _python)
