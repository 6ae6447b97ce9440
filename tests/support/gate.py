"""What the tests of the gate share."""

import json
import textwrap

import cloche

# Put before a program: attempt(f, ...) gives the result, or the name of the exception.
ATTEMPT = """
def attempt(function, /, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except ToolError as error:
        return type(error).__name__
"""


class Shop:
    """Tools that keep a record of what they really did."""

    def __init__(self):
        self.refunds = []
        self.sent = []
        self.tools = [self.lookup, self.send, self.refund]

    @cloche.tool(read_only=True)
    def lookup(self, order: str):
        return {"order": order, "cents": 500}

    @cloche.tool
    def send(self, to: str):
        self.sent.append(to)
        return f"message {len(self.sent)}"

    @cloche.tool(irreversible=True, cost=10)
    def refund(self, order: str, cents: int):
        self.refunds.append((order, cents))
        return "refunded"


@cloche.tool(read_only=True)
def size(of):
    return len(of)


def size_checking(schema):
    """`size`, with a schema for its argument. Within that, "#/$defs/it" is the same again."""

    def size(of):
        return len(of)

    whole = {"properties": {"of": {"$ref": "#/$defs/it"}}, "$defs": {"it": schema}}
    return cloche.tool(size, input_schema=whole)


def run_gated(code, gate, **options):
    return cloche.run(ATTEMPT + textwrap.dedent(code), gate=gate, **options)


def statuses(result):
    return [call["status"] for call in result.calls]


def records(path, event=None):
    every = [json.loads(line) for line in path.read_text().splitlines()]
    return [record for record in every if event in (None, record["event"])]


def script(path, body):
    """Write a host command in sh."""
    path.write_text("#!/bin/sh\n" + textwrap.dedent(body))
    path.chmod(0o755)
    return path


def configure(folder, tools=None, **gate):
    """Write a config whose tool `pay` adds its arguments to a file, and return the flag for it."""
    script(folder / "pay", """cat >> paid; echo '"ok"'""")
    config = {"tools": {"pay": {"command": ["./pay"]}, **(tools or {})}, "gate": gate}
    (folder / "config.json").write_text(json.dumps(config))
    return f"--config={folder}/config.json"


def paid(folder):
    path = folder / "paid"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
