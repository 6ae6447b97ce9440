"""Requests to the host. Each has a connection to itself, so threads and forks share nothing.

Every Python in the sandbox loads this, so it imports only what is built in or loaded already.
"""

from __future__ import annotations

import _socket

REQUESTS = "\0cloche/requests"
RUNNER = "\0cloche/runner"
CHUNK = 1 << 16


def connect(address: str) -> _socket.socket:
    link = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    link.settimeout(None)  # whatever the program has made the default
    link.connect(address)
    return link


def read_all(link: _socket.socket) -> bytes:
    return b"".join(iter(lambda: link.recv(CHUNK), b""))


def split_reply(reply: bytes) -> tuple[str, bytes]:
    """Return "ok" and JSON, or an exception's name and its message."""
    status, newline, body = reply.partition(b"\n")
    return (status.decode(), body) if newline else ("ToolError", b"the host did not answer")


def request(verb: bytes, body: bytes = b"") -> tuple[str, bytes]:
    link = connect(REQUESTS)
    try:
        link.sendall(verb + b"\n")
        link.sendall(body)
        link.shutdown(_socket.SHUT_WR)
        return split_reply(read_all(link))
    finally:
        link.close()


async def request_async(verb: bytes, body: bytes) -> tuple[str, bytes]:
    import asyncio
    import errno
    import socket

    loop = asyncio.get_running_loop()
    with socket.socket(socket.AF_UNIX) as link:
        link.setblocking(False)
        # A local connection is made at once, unless the queue of waiting calls is full.
        while link.connect_ex(REQUESTS) == errno.EAGAIN:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await loop.sock_sendall(link, verb + b"\n" + body)
        link.shutdown(socket.SHUT_WR)
        chunks = []
        while chunk := await loop.sock_recv(link, CHUNK):
            chunks.append(chunk)
    return split_reply(b"".join(chunks))
