"""Programs with one effect and a known answer, each way of running them, and the judge."""

import asyncio
import contextlib
import itertools
import json
import re
import sys
from collections import Counter

import cloche
from cloche._result import Record
from support import server
from support.common import ROOT, cli
from support.gate import records, script

PYTHON = "print({n}); pay(n={n}); {n} * 2"
_numbers = itertools.count(1)


class EffectCounter:
    """Knows how often each payment was really made. This one's tool is a Python function."""

    code = PYTHON

    def __init__(self, folder):
        self.folder, self.audit = folder, folder / "audit"
        self._paid = []

    @contextlib.contextmanager
    def gate(self):
        yield cloche.Gate([self.pay], audit=self.audit)

    def pay(self, n: int):
        self._paid.append(n)

    def payments(self):
        return Counter(self._paid)

    def check_log(self):
        """It verifies, and has a record of each payment."""
        done = cli("audit", "verify", self.audit)
        assert done.returncode == 0, done
        called = Counter(each["args"]["n"] for each in records(self.audit, "call"))
        assert not self.payments() - called
        assert set(called.values()) == {1}


class CommandEffectCounter(EffectCounter):
    """Its tool is a host command, which has a child. Only `cloche serve` can run it."""

    def config(self):
        body = 'read -r line; sleep 0.1; echo "$line" >> paid; sleep 0.1'
        script(self.folder / "pay", body)
        return {"tools": {"pay": {"command": ["./pay"]}}, "gate": {"audit": "audit"}}

    def payments(self):
        return Counter(each["n"] for each in _lines(self.folder / "paid"))


class McpEffectCounter(EffectCounter):
    """Its tool is an MCP server's."""

    code = "print({n}); tools.bank.write(n={n}); {n} * 2"

    def servers(self):
        words = [
            "-IS",
            str(ROOT / "tests/support/mock_mcp.py"),
            "modern",
            str(self.folder / "received"),
        ]
        return {"bank": {"command": sys.executable, "args": words, "start_timeout": 90}}

    def config(self):
        return {"mcpServers": self.servers(), "gate": {"audit": "audit", "allow": ["bank.*"]}}

    @contextlib.contextmanager
    def gate(self):
        with cloche.mcp_tools(self.servers()) as tools:
            yield cloche.Gate(tools, audit=self.audit, allow=["bank.*"])

    def payments(self):
        calls = [m for m in _lines(self.folder / "received") if m.get("method") == "tools/call"]
        return Counter(call["params"]["arguments"]["n"] for call in calls)


def _lines(path):
    return map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else ())


class Workload:
    """One run, and what came of it: a result, or a cloche.Error. Any other exception escapes."""

    def __init__(self, counter, run):
        self.n = next(_numbers)
        try:
            self.outcome = run(counter.code.format(n=self.n))
        except cloche.Error as error:
            self.outcome = error.with_traceback(None)

    def judge(self, payments, cause=None):
        """Fails if the outcome is untrue, or is a failure that does not name `cause`."""
        outcome, paid = self.outcome, payments[self.n]
        assert paid <= 1
        if isinstance(outcome, cloche.Error):
            assert type(outcome) is cloche.SandboxError, repr(outcome)
            assert cause and re.search(cause, str(outcome)), repr(outcome)
            return "SandboxError"
        statuses = [call["status"] for call in outcome.calls]
        assert len(statuses) <= 1, outcome
        assert statuses == ["unknown"] or paid == (statuses == ["done"]), (paid, outcome)
        if outcome.status == "ok":
            assert (outcome.stdout, outcome.value) == (f"{self.n}\n", self.n * 2), outcome
            assert statuses == ["done"], outcome
            return "ok"
        assert cause and outcome.status == "error", outcome
        if not outcome.error and not outcome.notes:
            assert re.search(cause, f"exit code {outcome.exit_code}"), outcome
            return "programs killed"
        if outcome.error and outcome.error["type"] == "ToolError":
            assert re.search(cause, " ".join([outcome.error["message"], *outcome.notes])), outcome
            return f"calls {statuses[0]}"
        [note] = [note for note in outcome.notes if note.startswith("The sandbox was lost:")]
        assert re.search(cause, note), outcome
        return "sandboxes lost"


def assert_works(counter, run):
    workload = Workload(counter, run)
    assert workload.judge(counter.payments()) == "ok"
    return workload.outcome


# Each front gives a function that runs code.


@contextlib.contextmanager
def _run(gate, **options):
    yield lambda code: cloche.run(code, gate=gate, **options)


@contextlib.contextmanager
def _sandbox(gate, **options):
    with cloche.Sandbox(gate=gate, **options) as box:
        yield box.run


@contextlib.contextmanager
def _pool(gate, **options):
    with cloche.Pool(2, gate=gate, **options) as pool:
        yield pool.run


@contextlib.contextmanager
def _map(gate, **options):
    with cloche.Pool(2, gate=gate, **options) as pool:
        yield lambda code: next(pool.map([code]))


@contextlib.contextmanager
def _arun(gate, loop, **options):
    yield lambda code: loop.run_until_complete(cloche.arun(code, gate=gate, **options))


@contextlib.contextmanager
def _within(manager, loop):
    loop.run_until_complete(manager.__aenter__())
    try:
        yield lambda code: loop.run_until_complete(manager.run(code))
    finally:
        loop.run_until_complete(manager.__aexit__())


_PLAIN = {"run": _run, "Sandbox": _sandbox, "Pool": _pool, "Pool.map": _map}
_ASYNC = {
    "arun": _arun,
    "AsyncSandbox": lambda gate, loop, **o: _within(cloche.AsyncSandbox(gate=gate, **o), loop),
    "AsyncPool": lambda gate, loop, **o: _within(cloche.AsyncPool(2, gate=gate, **o), loop),
}
FRONTS = [*_PLAIN, *_ASYNC]


@contextlib.contextmanager
def opener(name, gate, **options):
    """Gives a function that opens the front. The event loop is made first, and is not Cloche's."""
    if name in _PLAIN:
        yield lambda: _PLAIN[name](gate, **options)
        return
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        yield lambda: _ASYNC[name](gate, loop, **options)


@contextlib.contextmanager
def front(name, gate, **options):
    with opener(name, gate, **options) as open_front, open_front() as run:
        yield run


def once(open_front):
    """A function that opens the front, runs code, and closes it."""

    def run(code):
        with open_front() as opened:
            return opened(code)

    return run


class Server(server.Server):
    """`cloche serve`, with the counter's tool. It keeps no sandbox ready."""

    def __init__(self, counter):
        (counter.folder / "config.json").write_text(json.dumps(counter.config()))
        super().__init__(f"--config={counter.folder}/config.json", "--templates=false", "--ready=0")

    def result(self, code, at="/v1"):
        answer = self.ask("POST", f"{at}/run", {"code": code})
        if answer.status != 200:
            kind = cloche.SandboxError if answer.status >= 500 else cloche.ConfigError
            raise kind(answer.json["error"])
        return Record(answer.json)
