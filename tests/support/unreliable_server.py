"""A server on loopback that takes a request, and then fails to answer it."""

import contextlib
import socket
import threading

from cloche._tools._failures import outcome_of

_HEAD = b"HTTP/1.1 %d X\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
_BODY = b'{"error": {"message": "no"}}'
# What it sends before it hangs up. None means that it waits for the client to give up.
ANSWERS = {
    "stalls": None,
    "hangs up": b"",
    "stops halfway": _HEAD % (200, 999) + b"{",
    **{status: _HEAD % (status, len(_BODY)) + _BODY for status in (400, 408, 503)},
}


def _serve(listener, answer):
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as client, contextlib.suppress(OSError):
                if answer != b"":
                    client.recv(1 << 16)
                if answer is not None:
                    client.sendall(answer)
                    client.shutdown(socket.SHUT_WR)
                while client.recv(1 << 16):
                    pass


def outcome_against(behaviour, request):
    """Return what `request(port, timeout)` raising means, against a server that behaves so."""
    answer = ANSWERS[behaviour]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_serve, args=[listener, answer], daemon=True).start()
        try:
            request(listener.getsockname()[1], 0.1 if answer is None else 30)
        except Exception as error:
            with contextlib.suppress(AttributeError):
                error.close()  # urllib's holds the connection
            return outcome_of(error)
        finally:
            listener.shutdown(socket.SHUT_RDWR)
    return "returned"
