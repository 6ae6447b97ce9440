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


def governed(code, gate, **options):
    return cloche.run(ATTEMPT + textwrap.dedent(code), gate=gate, **options)


def statuses(result):
    return [call["status"] for call in result.calls]


def records(path, event=None):
    every = [json.loads(line) for line in path.read_text().splitlines()]
    return [record for record in every if event in (None, record["event"])]
