"""What lasts in an open sandbox, and what ends it."""

from contract.config import Config
from contract.drivers import Http, McpHttp, McpStdio, needs, only, refusal
from support.common import wait_until


@needs("open")
def test_variables_and_files_last_through_an_error_and_belong_to_one_sandbox(front, box):
    assert front.run("n = 41; open('mine', 'w'); 1 / 0", box).files == ["mine"]
    outcome = front.run("import os; [n + 1, os.listdir()]", box)
    assert (outcome.value, outcome.files) == ([42, ["mine"]], [])
    assert front.run("import os; ['n' in dir(), os.listdir()]", front.open()).value == [False, []]


@needs("open")
def test_a_timeout_ends_the_turn_and_not_the_sandbox(connect):
    front = connect(timeout=0.1)
    box = front.open()
    front.write(box, "kept", b"1")
    assert front.run("sleep 600", box, language="sh").status == "timeout"
    assert front.read(box, "kept") == b"1"


@needs("open")
def test_turns_wait_for_each_other_but_files_move_meanwhile(front, box):
    first = front.in_background(front.run, "wait(); n = open('late').read()", box)
    wait_until(front.config.is_waiting, 60)
    second = front.in_background(front.run, "n", box)
    front.write(box, "late", b"in time")
    front.config.release()
    assert (first.result().status, second.result().value) == ("ok", "in time")


@needs("cancel")
def test_a_cancel_ends_the_turn_and_keeps_the_variables(front, box):
    turn = front.in_background(front.run, "n = 1; wait(); send(to='a')", box)
    wait_until(front.config.is_waiting, 60)
    front.cancel(box)
    assert (turn.result().status, turn.result().exit_code) == ("cancelled", 130)
    front.cancel(box)
    assert front.run("n", box).value == 1 and not front.config.effects("send")


@needs("reset")
def test_a_reset_ends_the_turn_and_starts_afresh(front, box):
    turn = front.in_background(front.run, "n = 1; open('mine', 'w'); wait()", box)
    wait_until(front.config.is_waiting, 60)
    front.reset(box)
    assert turn.result().status == "cancelled"
    assert front.run("import os; ['n' in dir(), os.listdir()]", box).value == [False, []]


@needs("close_sandbox")
def test_closing_ends_the_turn_and_then_everything_is_refused(front, box):
    turn = front.in_background(front.run, "wait()", box)
    wait_until(front.config.is_waiting, 60)
    front.close_sandbox(box)
    assert turn.result().status == "cancelled"
    for reason in [
        refusal(front.run, "1", box),
        refusal(front.read, box, "a"),
        refusal(front.write, box, "a", b""),
        refusal(front.list, box),
        refusal(front.install, box, "plain"),
        refusal(front.cancel, box),
        refusal(front.reset, box),
    ]:
        assert "is closed" in reason or "no sandbox" in reason


@only(Http)
def test_an_unknown_id_is_refused_and_opens_nothing(front):
    assert "no sandbox 'absent'" in refusal(front.run, "1", "/v1/sandboxes/absent")
    assert front.server.listed("sandboxes") == []


@only(McpStdio, McpHttp, Http)
def test_a_server_opens_only_so_many_sandboxes(driver, tmp_path):
    """`cloche mcp` has a fixed limit, and `cloche serve` is given the same."""
    flags = [] if driver is McpStdio else ["--max-sandboxes=16"]

    def open_and_use():
        box = front.open()
        front.list(box)
        return box

    with driver(Config(tmp_path / "host"), *flags) as front:
        boxes = [open_and_use() for _ in range(16)]
        assert "sandboxes" in refusal(open_and_use)
        assert front.list(boxes[0]) == []
