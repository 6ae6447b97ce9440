"""A program uses an API with a key that it cannot read. The API is a mock on this machine.

CLOCHE_BINARY=build/release/src/cloche PYTHONPATH=python python3 examples/gateway.py
"""

from __future__ import annotations

import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cloche

KEY = secrets.token_hex(8)

PROGRAM = """
from urllib.request import urlopen

for url in "http://rates/eur", "http://rates/whoami", "http://rates/admin", "http://other.test/":
    try:
        print(url, "->", urlopen(url).read().decode())
    except OSError as error:
        print(url, "->", error)
"""


class Rates(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        given = self.headers["Authorization"]
        self.send_response(200 if given == f"Bearer {KEY}" else 401)
        self.end_headers()
        self.wfile.write(given.encode() if self.path == "/v1/whoami" else b"1.08")

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), Rates) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rates = {
            "url": f"http://127.0.0.1:{server.server_port}/v1",
            "headers": {"Authorization": f"Bearer {KEY}"},
            "methods": ["GET"],
            "paths": ["/eur", "/whoami"],
        }
        result = cloche.run(PROGRAM, gateways={"rates": rates})
    print(result.stdout)
    for note in result.notes:
        print("Note:", note)


if __name__ == "__main__":
    main()
