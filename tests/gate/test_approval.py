import asyncio
import contextvars
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche import Decision
from support.common import wait_until
from support.gate import Shop, records, run_gated, statuses

IN_PARALLEL = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(20) as pool:
    answers = list(pool.map(lambda i: attempt(refund, f"A{i}", 1), range(20)))
answers
"""


@pytest.fixture
def background():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


def test_the_approver_sees_the_call_and_the_program_goes_on_from_where_it_waited():
    shop, seen = Shop(), []
    gate = cloche.Gate(shop.tools, approver=lambda r: not seen.append(r), approval_timeout="2m")
    before = time.time()
    result = run_gated("send('a'); refund('A1', cents=500)", gate, labels={"user": "u1"})
    [request] = seen
    assert (result.value, shop.sent, shop.refunds) == ("refunded", ["a"], [("A1", 500)])
    assert (request.tool, request.args) == ("refund", {"order": "A1", "cents": 500})
    assert (request.labels, request.run) == ({"user": "u1"}, result.id)
    assert request.code.endswith("refund('A1', cents=500)") and "irreversible" in request.reason
    assert before + 119 < request.expires_at <= time.time() + 120


def test_tools_and_approvers_run_as_their_caller_and_the_log_agrees(tmp_path):
    user = contextvars.ContextVar("user")

    async def main():
        lock, both, arrived = asyncio.Lock(), asyncio.Event(), []

        async def whoami():
            arrived.append(1)
            if len(arrived) == 2:
                both.set()
            await both.wait()
            async with lock:
                await asyncio.sleep(0)
                return user.get()

        async def approve(request):
            return Decision(True, reviewer=f"for {user.get()}")

        gate = cloche.Gate([whoami], ask=["whoami"], approver=approve, audit=tmp_path / "log")

        async def run_as(name):
            user.set(name)
            return await cloche.arun("tools.whoami()", gate=gate, labels={"user": name})

        return await asyncio.gather(run_as("u1"), run_as("u2"))

    results = asyncio.run(main())
    assert [result.value for result in results] == ["u1", "u2"]
    decisions = records(tmp_path / "log", "decision")
    assert {(each["run"], each["labels"]["user"], each["reviewer"]) for each in decisions} == {
        (result.id, result.value, f"for {result.value}") for result in results
    }


def fail(request):
    raise RuntimeError("the pager is down")


@pytest.mark.parametrize(
    ("approver", "words"),
    [
        (fail, "the pager is down"),
        (lambda request: None, "not NoneType"),
        (lambda request: "no", "not str"),
        (lambda request: 1, "not int"),
        (lambda request: Decision("yes"), "cannot be read"),
        (lambda request: Decision(True, args=[1]), "cannot be read"),
    ],
)
def test_an_approver_that_fails_approves_nothing_and_is_not_taken_for_a_no(approver, words):
    shop = Shop()
    result = run_gated("refund('A', 1)", cloche.Gate(shop.tools, approver=approver))
    assert (shop.refunds, statuses(result), result.error.type) == ([], ["refused"], "ToolError")
    assert words in result.error.message and words in result.notes[0]


@pytest.mark.parametrize(
    ("answer", "words"),
    [(False, "it was denied"), (Decision(False, reason="too much"), "too much")],
)
def test_a_no_denies(answer, words):
    shop = Shop()
    result = run_gated("refund('A', 1)", cloche.Gate(shop.tools, approver=lambda r: answer))
    assert (shop.refunds, statuses(result), result.error.type) == ([], ["denied"], "ToolDenied")
    assert words in result.error.message


def test_a_request_that_nobody_answers_expires_and_a_late_yes_does_nothing():
    shop, queue, seen = Shop(), cloche.ApprovalQueue(), []
    gate = cloche.Gate(
        shop.tools, approver=lambda r: seen.append(r) or queue(r), approval_timeout=0.2
    )
    result = run_gated("attempt(refund, 'A', 1)", gate)
    assert (result.value, statuses(result)) == ("ApprovalExpired", ["expired"])
    wait_until(lambda: seen and not queue.pending())
    assert not queue.decide(seen[0].id, True) and shop.refunds == []


def test_a_yes_after_the_run_was_cancelled_does_nothing():
    shop, asked, go, answered = Shop(), threading.Event(), threading.Event(), threading.Event()

    def slow(request):
        asked.set()
        go.wait()
        answered.set()
        return True

    gate = cloche.Gate(shop.tools, approver=slow)

    async def main():
        task = asyncio.create_task(cloche.arun("refund('A', 1)", gate=gate))
        await asyncio.to_thread(asked.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    go.set()
    answered.wait()
    assert run_gated("send('later')", gate).status == "ok"  # the engine has read the yes by now
    assert shop.refunds == []


def test_a_queue_holds_requests_until_they_are_decided(background):
    shop, queue = Shop(), cloche.ApprovalQueue()
    gate = cloche.Gate(shop.tools, approver=queue)
    running = background(run_gated, "attempt(refund, 'A', 1), attempt(refund, 'B', 2)", gate)
    [first] = queue.pending(wait=30)
    assert queue.decide(first.id, False) and not queue.decide(first.id, True)
    [second] = queue.pending(wait=30)
    assert queue.decide(second.id, Decision(True))
    assert running.result().value == ["ToolDenied", "refunded"]
    assert (shop.refunds, queue.pending()) == ([("B", 2)], [])


def test_a_reviewers_edit_is_what_runs_once_it_passes_the_schema_and_the_deny_rules():
    shop = Shop()
    edits = {"A": 5, "B": 5000, "C": "five"}
    gate = cloche.Gate(
        shop.tools,
        deny=[{"tool": "refund", "when": {"properties": {"cents": {"minimum": 1000}}}}],
        approver=lambda r: Decision(True, args={**r.args, "cents": edits[r.args["order"]]}),
    )
    result = run_gated("[attempt(refund, order, 900) for order in 'ABC']", gate)
    assert statuses(result) == ["done", "denied", "invalid"]
    assert (shop.refunds, result.calls[0]["args"]["cents"]) == ([("A", 5)], 5)


def test_changing_the_request_changes_nothing():
    shop = Shop()
    gate = cloche.Gate(shop.tools, approver=lambda r: not r.args.update(cents=9))
    run_gated("refund('A', 1)", gate)
    assert shop.refunds == [("A", 1)]


def test_remember_covers_one_tool_for_one_run_and_no_deny_rule():
    shop, asked = Shop(), []
    gate = cloche.Gate(
        shop.tools,
        ask=["send"],
        deny=[{"tool": "refund", "when": {"properties": {"order": {"const": "X"}}}}],
        approver=lambda r: asked.append(r.tool) or Decision(True, remember=True),
    )
    result = run_gated("[attempt(refund, order, 1) for order in 'ABX'], send('a')", gate)
    assert statuses(result) == ["done", "done", "denied", "done"]
    run_gated("refund('C', 1)", gate)
    assert asked == ["refund", "send", "refund"]


def test_only_so_many_requests_are_pending_and_the_rest_wait_their_turn(background):
    shop, queue, most = Shop(), cloche.ApprovalQueue(), 0
    running = background(
        run_gated, IN_PARALLEL, cloche.Gate(shop.tools, approver=queue, max_pending=4)
    )
    for left in range(20, 0, -1):
        wait_until(lambda left=left: len(queue.pending()) >= min(left, 4), 30)
        most = max(most, len(queue.pending()))
        queue.decide(queue.pending()[0].id, True)
    assert (running.result().value, most) == (["refunded"] * 20, 4)


def test_a_program_cannot_keep_asking():
    shop, asked = Shop(), []
    gate = cloche.Gate(shop.tools, approver=lambda r: asked.append(r) or len(asked) == 3)
    result = run_gated("for cents in range(50): attempt(refund, 'A', cents)", gate)
    assert len(asked) == 6  # two noes, a yes, and three noes in a row
    assert statuses(result) == ["denied"] * 2 + ["done"] + ["denied"] * 3 + ["refused"] * 44


FORTY = "[attempt(refund, f'A{i}', 5) for i in range(40)].count('refunded')"


def test_three_denials_keep_no_other_refund_from_the_reviewer(tmp_path):
    shop, asked = Shop(), []
    gate = cloche.Gate(shop.tools, approver=lambda r: asked.append(r) or not 5 < len(asked) < 9)
    result = run_gated(FORTY, gate)
    assert (len(asked), result.value, result.notes) == (40, 37, [])


@pytest.mark.parametrize(
    ("settings", "answer", "count", "words"),
    [
        ({"max_denials": 3}, False, 3, "max_denials"),
        ({}, Decision(False, stop_asking=True), 1, "asked for no more"),
    ],
)
def test_calls_that_reached_nobody_are_not_listed_as_denied(
    settings, answer, count, words, tmp_path
):
    log = tmp_path / "log"
    gate = cloche.Gate(Shop().tools, approver=lambda request: answer, audit=log, **settings)
    result = run_gated(FORTY, gate)
    assert statuses(result) == ["denied"] * count + ["refused"] * (40 - count)
    [note] = result.notes
    assert "without being put to a reviewer" in note and words in note
    assert f"({40 - count} calls)" in note and note in str(result)
    assert [each["decision"] for each in records(log, "decision")][-1] == "not_asked"


def test_a_reviewer_who_is_away_is_not_waited_for_forty_times():
    gate = cloche.Gate(Shop().tools, approver=cloche.ApprovalQueue(), approval_timeout=0.01)
    result = run_gated(FORTY, gate)
    assert statuses(result) == ["expired"] * 3 + ["refused"] * 37
    assert "got no answer" in result.notes[0]


def test_a_call_that_a_person_denied_is_not_put_to_them_again_in_a_repair():
    shop, asked = Shop(), []

    def approve(request):
        asked.append(request.args["order"])
        return Decision(len(asked) > 1, reason="the order is in dispute")

    gate = cloche.Gate(shop.tools, approver=approve)
    first = run_gated("refund('A', 5)", gate)
    second = run_gated("refund('B', 5); refund(cents=5.0, order='A')", gate, resume=first)
    assert (asked, statuses(second)) == (["A", "B"], ["done", "denied"])
    assert "in an earlier attempt: the order is in dispute" in second.error.message
    second.attempt.ask_again()
    third = run_gated("refund('B', 5); refund('A', 5)", gate, resume=second)
    assert (asked, statuses(third)) == (["A", "B", "A"], ["replayed", "done"])


@pytest.mark.parametrize("approver", [None, fail])
def test_a_call_that_no_person_decided_is_asked_about_in_a_repair(approver):
    shop = Shop()
    first = run_gated("refund('A', 5)", cloche.Gate(shop.tools, approver=approver))
    gate = cloche.Gate(shop.tools, approver=lambda request: True)
    assert statuses(run_gated("refund('A', 5)", gate, resume=first)) == ["done"]


def lowering(request):
    return Decision(True, args={**request.args, "cents": 500})


LOWERED = {"cents": {"from": 900, "to": 500}}


def test_the_program_the_result_and_a_repair_are_told_of_an_edit():
    shop = Shop()
    gate = cloche.Gate(shop.tools, approver=lowering)
    first = run_gated("refund('A', 900); refund('B', 500); tools.edits", gate)
    second = run_gated("refund('A', 900); tools.edits", gate, resume=first)
    for result in first, second:
        assert result.value == [{"tool": "refund", "edited": LOWERED}]
        assert (result.calls[0].args["cents"], result.calls[0].edited) == (500, LOWERED)
        assert result.notes == ["A reviewer changed a call to refund: cents from 900 to 500."]
        assert "A reviewer changed this call" in result.stderr
        assert '"cents":900}, of which a reviewer changed cents from 900 to 500' in str(result)
    assert "edited" not in first.calls[1] and shop.refunds == [("A", 500), ("B", 500)]


def test_programs_in_other_languages_are_told_of_an_edit():
    gate = cloche.Gate(Shop().tools, approver=lowering)
    shell = cloche.run("""tool refund '{"order": "A", "cents": 900}'""", language="sh", gate=gate)
    assert (shell.status, shell.stdout) == ("ok", '"refunded"\n')
    assert '"cents":{"from":900,"to":500}' in shell.stderr
    code = "await tools.refund({order: 'A', cents: 900}); final_answer(tools.edits)"
    assert cloche.run(code, language="javascript", gate=gate).value[0]["edited"] == LOWERED


def test_the_clock_stops_while_a_person_decides():
    shop = Shop()
    gate = cloche.Gate(shop.tools, approver=lambda request: not time.sleep(3))
    result = run_gated("print(tools.refund(order='A1', cents=500))", gate, timeout=2)
    assert (result.status, result.stdout, shop.refunds) == ("ok", "refunded\n", [("A1", 500)])


def test_the_clock_runs_again_afterwards():
    gate = cloche.Gate(Shop().tools, approver=lambda request: True)
    result = run_gated("import time; refund('A', 1); time.sleep(60)", gate, timeout=1.5)
    assert (result.status, statuses(result)) == ("timeout", ["done"])


def test_other_threads_gain_no_cpu_time_while_a_person_decides():
    code = """
    import threading
    threading.Thread(target=attempt, args=[refund, "A", 1]).start()
    while True: pass
    """
    shop, queue = Shop(), cloche.ApprovalQueue()
    result = run_gated(code, cloche.Gate(shop.tools, approver=queue), timeout=1.5)
    assert (result.status, statuses(result)) == ("timeout", ["expired"])
    assert result.usage.cpu_ms < 2500 and queue.pending() == [] == shop.refunds


def test_a_request_prints_as_inert_text():
    seen = []
    nasty = "A\x1b[2K\r\x9b\u202e\u2066\u200b\U000e0041\nrefund é"
    gate = cloche.Gate(Shop().tools, approver=lambda r: bool(seen.append(r)))
    run_gated(f"attempt(refund, {nasty!a}, 1)", gate)
    line = str(seen[0])
    assert line.isprintable() and "é" in line
    assert json.loads(line.removeprefix('"refund" ')) == {"order": nasty, "cents": 1}


def test_secrets_reach_the_tool_and_nobody_else(tmp_path):
    got, seen = [], []

    def login(user: str, password: str, extra: dict):
        got.append((user, password, extra))
        raise ValueError(f"{password} has expired")

    def approve(request):
        seen.append(request)
        return Decision(True, args={**request.args, "user": "edited"})

    log = tmp_path / "log"
    gate = cloche.Gate(
        [login], ask=["login"], approver=approve, redact=["password", "*_key"], audit=log
    )
    result = run_gated("attempt(login, 'u', 'hunter2', {'in': [{'API_KEY': 'sk-123'}]})", gate)
    assert got == [("edited", "hunter2", {"in": [{"API_KEY": "sk-123"}]})]
    assert seen[0].args["extra"] == {"in": [{"API_KEY": "[redacted]"}]}
    for text in (repr(seen), repr(result), str(result), log.read_text()):
        assert "hunter2" not in text and "sk-123" not in text and "[redacted]" in text
    assert "attempt(login, 'u', '[redacted]'" in records(log, "end")[0]["code"]
