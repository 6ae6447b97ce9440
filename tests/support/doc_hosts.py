"""The hosts that the manual names, as servers in namespaces that have no other network. A script.

`python -m support.doc_hosts FOLDER` prints the variables that an example needs there, as one line
of JSON, and serves until its input ends.
"""

import contextlib
import json
import socketserver
import sys
import threading
from pathlib import Path

from support import mock_mcp
from support.mock_internet import PRIVATE, PUBLIC, Resolver, set_up_network
from support.mock_llm import MockLLM, program
from support.mock_network import LOOPBACK, Authority, Server, Site, raw

# The first two are further addresses of the namespace's loopback.
ZONE = {
    "api.example.com": PUBLIC,
    "wiki.corp.example": PRIVATE,
    "mcp.example.com": LOOPBACK,
    "localhost": LOOPBACK,
}
KEY = "the-key-of-the-api"
TOKEN = "the-token-of-the-server"
PROGRAMS = {
    "How many invoices are disputed?": """
        found = tools["billing.list-invoices"](from_="2026-01-01", to="2026-12-31")["invoices"]
        final_answer(sum(each["status"] == "disputed" for each in found))
    """,
    "Is 8191 a prime?": "final_answer(all(8191 % n for n in range(2, 91)))",
}


class Model(MockLLM):
    def reply_to(self, seen):
        return program(PROGRAMS[seen.last])


class Remote(mock_mcp.Handler):
    def do_POST(self):
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.path = "/refused"
        super().do_POST()


def chat(site):
    b"".join(site.body())
    has_key = site.headers["Authorization"] == f"Bearer {KEY}"
    site.reply(b"{}", 200 if has_key else 401)


def serve_names(stack):
    resolver = stack.enter_context(socketserver.UDPServer((LOOPBACK, 53), Resolver))
    resolver.zone, resolver.asked = {name: [[each]] for name, each in ZONE.items()}, []
    threading.Thread(target=resolver.serve_forever, daemon=True).start()


def serve_hosts(stack, tls):
    api = stack.enter_context(Server(Site, tls, (PUBLIC, 443)))
    api.routes.update({"/v1/rates": b'{"EUR": 1.25}\n', "/v1/chat": chat})
    stack.enter_context(Server(Site, address=(PRIVATE, 80)))
    stack.enter_context(Server(raw(lambda connection, server: None), address=(LOOPBACK, 5432)))
    remote = stack.enter_context(Server(Remote, tls, (LOOPBACK, 443)))
    remote.mock = mock_mcp.Mock("modern", lambda message: None)
    remote.mock.tools = [mock_mcp.tool("search"), mock_mcp.tool("delete-page", hints={})]
    remote.session, remote.seen, remote.hung_up = "one", [], []


def main():
    folder = Path(sys.argv[1])
    set_up_network(folder)
    authority = Authority(folder, ZONE)
    with contextlib.ExitStack() as stack:
        serve_names(stack)
        serve_hosts(stack, authority.tls)
        variables = {
            "SSL_CERT_FILE": str(authority.path),
            "no_proxy": "*",
            "OPENAI_BASE_URL": stack.enter_context(Model()).url,
            "OPENAI_API_KEY": "sk-of-the-tests",
            "LLM_KEY": KEY,
            "WIKI_TOKEN": TOKEN,
        }
        print(json.dumps(variables), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
