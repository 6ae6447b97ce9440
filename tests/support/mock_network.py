"""Mock servers for the network's tests, and the fixtures that run programs against them.

To run a test file on another back end, import its tests and these fixtures, and then define a
`backend` fixture that returns that back end's options.
"""

import base64
import contextlib
import json
import select
import socket
import socketserver
import ssl
import subprocess
import textwrap
import threading
from http.server import BaseHTTPRequestHandler

import pytest

import cloche

LOOPBACK = "127.0.0.1"
NAMES = ["yes.test", "no.test", "pkgs.test", "api.test"]
CHUNK = bytes(range(256)) * 4096


class Server(socketserver.ThreadingTCPServer):
    """Serves until its `with` block ends. `stopped` lets go of handlers that wait."""

    daemon_threads = True
    allow_reuse_address = True
    request_queue_size = 512

    def __init__(self, handler, tls=None, address=(LOOPBACK, 0)):
        super().__init__(address, handler)
        self.port, self.tls = self.server_address[1], tls
        self.accepted, self.requests, self.routes = 0, [], {}
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.005]).start()

    def verify_request(self, request, address):
        self.accepted += 1
        return True

    def finish_request(self, request, address):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if self.tls:
                request = stack.enter_context(self.tls.wrap_socket(request, server_side=True))
            super().finish_request(request, address)

    def __exit__(self, *details):
        self.stopped.set()
        self.shutdown()
        self.server_close()


class Site(BaseHTTPRequestHandler):
    """Answers "hello", but for the paths in its server's `routes`: bytes, or a function."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def serve(self):
        self.server.requests.append((self.command, self.path, self.headers))
        route = self.server.routes.get(self.path.partition("?")[0], b"hello")
        if callable(route):
            route(self)
        else:
            for _ in self.body():
                pass
            self.reply(route)

    def body(self):
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        left = int(self.headers["Content-Length"] or 0)
        while left and (part := self.rfile.read1(min(left, len(CHUNK)))):
            left -= len(part)
            yield part

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, body, status=200, **headers):
        self.begin(status, **{"Content_Type": "text/html", "Content_Length": len(body), **headers})
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *args):
        pass


class Proxy(Site):
    """A company's proxy. It wants a login, and knows only the servers in its `routes`."""

    LOGIN = "alice:pr0xy%2Fpassword"
    CREDENTIAL = base64.b64encode(b"alice:pr0xy/password").decode()

    def serve(self):
        self.server.requests.append((self.command, self.path, self.headers))
        if self.headers["Proxy-Authorization"] != f"Basic {self.CREDENTIAL}":
            self.reply(b"", 407, Proxy_Authenticate="Basic")
        elif self.command != "CONNECT":
            self.reply(f"{self.path} was asked for with {self.headers}".encode())
        elif self.path not in self.server.routes:
            self.reply(b"", 403)
        else:
            self.tunnel(self.server.routes[self.path])

    def tunnel(self, port):
        self.close_connection = True
        with socket.create_connection((LOOPBACK, port)) as server:
            self.begin()
            other = {server: self.connection, self.connection: server}
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)


def raw(serve):
    """A handler from a function of the socket and the server."""
    return lambda connection, address, server: serve(connection, server)


def download(megabytes):
    def route(site):
        site.begin(Content_Length=megabytes * len(CHUNK))
        for _ in range(megabytes):
            site.wfile.write(CHUNK)

    return route


class Authority:
    """A private CA, and a server's context with a certificate of its for `hosts`."""

    def __init__(self, folder, hosts=NAMES):
        def make(name, *words):
            key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
            files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
            command = ["openssl", "req", "-x509", *key, *files, *words]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        names = ",".join([*(f"DNS:{name}" for name in hosts), f"IP:{LOOPBACK}"])
        make("ca", "-addext", "keyUsage=critical,keyCertSign")
        leaf = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
        make("server", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
        self.path, self.key_path = folder / "ca.pem", folder / "ca.key"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(folder / "server.pem", folder / "server.key")


class Network:
    """Runs programs on a host where NAMES lead to the loopback, and whose only CA is the test's."""

    def __init__(self, backend, authority, stack):
        self.authority, self._backend, self._stack = authority, backend, stack
        self.host_env = {"SSL_CERT_FILE": str(authority.path)}

    def serve(self, handler=Site, *, tls=False):
        return self._stack.enter_context(Server(handler, self.authority.tls if tls else None))

    def proxy(self, login=Proxy.LOGIN, *, tls=False):
        server = self.serve(Proxy, tls=tls)
        url = f"{'https' if tls else 'http'}://{login}@{LOOPBACK}:{server.port}"
        self.host_env.update(HTTPS_PROXY=url, http_proxy=url)
        return server

    def options(self, **options):
        pinned = dict.fromkeys(NAMES, LOOPBACK)
        return {**self._backend, "extra_hosts": pinned, "host_env": self.host_env, **options}

    def run(self, code, **options):
        return cloche.run(textwrap.dedent(code), **self.options(**options))

    def run_ok(self, code, **options):
        result = self.run(code, **options)
        assert result.status == "ok", str(result)
        return result

    def open(self, **options):
        return cloche.Sandbox(**self.options(**options))


def connections(log):
    """The last record of each connection in an audit log."""
    lines = log.read_text().splitlines(keepends=True)
    records = [json.loads(line) for line in lines if line.endswith("\n")]
    return [each for each in records if each["event"] == "connection"]


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def backend():
    return {}


@pytest.fixture
def net(backend, authority):
    with contextlib.ExitStack() as stack:
        yield Network(backend, authority, stack)
