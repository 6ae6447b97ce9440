"""What the SDK's short cuts for tool calls must not change."""

import contextvars
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import cloche
from cloche._transport._writer import PipeWriter


def test_a_thread_local_of_a_tool_reaches_no_other_run(box):
    local = threading.local()

    def visit():
        seen, local.seen = getattr(local, "seen", False), True
        return seen

    assert not any(box.run("visit()", tools=[visit]).value for _ in range(20))


def test_a_context_variable_that_a_call_sets_reaches_no_other_call():
    variable = contextvars.ContextVar("variable", default=0)

    def bump():
        variable.set(variable.get() + 1)
        return variable.get()

    assert cloche.run("[bump() for _ in range(50)]", tools=[bump]).value == [1] * 50


def test_short_and_long_messages_stay_whole_and_in_order_behind_a_full_pipe():
    ours, theirs = os.pipe()
    outbox = PipeWriter(theirs)
    sizes = [1, 3000, 1, 1, 300_000, 1, 5000] * 30

    def send(sender):
        for number, size in enumerate(sizes):
            outbox.put([b"%d %d " % (sender, number), b"x" * size, b"\n"])

    with ThreadPoolExecutor(4) as threads, open(ours, "rb") as stream:
        send(0)  # with no reader yet
        reading = threads.submit(list, stream)
        list(threads.map(send, [1, 2, 3]))
        outbox.put(None)
        lines = [line.split() for line in reading.result()]
    for sender in range(4):
        got = [(int(number), len(body)) for who, number, body in lines if int(who) == sender]
        assert got == list(enumerate(sizes))
