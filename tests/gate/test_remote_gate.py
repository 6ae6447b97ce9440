"""A run whose gate is a separate request, as on a cluster."""

import functools
import queue
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

import cloche
from cloche._transport._engine import Event
from cloche.integrations._ray._remote_gate import (
    GateProxy,
    GateServer,
    merge_results,
    public_definition,
)


@cloche.tool
def echo(value):
    return value


def respond(answer, verdict):
    if answer.set_running_or_notify_cancel():
        answer.set_result(verdict)


def relayed(code, gate, resume=None):
    inbox = queue.SimpleQueue()
    gate_server = GateServer(code, gate, resume, {})
    gate_server.start(inbox.put, None)

    def ask(step, body):
        answer = Future()
        inbox.put((step, body, functools.partial(respond, answer)))
        return answer

    with ThreadPoolExecutor(1) as thread:
        program = thread.submit(cloche.run, code, gate=GateProxy(public_definition(gate), ask))
        program.add_done_callback(inbox.put)
        while (item := inbox.get()) is not program:
            gate_server.handle(item) if isinstance(item, Event) else gate_server.ask(*item)
    gate_server.finish(program.result().status, program.result().exit_code)
    while not (isinstance(item := inbox.get(), Event) and item.is_last):
        pass
    return merge_results(program.result(), gate_server.build_result(item))


@pytest.mark.parametrize(
    ("code", "settings"),
    [
        (r"echo([b'\0', 10**30, '\ud800\0\ufdd0', {'$cloche': 1}])", {}),
        ("echo(1, extra=2)", {}),
        ("echo(1)", {"deny": ["echo"]}),
        ("echo(1)", {"ask": ["echo"], "approver": lambda request: True}),
        ("echo(1)", {"ask": ["echo"], "approver": lambda _: Future(), "approval_timeout": 0.01}),
        ("echo(1); echo(2)", {"budget": {"calls": 1}}),
    ],
)
def test_it_ends_as_a_run_with_its_own_gate_does(code, settings):
    gate = cloche.Gate([echo], **settings)
    far, near = relayed(code, gate), cloche.run(code, gate=gate)
    for field in ("status", "value", "error", "calls", "notes"):
        assert getattr(far, field) == getattr(near, field)


def test_its_effects_are_replayed():
    gate = cloche.Gate([echo])
    resumed = relayed("echo(1); echo(2)", gate, relayed("echo(1)", gate))
    assert [call.status for call in resumed.calls] == ["replayed", "done"]


@pytest.mark.parametrize("answer", [lambda: 1 / 0, lambda: ["perhaps", ""], lambda: True])
def test_no_program_starts_unless_its_gate_says_so(answer):
    with pytest.raises(cloche.SandboxError):
        cloche.run("1", gate=GateProxy({}, lambda step, body: answer()))
