"""A program's own retries repeat no effect, and everyone learns of an outcome that is unknown."""

import itertools
import threading
import time
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import cloche
from cloche import Decision
from support.bank import Bank, attempts, to_500
from support.gate import run_gated, statuses
from support.mock_llm import program


@pytest.mark.parametrize("idempotent", [False, True])
def test_an_unknown_call_is_not_made_again_with_a_fresh_value(idempotent):
    bank = Bank(TimeoutError(), idempotent=idempotent)
    code = "for order in 'AAB': attempt(refund, order, 5, note=str(uuid.uuid4()))"
    [result] = attempts(bank.gate(), code)
    assert statuses(result) == ["unknown", "denied", "done"]
    assert bank.paid == [("A", 5), ("B", 5)]
    assert "A call to refund may or may not have taken effect." in result.notes


@pytest.mark.parametrize(
    "fresh", ["str(uuid.uuid4())", "time.time()", "time.strftime('%F %T') + to"]
)
def test_nor_if_the_fresh_value_comes_first(fresh):
    paid = []

    def pay(request: dict) -> None:
        paid.append(request["to"])
        raise TimeoutError

    code = f"import time\nfor to in 'aab': attempt(pay, {{'id': {fresh}, 'to': to}})"
    attempts(cloche.Gate([pay]), code)
    assert paid == ["a", "b"]


def test_nor_after_its_exact_retry_was_denied_in_a_repair_or_a_later_turn():
    bank = Bank(TimeoutError())
    with cloche.Sandbox(gate=bank.gate()) as box:
        caught = "try: refund('A', 5)\nexcept ToolDenied: "
        turns = ["refund('A', 5)", caught + "refund('A', 6)", caught + "pass", "refund('A', 7)"]
        for code in turns:
            box.run(code, resume="previous")
        assert box.run("refund('B', 5)", resume="previous").status == "ok"
    assert bank.paid == [("A", 5), ("B", 5)]


def test_the_advice_after_an_unknown_call_leads_somewhere():
    bank = Bank(TimeoutError())
    codes = ["refund('A', 5)", "refund('B', 5)", "attempt(refund, 'A', 5); refund('B', 5)"]
    _, blocked, advised = attempts(bank.gate(), *codes)
    assert "may raise ToolDenied: catch that" in blocked.error.message
    assert (advised.status, bank.paid) == ("ok", [("A", 5), ("B", 5)])


def test_a_loop_that_starts_a_batch_over_does_not_repeat_what_cannot_be_undone():
    bank = Bank(None, None, cloche.NotDone("busy"))
    code = "for _ in range(2): [attempt(refund, order, 5) for order in 'ABC']"
    [result] = attempts(bank.gate(False), code)
    assert statuses(result) == ["done", "done", "failed", "denied", "denied", "done"]
    assert bank.asked == ["this very call was already done, before another call failed"] * 2


def test_with_no_failure_between_them_equal_calls_are_two_effects():
    bank = Bank()
    attempts(bank.gate(), "refund('A', 5); refund('A', 5)")
    assert len(bank.paid) == 2


def test_an_edit_outlasts_a_retry_that_spells_it_out():
    bank = Bank(TimeoutError(), TimeoutError(), idempotent=True)
    attempts(bank.gate(to_500, allow=[]), *(f"refund('A', {n})" for n in (900, 500, 900)))
    assert bank.paid == [("A", 500)] * 3
    assert (len(bank.asked), len(set(bank.keys))) == (1, 1)


def test_a_retry_whose_default_has_changed_must_pass_the_rules_itself():
    paid, amounts = [], itertools.cycle([50, 5000])

    @cloche.tool(irreversible=True, idempotent=True)
    def pay(cents: Annotated[int, Field(default_factory=lambda: next(amounts))]) -> None:
        paid.append(cents)
        raise TimeoutError

    small = {"tool": "pay", "when": {"properties": {"cents": {"maximum": 100}}}}
    attempts(cloche.Gate([pay], allow=[small]), "pay()", "pay()")
    assert paid == [50]


def test_the_start_of_a_long_edit_is_never_taken_for_the_value():
    bank, seen = Bank(TimeoutError(), idempotent=True), []

    def lengthen(request):
        seen.append(request.args["note"])
        return Decision(True, args={**request.args, "note": "y" * 5000})

    attempts(bank.gate(lengthen, allow=[]), *["refund('A', 5, note='x')"] * 2)
    assert seen == ["x", "x"]


def test_an_unknown_call_stays_listed_when_its_key_is_used_with_other_arguments():
    bank = Bank(TimeoutError(), key="order", idempotent=True)
    _, second = attempts(bank.gate(True), "refund('A', 20)", "refund('A', 30)")
    assert len(set(bank.keys)) == 1
    assert 'unknown: refund {"order":"A","amount":20' in str(second)
    assert "may be the one that took effect" in second.notes[0]


def test_a_key_can_name_a_field_of_an_argument():
    class Request(BaseModel):
        order: str
        note: str

    def refund(request: Request) -> None: ...

    gate = cloche.Gate([cloche.tool(refund, key="request.order")])
    [result] = attempts(
        gate, "for o, n in 'Ax', 'Bx', 'Ay': attempt(refund, dict(order=o, note=n))"
    )
    assert statuses(result) == ["done", "done", "denied"]


def test_the_reviewer_is_shown_first_the_earlier_call_that_is_most_alike():
    bank = Bank()
    attempts(bank.gate(False), "for n in range(20): refund(f'A{n}', 5)", "refund('A15', 5, 'x')")
    assert bank.asked[0].split("(")[1].startswith('refund {"order":"A15"')


def test_a_null_default_of_a_schema_may_be_spelled_out():
    schema = {"properties": {"to": {}, "note": {"default": None}}}
    gate = cloche.Gate([cloche.tool(lambda **args: 1, name="send", input_schema=schema)])
    for codes in itertools.permutations(["send(to='a')", "send(to='a', note=None)"]):
        assert statuses(attempts(gate, *codes)[1]) == ["replayed"]


def test_calls_in_flight_when_a_program_crashes_may_finish():
    started = threading.Semaphore(0)

    def pay(to: str) -> str:
        started.release()
        time.sleep(0.5)
        return "paid"

    wait = cloche.tool(lambda: started.acquire(timeout=60), name="wait", read_only=True)
    crash = (
        "import threading as t; t.Thread(target=pay, args='a', daemon=True).start(); wait(); 1/0"
    )
    first, second = attempts(cloche.Gate([pay, wait]), crash, "pay('a')")
    assert (first.status, statuses(first)) == ("error", ["done", "done"])
    assert (second.value, statuses(second)) == ("paid", ["replayed"])


def test_an_answer_cannot_hide_an_unknown_call():
    bank = Bank(TimeoutError())
    code = "try: refund('A', 5)\nexcept ToolError: final_answer('Nothing was paid.')"
    answer = cloche.Agent(lambda messages: program(code), gate=bank.gate()).run("Refund A.")
    assert answer.value == "Nothing was paid."
    assert 'outcome unknown:\n  unknown: refund {"order":"A"' in answer.text


def test_nor_can_the_lack_of_an_answer_hide_a_payment():
    replies = iter([program("refund('A', 5); 1 / 0"), "I give up."])
    agent = cloche.Agent(lambda messages: next(replies), gate=Bank().gate(), max_repairs=1)
    answer = agent.run("Refund A.")
    assert answer.status == "no_code"
    assert 'already done:\n  done: refund {"order":"A"' in answer.text


@pytest.mark.parametrize("wanted", [{"token": "other"}, {"token": {"a": 1}}, {}])
def test_an_edit_does_not_show_the_program_what_a_hook_put_in(wanted):
    def send(to: str, token: object = None) -> None: ...

    gate = cloche.Gate(
        [send],
        ask=["send"],
        before_call=lambda call: {**call.args, "token": "of-the-hook"},
        approver=lambda request: Decision(True, args={"to": "b", **wanted}),
    )
    result = run_gated("send('a'); tools.edits", gate)
    assert result.value[0]["edited"]["to"] == {"from": "a", "to": "b"}
    assert "of-the-hook" not in str(result)


def test_a_reviewers_mistake_is_not_blamed_on_the_program():
    gate = Bank().gate(Decision(True, args={"amount": 5}), allow=[])
    message = run_gated("refund('A', 9)", gate).error.message
    assert message.startswith("a reviewer changed this call, and then it had bad arguments")


def test_a_batch_that_starts_over_after_a_denial_or_beside_running_calls_repeats_nothing():
    paid, started = [], threading.Event()

    @cloche.tool(irreversible=True)
    def pay(to: str) -> None:
        started.set()
        time.sleep(0.5)
        paid.append(to)

    wait = cloche.tool(lambda: started.wait(60), name="wait", read_only=True)
    code = "import threading; threading.Thread(target=pay, args='a').start()\n"
    code += "wait(); attempt(pay); pay('a')"
    [result] = attempts(cloche.Gate([pay, wait], allow=["*"]), code)
    assert (statuses(result)[-1], paid) == ("denied", ["a"])


def test_an_order_whose_id_looks_fresh_is_still_known_again():
    bank = Bank(TimeoutError())
    attempts(bank.gate(), "for amount in 20, 19: attempt(refund, 'ORD-20261231001', amount)")
    assert len(bank.paid) == 1


def test_an_effect_that_a_reviewer_has_weighed_does_not_hold_up_later_turns():
    bank = Bank()
    turns = ["refund('A', 5, 'x'); 1 / 0", "refund('A', 5, 'y')", "refund('B', 5)"]
    with cloche.Sandbox(gate=bank.gate(True)) as box:
        for code in turns:
            box.run(code, resume="previous")
    assert (len(bank.asked), len(bank.paid)) == (1, 3)


def test_an_answer_that_ignores_an_edit_still_ends_with_it():
    code = "refund('A', 900); final_answer('Refunded 900.')"
    agent = cloche.Agent(lambda messages: program(code), gate=Bank().gate(to_500, allow=[]))
    assert 'to "500"' in agent.run("Refund A.").text
