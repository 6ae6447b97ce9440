"""Requests that take long to read do not hold up the loop that all sandboxes share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fake_guest import CALL

import cloche
from support.gate import records, size, size_checking

LARGEST = {
    "text": """b'"' + b'x' * (128 * MIB - 64) + b'"'""",
    "numbers": "b'[' + b'1.5,' * 1_999_990 + b'1]'",
    "maps": "b'[' + b'{},' * 1_999_990 + b'1]'",
}


def call_with(argument):
    return f"""b'call\\n{{"tool": "size", "args": {{"of": ' + {argument} + b'}}}}'"""


@pytest.mark.parametrize("build", ["optimised"])
@pytest.mark.parametrize("shape", LARGEST)
def test_the_largest_call_is_read_and_recorded_off_the_loop(engine, fake_guest, shape, tmp_path):
    engine.allowed_mib = 800
    log = tmp_path / "audit.jsonl"
    script = f"start(); until(END, ask({call_with(LARGEST[shape])})); finish()"
    result = cloche.run("1", **fake_guest(script, gate=cloche.Gate([size], audit=log)))
    assert (result.status, result.calls[0]["status"]) == ("ok", "done")
    assert records(log, "call")[0]["args"]["of"]["$cloche"] == "omitted"
    assert engine.loop_s() < engine.cpu_s() / 2


@pytest.mark.parametrize("build", ["optimised"])
def test_short_calls_that_prove_costly_leave_the_loop(engine, fake_guest):
    call = call_with("""b'"' + b'a' * 60 + b'!"'""")
    script = f"start()\nfor _ in range(8): until(END, ask({call}))\nfinish()"
    result = cloche.run("1", **fake_guest(script, tools=[size_checking({"pattern": "^(a+)+$"})]))
    assert [call["status"] for call in result.calls] == ["invalid"] * 8
    assert engine.loop_s() < engine.cpu_s() / 2


LONG_CALL = call_with("b'[' + b'{},' * 100_000 + b'1]'")
ENDINGS = {
    "send_bad_frame()": "error",
    "finish()": "ok",
    "send(CLOSE, call, u32(0)); until(END, ask(b'list\\n')); finish()": "ok",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_runs_may_end_while_their_calls_are_read_or_wait_to_be(engine, fake_guest, ending):
    engine.allowed_mib = 64
    options = fake_guest(f"start(); call = ask({LONG_CALL}); {ending}", tools=[size])
    with ThreadPoolExecutor() as threads:
        results = list(threads.map(lambda _: cloche.run("1", **options), range(4)))
    assert [each.status for each in results] == [ENDINGS[ending]] * 4
    assert "list" not in ending or all(len(each.calls) == 1 for each in results)


@pytest.mark.parametrize("build", ["optimised"])
def test_the_engine_builds_one_tree_at_a_time(engine, fake_guest):
    """Each takes about 110 MiB."""
    engine.allowed_mib = 300
    everyone = threading.Barrier(5)
    meet = cloche.tool(everyone.wait, name="act", input_schema={})
    call = call_with("b'[' + b'{},' * 500_000 + b'1]'")
    script = f"start(); until(END, ask({CALL})); until(END, ask({call})); finish()"
    options = fake_guest(script, tools=[meet, size])
    with ThreadPoolExecutor(5) as threads:
        results = list(threads.map(lambda _: cloche.run("1", **options), range(5)))
    assert [each.calls[1]["status"] for each in results] == ["done"] * 5
