"""However a repair spells its calls, no effect happens twice."""

import sqlite3
import threading
import uuid
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

import cloche
from cloche import Decision
from support.bank import Bank, attempts, to_500
from support.common import cli_json
from support.gate import configure, run_gated, script, statuses


@pytest.mark.parametrize(
    "respelled",
    ["refund('A', 120.0)", "refund('A', 120, note='')", "refund(amount='1.2e2', order='A', pin=0)"],
)
def test_a_call_that_binds_to_the_same_arguments_is_replayed(respelled):
    bank = Bank()
    _, second = attempts(bank.gate(), "refund('A', '120.00')", respelled)
    assert (statuses(second), second.value, len(bank.paid)) == (["replayed"], "receipt 1", 1)


def test_a_value_that_the_tool_makes_afresh_does_not_tell_two_calls_apart():
    class Payment(BaseModel):
        to: str
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    def pay(payment: Payment):
        return payment.id

    first, second = attempts(cloche.Gate([pay]), *["pay({'to': 'a'})"] * 2)
    assert statuses(second) == ["replayed"]
    assert first.value == second.value == first.calls[0].args["payment"]["id"]


FRESH = "refund('A', 5, note=str(uuid.uuid4()))"


def test_a_fresh_value_is_denied_with_a_hint_that_puts_the_repair_right():
    bank = Bank()
    first, second = attempts(bank.gate(), FRESH, FRESH)
    hint = second.error.message
    assert statuses(second) == ["denied"] and "Make those earlier calls first" in hint
    quoted = hint[hint.index("{") : hint.index("}") + 1]
    third = run_gated(f"refund(**{quoted}); refund('B', 6)", bank.gate(), resume=first)
    assert (statuses(third), bank.paid) == (["replayed", "done"], [("A", 5), ("B", 6)])


def test_a_doubtful_call_asks_whatever_was_remembered_and_a_yes_makes_a_new_effect():
    bank = Bank()
    gate = bank.gate(Decision(True, remember=True))
    _, second = attempts(gate, "refund('A', 5)", "refund('B', 5); refund('C', 5)")
    assert statuses(second) == ["done", "done"] and len(set(bank.keys)) == 3
    assert len(bank.asked) == 2 and all('{"order":"A","amount":5}' in r for r in bank.asked)


def test_another_tools_effects_put_no_call_in_doubt():
    bank = Bank()
    gate = cloche.Gate([bank.tool, cloche.tool(lambda: None, name="send")], allow=["*"])
    _, second = attempts(gate, "refund('A', 5)", "send(); refund('A', 5)")
    assert statuses(second) == ["done", "replayed"]


def test_new_calls_that_are_in_flight_with_the_earlier_ones_need_no_person():
    bank, arrived = Bank(), threading.Semaphore(0)
    wait = cloche.tool(lambda: arrived.acquire(timeout=60), name="new_one_is_in", read_only=True)
    gate = cloche.Gate(
        [bank.tool, wait],
        allow=["*"],
        before_call=lambda call: arrived.release() if call.args.get("order") == "C" else None,
    )
    repair = """
import threading
new = threading.Thread(target=refund, args=["C", 5])
new.start(); new_one_is_in(); refund("B", 5); refund("A", 5); new.join()
"""
    _, second = attempts(gate, "refund('A', 5); refund('B', 5)", repair)
    assert sorted(statuses(second)) == ["done", "done", "replayed", "replayed"]
    assert [order for order, _ in bank.paid] == ["A", "B", "C"]


@pytest.mark.parametrize("amount", [900, 500])
def test_an_edited_call_matches_as_it_was_sent_and_as_it_was_edited(amount):
    bank = Bank()
    gate = bank.gate(to_500, allow=[])
    _, second = attempts(gate, "refund('A', 900)", f"refund('A', {amount})")
    assert (statuses(second), bank.paid, len(bank.asked)) == (["replayed"], [("A", 500)], 1)
    assert ("edited" in second.calls[0]) == (amount == 900)


def test_a_call_that_is_edited_into_a_done_one_is_replayed():
    bank = Bank()
    _, second = attempts(bank.gate(to_500, allow=[]), "refund('A', 900)", "refund('A', 950)")
    assert (statuses(second), bank.paid) == (["replayed"], [("A", 500)])


def test_a_call_takes_the_effect_that_was_sent_so_before_one_that_was_edited_so():
    bank, calls = Bank(), ["refund('A', 900)", "refund('A', 500)"]
    _, second = attempts(bank.gate(to_500, allow=[]), ";".join(calls), ";".join(calls[::-1]))
    assert (statuses(second), second.value) == (["replayed"] * 2, "receipt 1")


@pytest.mark.parametrize("secret", ["note='hunter2'", "pin=987654"])
def test_a_call_that_copies_redacted_from_the_prompt_is_replayed(secret):
    bank, name = Bank(), secret.partition("=")[0]
    copied = f"attempt(refund, 'A', 5, {name}='[redacted]')\n"
    first, second = attempts(bank.gate(redact=[name]), f"refund('A', 5, {secret})", copied * 2)
    assert f'"{name}":"[redacted]"' in str(first)
    assert (statuses(second), len(bank.paid)) == (["replayed", "invalid"], 1)


def test_a_call_with_another_secret_is_not_replayed():
    gate = Bank().gate(redact=["note"])
    _, second = attempts(gate, "refund('A', 5, note='one')", "refund('A', 5, note='two')")
    assert statuses(second) == ["denied"]


def test_calls_whose_keys_differ_are_different_effects_in_any_order():
    bank = Bank(key=["order"])
    _, second = attempts(bank.gate(), "refund('A', 5)", "refund('B', 5); refund('A', '5.0')")
    assert (statuses(second), len(set(bank.keys))) == (["done", "replayed"], 2)


@pytest.mark.parametrize("apart", [False, True])
def test_a_done_key_is_replayed_if_the_rest_agrees_and_asks_if_not(apart):
    bank = Bank(key=["order"])
    programs = ["refund('A', 5)", "refund('A', 5); refund('A', 5); refund('A', 6)"]
    *_, last = attempts(bank.gate(), *(programs if apart else [";".join(programs)]))
    assert (statuses(last)[-3:], bank.paid) == (["replayed", "replayed", "denied"], [("A", 5)])
    assert 'is already done (refund {"order":"A","amount":5})' in last.error.message
    again = run_gated("refund('A', 6); refund('A', 6)", bank.gate(True), resume=last)
    assert (statuses(again), len(set(bank.keys))) == (["done", "replayed"], 2)


def test_one_key_from_many_threads_is_asked_about_once_and_made_once():
    bank = Bank(key=["order"])
    code = """
    from concurrent.futures import ThreadPoolExecutor
    set(ThreadPoolExecutor(16).map(lambda _: refund('A', 900), range(32)))
    """
    result = run_gated(code, bank.gate(to_500, allow=[], budget={"calls": 1}))
    assert (result.value, bank.paid, len(bank.asked)) == (["receipt 1"], [("A", 500)], 1)


def test_a_key_that_a_hook_or_a_reviewer_changes_is_looked_up_again():
    def correct(request):
        return Decision(len(bank.asked) < 3, args={**request.args, "order": "A"})

    bank = Bank(key=["order"])
    gate = bank.gate(
        correct,
        allow=[],
        before_call=lambda call: call.args.update(order=call.args["order"].upper()),
    )
    result = run_gated("refund('A', 5); refund('a', 5); refund('typo', 6)", gate)
    assert (statuses(result), bank.paid) == (["done", "replayed", "denied"], [("A", 5)])
    assert "same key" in bank.asked[2]


@pytest.mark.parametrize("traits", [{"key": ["ordre"]}, {"key": ["order"], "read_only": True}])
def test_a_key_that_cannot_work_is_an_error(traits):
    with pytest.raises(cloche.ConfigError, match="key: "):
        cloche.Gate([Bank(irreversible=False, **traits).tool])


def wrapped(cause):
    error = RuntimeError("the payment failed")
    error.__context__ = cause
    return error


@pytest.mark.parametrize(
    ("fault", "irreversible"),
    [
        (wrapped(TimeoutError()), False),
        (wrapped(wrapped(ConnectionResetError())), False),
        (KeyError("receipt"), True),
    ],
)
def test_an_unknown_effect_is_not_repeated_by_a_retry_or_by_a_repair(fault, irreversible):
    bank = Bank(fault, irreversible=irreversible)
    retry = "attempt(refund, 'A', 5); attempt(refund, 'A', '5.0'); refund('B', 5)"
    first, second = attempts(bank.gate(), retry, retry)
    assert statuses(first) == ["unknown", "denied", "done"]
    assert (statuses(second), len(bank.paid)) == (["denied", "denied", "replayed"], 2)
    third = run_gated("refund('A', 5)", bank.gate(True), resume=first)
    assert statuses(third) == ["done"] and bank.keys[2] == bank.keys[0]


def test_a_tool_that_says_not_done_is_tried_again_with_the_same_key():
    bank = Bank(None, cloche.NotDone("closed"))
    first, second = attempts(bank.gate(), *["refund('A', 5); refund('A', 5)"] * 2)
    assert (statuses(first), statuses(second)) == (["done", "failed"], ["replayed", "done"])
    assert bank.keys[0] != bank.keys[1] == bank.keys[2]


def test_a_retry_that_is_not_done_leaves_the_first_try_unknown():
    bank = Bank(TimeoutError(), cloche.NotDone("busy"))
    *_, last = attempts(bank.gate(True), *["refund('A', 5)"] * 3)
    assert statuses(last) == ["done"] and len(bank.asked) == 2


@pytest.mark.parametrize("key", [None, ["order"]])
def test_an_idempotent_tool_is_retried_as_it_was_allowed_with_the_same_key_and_no_person(key):
    bank = Bank(TimeoutError(), TimeoutError(), idempotent=True, key=key)
    gate = bank.gate(to_500, allow=[])
    _, second = attempts(gate, "attempt(refund, 'A', 900); refund('A', 900)", "refund('A', 900)")
    assert (statuses(second), bank.paid) == (["done"], [("A", 500)] * 3)
    assert (len(set(bank.keys)), len(bank.asked)) == (1, 1)


def test_a_calls_key_differs_between_runs_and_it_knows_its_run():
    def probe(call: cloche.Call):
        return [call.key, call.run, call.labels]

    first, second = (cloche.run("probe()", tools=[probe], labels={"user": "u1"}) for _ in range(2))
    assert first.value[0] != second.value[0] and first.value[1:] == [first.id, {"user": "u1"}]


def test_a_call_whose_result_was_lost_is_not_made_again_by_a_retry():
    made = []
    gate = cloche.Gate([cloche.tool(lambda: made.append(1) or object(), name="pay")])
    first, second = attempts(gate, *["attempt(pay); attempt(pay)"] * 2)
    assert (statuses(first), statuses(second)) == (["done", "denied"], ["replayed", "denied"])
    assert made == [1]


@pytest.mark.parametrize(("code", "expected"), [(1, ["unknown", "denied"]), (75, ["failed"] * 2)])
def test_a_host_command_gets_the_key_and_says_not_done_by_its_exit_code(code, expected, tmp_path):
    script(tmp_path / "wire", f'echo "$CLOCHE_CALL_KEY" >> keys; exit {code}')
    wire = {"command": ["./wire"], "irreversible": True, "key": ["order"]}
    flag = configure(tmp_path, {"wire": wire}, allow=["wire"])
    result = cli_json("run", flag, "-c", "try: wire(order=1)\nexcept ToolError: wire(order=1)")
    assert [call["status"] for call in result["calls"]] == expected
    [key] = set((tmp_path / "keys").read_text().split())
    assert len(key) == 32


def test_an_inline_tool_can_use_a_connection_that_belongs_to_the_callers_thread():
    database = sqlite3.connect(":memory:")

    @cloche.tool(inline=True)
    def double(n: Decimal):
        yield from database.execute("select ? * 2", [int(n)])

    code = "from concurrent.futures import *; list(ThreadPoolExecutor().map(double, range(3)))"
    assert cloche.run(code, tools=[double]).value == [[[0]], [[2]], [[4]]]
    with cloche.Pool(size=1, tools=[double]) as pool:
        assert [each.value for each in pool.map(["double(4)"])] == [[[8]]]
    database.close()
