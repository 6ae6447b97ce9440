"""`cloche rpc`, as another language's SDK would speak to it. Bad input ends no other run."""

import json
import subprocess

import pytest

import cloche
from support.common import BINARY, run_ok

MIB = 2**20
WAITING = 1000


class Engine:
    def __init__(self, process):
        self.process = process
        self.hello = self.receive()

    def write(self, *parts):
        self.process.stdin.writelines(parts)
        self.process.stdin.flush()

    def send(self, header, *blobs):
        self.write(json.dumps({**header, "blobs": list(map(len, blobs))}).encode(), b"\n", *blobs)

    def receive(self):
        event = json.loads(self.process.stdout.readline())
        event["blobs"] = [self.process.stdout.read(size) for size in event.get("blobs", ())]
        return event

    def start(self, number, script, **more):
        self.send({"op": "run", "id": number, "language": "sh", **more}, script, b"")

    def start_waiting_run(self):
        header = {"op": "run", "id": WAITING, "tools": [{"name": "wait"}]}
        self.send({**header, "options": {"timeout": 170}}, b"wait()", b"")
        self.call = self.receive()["call"]

    def finish_waiting_run(self):
        self.send({"op": "reply", "id": WAITING, "call": self.call, "outcome": "returned"}, b"42")
        assert self.receive()["result"]["value"] == 42


@pytest.fixture
def engine():
    with subprocess.Popen(
        [BINARY, "rpc"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Engine(process)
            process.stdin.close()
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_the_engine_greets_with_its_version(engine):
    assert (engine.hello["protocol"], engine.hello["version"]) == (1, cloche.__version__)


def test_a_run_streams_its_output_and_then_gives_its_result(engine):
    engine.start(7, b"printf hi", output=True)
    assert engine.receive() == {"event": "output", "id": 7, "stream": "stdout", "blobs": [b"hi"]}
    last = engine.receive()
    assert (last["id"], last["result"]["status"], last["blobs"][:2]) == (7, "ok", [b"hi", b""])


def test_a_message_may_come_a_byte_at_a_time(engine):
    for byte in b'{"op":"run","id":1,"language":"sh","blobs":[3,3]}\r\ncata\nb':
        engine.write(bytes([byte]))
    assert engine.receive()["blobs"][:2] == [b"a\nb", b""]


def test_a_run_can_be_cancelled(engine):
    engine.start_waiting_run()
    engine.send({"op": "cancel", "id": WAITING})
    assert engine.receive()["event"] == "abandon"
    assert engine.receive()["result"]["status"] == "cancelled"


def test_the_end_of_input_ends_the_runs_even_within_a_message(engine):
    engine.start_waiting_run()
    engine.write(b'{"op":"run","id":2,"blobs":[100,0]}\nhalf')
    engine.process.stdin.close()
    assert engine.receive()["event"] == "abandon"
    assert engine.receive()["result"]["status"] == "cancelled"


MALFORMED = [
    (b"hello", None, "malformed JSON"),
    (b'{"op":"run","id":1', None, "malformed JSON"),
    (b'{"op":"\xff","id":1}', None, "malformed JSON"),
    (b'{"op":"\0","id":1}', None, "NUL"),
    (b'{"op":"run","id":1,"id":2}', None, "duplicate"),
    (b"[" * 100_000, None, "nested more than 200 deep"),
    (b"[1]", None, "is not a map"),
    (b'{"op":"run"}', None, 'needs an "id"'),
    (b'{"op":"run","id":1e3}', None, 'needs an "id"'),
    (b'{"op":"run","id":1,"blobs":[-1]}', None, "the size of a blob"),
    (b'{"op":"run","id":1,"blobs":7}', None, "blobs: 7 is not a list"),
    (b'{"op":"fly","id":1}', 1, '"fly" is not an "op"'),
    (b'{"op":"run","id":1}', 1, "needs a blob"),
    (b'{"op":"run","id":1,"blobs":[0,0],"option":{}}', 1, "did you mean 'options'?"),
    (b'{"op":"run","id":1,"blobs":[0,0],"language":5}', 1, "language: 5 is not a string"),
    (b'{"op":"run","id":1,"blobs":[0,0],"language":1.5}', 1, "language: 1.5 is not a string"),
    (b'{"op":"run","id":1,"blobs":[0,0],"tools":[5]}', 1, "a tool needs a name"),
    (b'{"op":"run","id":1,"blobs":[0,0,0],"files":[5]}', 1, "files: 5 is not a string"),
    (b'{"op":"run","id":1000,"blobs":[0,0]}', None, "1000 is not a free id"),
    (b'{"op":"reply","id":1000,"call":1,"outcome":"maybe"}', None, "the outcome of a call"),
    (b'{"op":"ack","id":1000,"bytes":5}', None, "bytes: 5"),
]


def test_each_malformed_message_gets_an_error_and_the_runs_go_on(engine):
    engine.start_waiting_run()
    for line, about, cause in MALFORMED:
        engine.write(line, b"\n")
        error = engine.receive()
        assert (error["event"], error["kind"], error["id"]) == ("error", "config", about), line
        assert cause in error["message"]
    engine.finish_waiting_run()


def test_a_message_for_what_has_ended_is_ignored(engine):
    engine.start_waiting_run()
    engine.send({"op": "cancel", "id": 5})
    engine.send({"op": "reply", "id": WAITING, "call": 99, "outcome": "returned"}, b"0")
    engine.finish_waiting_run()


def test_a_line_past_the_limit_is_skipped(engine):
    engine.start_waiting_run()
    engine.write(*[b"x" * MIB] * 66, b"\n")
    assert f"over the limit of {64 * MIB} bytes" in engine.receive()["message"]
    engine.finish_waiting_run()


@pytest.mark.once
def test_blobs_past_the_limit_are_skipped(engine):
    engine.start_waiting_run()
    engine.send({"op": "run", "id": 1}, *[b"\n" * MIB] * 1025)
    assert f"{1025 * MIB} bytes, over the limit of {1024 * MIB}" in engine.receive()["message"]
    engine.finish_waiting_run()


JUNK = [
    (b"", "a request starts with"),
    (b"\xff\0\n\xfe", "a request starts with"),
    (b"call\n{", "malformed JSON"),
    (b"call\n[]", "a call needs a tool"),
    (b'call\n{"tool":"echo","args":[]}', "a call needs a tool"),
    (b'call\n{"tool":"echo","args":{"value":1,"value":2}}', "duplicate"),
    (b'call\n{"tool":"echo","args":{"value":{"$cloche":"int","data":"0x1"}}}', "malformed"),
    (b"call\n" + b"[" * 1000, "nested more than 200 deep"),
    (b"call\n" + b"9" * 5000, "more than 4300 digits"),
]
ASK = r"""
import socket
def connect():
    link = socket.socket(socket.AF_UNIX)
    link.connect("\0cloche/requests")
    return link
def ask(request):
    with connect() as link:
        link.sendall(request); link.shutdown(socket.SHUT_WR)
        return link.makefile(errors="replace").read()
"""


def echo(value):
    return value


def test_junk_on_the_request_socket_gets_an_error_and_the_program_goes_on():
    code = f"{ASK}[ask(junk) for junk in {[junk for junk, _ in JUNK]!r}], echo(5)"
    replies, after = run_ok(code, tools=[echo]).value
    for reply, (_, cause) in zip(replies, JUNK):
        assert reply.startswith("ToolError\n") and cause in reply
    assert after == 5


def test_made_up_reports_do_not_break_the_result():
    code = r"""ask(b'error\n{"type": 5}'); ask(b'value\n{"$cloche": "int", "data": 5}'); exit()"""
    result = run_ok(ASK + code)
    assert (result.error, result.value) == (None, {"$cloche": "int", "data": 5})


def test_requests_that_are_never_finished_hold_up_no_other_sandbox():
    def neighbour():
        return run_ok("echo(5)", tools=[echo]).value

    code = r"""
mine, idle = connect(), [connect() for _ in range(100)]
for link in idle: link.send(b"call\n{")
mine.sendall(b'call\n{"tool": "neighbour", "args": {}}'); mine.shutdown(socket.SHUT_WR)
print(mine.makefile().read())
for link in idle: link.close()
"""
    assert run_ok(ASK + code, tools=[neighbour]).stdout == "ok\n5\n"
