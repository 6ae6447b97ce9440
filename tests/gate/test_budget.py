import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from support.common import SDK_ENV
from support.gate import Shop, run_gated, statuses

FOUR_HUNDRED = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(100) as pool:
    answers = list(pool.map(lambda i: attempt(send, str(i)), range(400)))
answers.count("BudgetExceeded")
"""


@pytest.mark.parametrize("budget", [{"calls": 25}, {"daily": {"calls": 25}}])
def test_a_budget_of_25_admits_exactly_25_of_400_parallel_calls(budget, tmp_path):
    shop = Shop()
    gate = cloche.Gate(shop.tools, budget=budget, state=tmp_path / "state", audit=tmp_path / "log")
    result = run_gated(FOUR_HUNDRED, gate)
    assert (len(shop.sent), result.value) == (25, 375)
    assert (statuses(result).count("done"), statuses(result).count("refused")) == (25, 375)


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        ({"calls": 2}, ["done", "done", "refused", "refused", "refused"]),
        ({"cost": 13}, ["done", "done", "refused", "done", "done"]),
        ({"irreversible": 1}, ["done", "done", "refused", "done", "done"]),
        ({"per_tool": {"send": 1}}, ["done", "done", "done", "refused", "done"]),
        ({"per_tool": {"*nd": 2}}, ["done", "done", "refused", "refused", "done"]),
        ({"calls": 0}, ["refused"] * 5),
    ],
)
def test_each_kind_of_limit_refuses_before_the_call(budget, expected):
    shop = Shop()
    code = """
    attempt(send, 'a'), attempt(refund, 'A', 1), attempt(refund, 'B', 1)
    attempt(send, 'b'), attempt(lookup, 'A')
    """
    result = run_gated(code, cloche.Gate(shop.tools, allow=["*"], budget=budget))
    assert statuses(result) == expected
    assert len(shop.sent) + len(shop.refunds) == expected[:4].count("done")
    assert (result.status, result.exit_code) == ("budget", 0)
    assert "would be exceeded" in result.notes[0]


def test_spending_all_of_a_budget_is_not_hitting_it_and_fractions_add_up():
    tick = cloche.tool(lambda n: n, name="tick", cost=0.1)
    gate = cloche.Gate([tick], budget={"cost": 0.3, "calls": 3})
    for _ in range(2):
        assert run_gated("tick(1), tick(2), tick(3)", gate).status == "ok"


def test_a_run_that_hit_its_budget_says_so_whatever_it_does_next():
    gate = cloche.Gate(Shop().tools, budget={"calls": 0})
    assert run_gated("attempt(send, 'a'); final_answer(1)", gate).status == "budget"
    assert run_gated("send('a')", gate).error.type == "BudgetExceeded"


@pytest.mark.parametrize("budget", [{"irreversible": 1}, {"daily": {"irreversible": 1}}])
def test_a_call_that_is_denied_costs_nothing_and_makes_room_for_one_behind_it(budget, tmp_path):
    shop, second_has_come = Shop(), threading.Event()

    def approve(request):
        return second_has_come.wait(30) and bool(asked.append(1) or len(asked) == 2)

    def count(call):
        arrived.append(1)
        if len(arrived) == 2:
            second_has_come.set()

    asked, arrived = [], []
    gate = cloche.Gate(
        shop.tools, approver=approve, before_call=count, budget=budget, state=tmp_path / "state"
    )
    code = """
    from concurrent.futures import ThreadPoolExecutor
    sorted(ThreadPoolExecutor(2).map(lambda order: attempt(refund, order, 1), "AB"))
    """
    result = run_gated(code, gate)
    assert (result.status, result.value) == ("ok", ["ToolDenied", "refunded"])


def test_nobody_is_asked_about_a_call_that_the_budget_refuses():
    asked = []
    gate = cloche.Gate(Shop().tools, approver=asked.append, budget={"irreversible": 0})
    assert (run_gated("attempt(refund, 'A', 1)", gate).value, asked) == ("BudgetExceeded", [])


def test_a_callback_is_warned_near_a_limit_and_can_raise_it():
    shop, events = Shop(), []

    async def on_budget(event):
        events.append((event.key, event.used, event.limit, event.exceeded))
        return 7 if event.exceeded and event.limit == 5 else None

    gate = cloche.Gate(shop.tools, budget={"calls": 5}, on_budget=on_budget)
    run_gated("for i in range(10): attempt(send, str(i))", gate)
    assert len(shop.sent) == 7
    assert events == [
        ("calls", 4, 5, False),
        ("calls", 5, 5, True),
        ("calls", 6, 7, False),
        ("calls", 7, 7, True),
    ]


def test_a_callback_that_fails_raises_no_limit():
    shop = Shop()
    gate = cloche.Gate(shop.tools, budget={"calls": 1}, on_budget=lambda event: 1 / 0)
    assert statuses(run_gated("send('a'); send('b')", gate)) == ["done", "refused"]


SPENDER = """
import sys, cloche
def send(n): print("sent", flush=True)
gate = cloche.Gate([send], budget={"daily": {"calls": 50}}, state=sys.argv[1])
cloche.run("for n in range(20): send(n)", gate=gate)
"""


def test_daily_counts_are_shared_between_processes_and_outlast_them(tmp_path):
    def spend(_):
        command = [sys.executable, "-c", SPENDER, tmp_path / "state"]
        return subprocess.check_output(command, env=SDK_ENV).count(b"sent")

    assert spend(0) == 20
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(spend, range(4))) == 30
    assert spend(0) == 0


def test_a_daily_budget_of_runs_refuses_a_run_before_it_starts_but_not_a_repair(tmp_path):
    gate = cloche.Gate(budget={"daily": {"runs": 1}}, state=tmp_path / "state")
    first = run_gated("1 / 0", gate)
    assert run_gated("print('again')", gate, resume=first).stdout == "again\n"
    refused = run_gated("print('more')", gate)
    assert (refused.status, refused.stdout, refused.exit_code) == ("budget", "", 126)
    assert run_gated("print('more')", gate, resume=refused).status == "budget"


STATE_VERSION_1 = (
    '{"version":1,"day":"%s","used":{"calls":9,"cost_billionths":9000000000,"irreversible":0,'
    '"model_turns":0,"runs":4,"per_tool":{"send":9}}}\n'
)


@pytest.mark.parametrize(("day", "left"), [("2020-01-01", 10), ("2999-01-01", 1)])
def test_counts_start_afresh_on_a_later_day_and_never_on_an_earlier_one(day, left, tmp_path):
    shop, state = Shop(), tmp_path / "state"
    state.write_text(STATE_VERSION_1 % day)
    gate = cloche.Gate(shop.tools, budget={"daily": {"per_tool": {"send": 10}}}, state=state)
    run_gated("for i in range(12): attempt(send, str(i))", gate)
    assert len(shop.sent) == left
    assert json.loads(state.read_text())["used"]["per_tool"] == {"send": 10}


@pytest.mark.parametrize(
    "text", ["{", '{"version":2}', (STATE_VERSION_1 % "2999-01-01").replace(":9,", ":-9,")]
)
def test_counts_that_cannot_be_read_are_not_taken_for_zero(text, tmp_path):
    state = tmp_path / "state"
    state.write_text(text)
    gate = cloche.Gate(Shop().tools, budget={"daily": {"calls": 5}}, state=state)
    with pytest.raises(cloche.ConfigError, match="state file"):
        run_gated("send('a')", gate)
    assert state.read_text() == text


def test_a_call_is_refused_if_the_counts_become_unreadable(tmp_path):
    shop, state = Shop(), tmp_path / "state"
    spoil = cloche.tool(lambda: state.write_text("{"), name="spoil")
    gate = cloche.Gate([*shop.tools, spoil], budget={"daily": {"calls": 5}}, state=state)
    result = run_gated("spoil(); send('a')", gate)
    assert (statuses(result), shop.sent) == (["done", "refused"], [])
    assert "state file" in result.notes[0]


def test_a_run_that_ends_while_a_call_waits_gives_its_daily_charge_back(tmp_path):
    queue, state = cloche.ApprovalQueue(), tmp_path / "state"
    asked = cloche.tool(lambda: len(queue.pending(wait=30)), name="asked", cost=0)
    gate = cloche.Gate(
        [*Shop().tools, asked], approver=queue, budget={"daily": {"cost": 50}}, state=state
    )
    code = "import threading; threading.Thread(target=refund, args=['A', 1]).start()\n"
    assert run_gated(code + "final_answer(asked())", gate).value == 1
    assert json.loads(state.read_text())["used"]["cost_billionths"] == 0
