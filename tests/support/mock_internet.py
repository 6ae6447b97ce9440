"""Runs one program on a made-up internet, in namespaces that have no other network. A script.

`python -m support.mock_internet FOLDER COMMAND...` reads the code, the zone and the proxy's routes
as JSON. It gives the code to the command, and prints the result together with what the servers saw.
"""

import contextlib
import fcntl
import json
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from pathlib import Path

from support.mock_network import LOOPBACK, Proxy, Server, Site

PUBLIC = "11.0.0.1"
PRIVATE = "10.0.0.1"
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1


class Resolver(socketserver.BaseRequestHandler):
    """Each name has a list of answers. The next query gets the next, and the last one stays."""

    def handle(self):
        message, sock = self.request
        labels, rest = [], message[12:]
        while rest[0]:
            labels, rest = [*labels, rest[1 : rest[0] + 1].decode()], rest[rest[0] + 1 :]
        name, kind = ".".join(labels), rest[1:5]
        self.server.asked.append(name)
        answers = self.server.zone.get(name, [[]])
        if answers == "silence":
            return
        is_v4 = kind[1] == 1
        records = [
            socket.inet_pton(socket.AF_INET if is_v4 else socket.AF_INET6, address)
            for address in (answers.pop(0) if is_v4 and answers[1:] else answers[0])
            if (":" not in address) == is_v4
        ]
        reply = message[:2] + struct.pack("!5H", 0x8580, 1, len(records), 0, 0)
        reply += message[12 : len(message) - len(rest) + 5]
        for record in records:
            reply += b"\xc0\x0c" + kind + struct.pack("!IH", 0, len(record)) + record
        sock.sendto(reply, self.client_address)


def set_up_network(folder):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    with socket.socket() as sock:
        fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        for number, address in enumerate([PUBLIC, PRIVATE]):
            place = struct.pack("H2x4s16x", socket.AF_INET, socket.inet_aton(address))
            fcntl.ioctl(sock, SIOCSIFADDR, struct.pack("16s", b"lo:%d" % number) + place)
    files = {"resolv.conf": f"nameserver {LOOPBACK}\n", "nsswitch.conf": "hosts: dns\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)


def main():
    given = json.load(sys.stdin)
    set_up_network(Path(sys.argv[1]))
    with contextlib.ExitStack() as stack:
        resolver = stack.enter_context(socketserver.UDPServer((LOOPBACK, 53), Resolver))
        resolver.zone, resolver.asked = given["zone"], []
        threading.Thread(target=resolver.serve_forever, daemon=True).start()
        sites = [stack.enter_context(Server(Site, address=("", port))) for port in (80, 8080)]
        for site in sites:
            site.routes["/"] = lambda each: each.reply(each.connection.getsockname()[0].encode())
        proxy = stack.enter_context(Server(Proxy, address=(LOOPBACK, 3128)))
        proxy.routes = given["routes"]
        done = subprocess.run(
            ["setpriv", "--ambient-caps=-all", "--inh-caps=-all", *sys.argv[2:]],
            input=given["code"].encode(),
            stdout=subprocess.PIPE,
        )
    seen = {"asked": sorted(set(resolver.asked)), "accepted": sum(each.accepted for each in sites)}
    seen["proxied"] = [each[1] for each in proxy.requests]
    json.dump({**json.loads(done.stdout), **seen}, sys.stdout)


if __name__ == "__main__":
    main()
