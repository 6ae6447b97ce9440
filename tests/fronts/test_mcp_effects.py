"""Approvals over MCP, and what a client learns of effects when it gives up or calls again."""

import json
import re
import subprocess
import sys

import pytest

from support.common import ROOT, wait_until
from support.gate import ATTEMPT, configure, paid, records
from support.mcp_client import MODERN, YES, Client, run_id, text_of

REVISIONS = [MODERN, "2025-11-25"]
PAY_AND_WAIT = "import os, time\npay(n=1)\nwhile not os.path.exists('go'): time.sleep(0.005)"


def asking(folder, revision=MODERN, capabilities=None, **gate):
    flag = configure(folder, ask=["pay"], audit="audit.jsonl", **gate)
    return Client(flag, revision=revision, capabilities=capabilities)


def ask_again(client, code, parked, **changes):
    """Send a parked call again, with a yes to all that it asked."""
    replies = dict.fromkeys(parked["inputRequests"], YES)
    params = {"inputResponses": replies, "requestState": parked["requestState"], **changes}
    return client.answer_to(client.begin(code, **params))


@pytest.mark.parametrize("revision", REVISIONS)
def test_only_a_plain_yes_approves(revision, tmp_path):
    answers = [
        YES,
        {"action": "accept", "content": {"approve": False}},
        {"action": "accept", "content": {"approve": "true"}},
        {"action": "accept"},
        {"action": "decline", "content": {"approve": True}},
        {"action": "cancel"},
        "accept",
    ]
    code = f"{ATTEMPT}[attempt(pay, n=n, to='\\u202e') for n in range({len(answers)})]"
    with asking(tmp_path, revision, max_denials=9) as client:
        result, forms = client.run_answering(code, lambda _: answers.pop(0))
    assert "1 done, 6 denied" in text_of(result) and paid(tmp_path) == [{"n": 0, "to": "\u202e"}]
    assert forms[0]["message"] == (
        'The program wants to call "pay" {"n":0,"to":"\\u202e"}\n'
        "You are asked because the ask rule 'pay' matches."
    )
    assert records(tmp_path / "audit.jsonl", "decision")[0]["reviewer"] == "mcp-client"


@pytest.mark.parametrize("revision", REVISIONS)
def test_questions_at_the_same_time_get_their_own_answers(revision, tmp_path):
    code = f"""{ATTEMPT}from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(12).map(lambda n: attempt(pay, n=n), range(12)))"""
    with asking(tmp_path, revision, max_denials=99) as client:
        _, forms = client.run_answering(
            code, lambda text: YES if re.search(r'"n":\d*[02468]}', text) else {"action": "decline"}
        )
    assert len(forms) == 12 and sorted(each["n"] for each in paid(tmp_path)) == [0, 2, 4, 6, 8, 10]


@pytest.mark.parametrize("revision", REVISIONS)
@pytest.mark.parametrize("capabilities", [{}, {"elicitation": {"url": {}}}])
def test_with_nobody_to_ask_the_call_is_denied_for_that_reason(revision, capabilities, tmp_path):
    with asking(tmp_path, revision, capabilities) as client:
        text = client.run("pay(n=1)")
    assert "ToolDenied" in text and "nobody can be asked" in text and not paid(tmp_path)


def test_arguments_too_long_to_show_are_denied(tmp_path):
    with asking(tmp_path) as client:
        assert "too long to show" in client.run("pay(n='x' * 70_000)")


def test_a_state_cannot_be_forged_moved_or_used_twice(tmp_path):
    code = "pay(n=1); pay(n=1)"
    with asking(tmp_path) as client:
        first = client.answer_to(client.begin(code))["result"]
        state = first["requestState"]
        for forged in ("", state[:-1], state[:-1] + chr(ord(state[-1]) ^ 1), state + "A", 7):
            assert ask_again(client, code, first, requestState=forged)["error"]["code"] == -32602
        assert ask_again(client, "pay(n=2)", first)["error"]["code"] == -32602
        unanswered = ask_again(client, code, first, inputResponses={"other": YES})["result"]
        assert unanswered["inputRequests"] == first["inputRequests"] and not paid(tmp_path)

        assert "error" in ask_again(client, code, first)
        second = ask_again(client, code, unanswered)["result"]
        assert "error" in ask_again(client, code, unanswered)
        stale_reply = ask_again(client, code, unanswered, requestState=second["requestState"])
        assert stale_reply["result"]["inputRequests"] == second["inputRequests"]
        assert paid(tmp_path) == [{"n": 1}]


def test_a_call_sent_again_with_no_state_is_asked_again_and_runs_once(tmp_path):
    with asking(tmp_path) as client:
        first = client.answer_to(client.begin("pay(n=1)"))["result"]
        second = ask_again(client, "pay(n=1)", first, requestState=None)["result"]
        assert second["inputRequests"] == first["inputRequests"] and not paid(tmp_path)
        assert "error" in ask_again(client, "pay(n=1)", first)
        assert not ask_again(client, "pay(n=1)", second)["result"]["isError"]
    assert paid(tmp_path) == [{"n": 1}]


def test_a_yes_after_the_question_has_expired_does_nothing(tmp_path):
    with asking(tmp_path, approval_timeout=0.2) as client:
        parked = client.answer_to(client.begin("pay(n=1)"))["result"]
        wait_until(lambda: records(tmp_path / "audit.jsonl", "end"))
        assert "ApprovalExpired" in text_of(ask_again(client, "pay(n=1)", parked)["result"])
    with asking(tmp_path, REVISIONS[1], approval_timeout=0.2) as client:
        number = client.begin("pay(n=1)")
        question = client.next_of("elicitation/create")
        assert client.next_of("notifications/cancelled")["params"] == {"requestId": question["id"]}
        client.send(id=question["id"], result=YES)
        assert "ApprovalExpired" in text_of(client.answer_to(number)["result"])
    assert not paid(tmp_path)


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_yes_after_a_cancel_does_nothing(revision, tmp_path):
    with asking(tmp_path, revision) as client:
        number = client.begin("pay(n=1)")
        question = client.wait_for(lambda each: "id" in each)
        client.cancel(number)
        if revision == MODERN:
            assert "error" in ask_again(client, "pay(n=1)", question["result"])
        else:
            client.send(id=question["id"], result=YES)
        assert "status: ok" in client.run("1")
    assert not paid(tmp_path)


def test_a_client_that_gave_up_is_told_what_was_done_and_can_resume(tmp_path):
    with Client(configure(tmp_path, audit="audit.jsonl")) as client:
        number = client.begin(PAY_AND_WAIT)
        wait_until(lambda: paid(tmp_path) and records(tmp_path / "audit.jsonl", "outcome"))
        client.cancel(number)
        told = client.run("1")
        assert 'done: pay {"n":1}' in told
        assert wait_until(lambda: "pay" not in client.run("2"))
        cancelled = re.search(r"earlier run (run-\w+) \(cancelled\)", told)[1]
        assert "1 done, 1 replayed" in client.run("pay(n=1); pay(n=2)", resume=cancelled)
    assert paid(tmp_path) == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("cancels", [True, False])
def test_a_call_sent_again_before_its_answer_repeats_no_effect(cancels, tmp_path):
    with Client(configure(tmp_path, audit="audit.jsonl")) as client:
        first = client.begin(PAY_AND_WAIT)
        wait_until(lambda: paid(tmp_path) and records(tmp_path / "audit.jsonl", "outcome"))
        if cancels:
            client.cancel(first)
        second = client.begin(PAY_AND_WAIT)
        client.call("write_file", path="go", content="")
        text = text_of(client.answer_to(second)["result"])
        assert "1 replayed" in text and "The same request was sent before" in text
        assert paid(tmp_path) == [{"n": 1}]
        assert "1 done" in client.run(PAY_AND_WAIT)
    assert paid(tmp_path) == [{"n": 1}] * 2


def test_a_repair_that_does_not_say_resume_repeats_no_effect(tmp_path):
    with Client(configure(tmp_path)) as client:
        first = run_id(client.call("run_code", code="pay(n=1); 1 / 0"))
        unrelated = run_id(client.call("run_code", code="1"))
        assert "1 done, 1 replayed" in client.run("pay(n=1); pay(n=2); 1 / 0")
        for earlier in first, unrelated:
            assert "2 replayed" in client.run("pay(n=1); pay(n=2)", resume=earlier)
        assert "1 done" in client.run("pay(n=3)")
    assert paid(tmp_path) == [{"n": n} for n in (1, 2, 3)]


def test_a_cancel_that_crosses_the_answer_loses_nothing(tmp_path):
    with Client(configure(tmp_path)) as client:
        paying = client.begin("pay(n=1)")
        client.answer_to(paying)
        client.cancel(paying)
        telling = client.begin("1")
        assert 'done: pay {"n":1}' in text_of(client.answer_to(telling)["result"])
        client.cancel(telling)
        assert 'done: pay {"n":1}' in text_of(client.call("list_files"))
        assert "1 replayed" in client.run("pay(n=1)")
    assert paid(tmp_path) == [{"n": 1}]


def test_resuming_an_early_attempt_repeats_nothing_of_a_later_one(tmp_path):
    with asking(tmp_path) as client:
        first, _ = client.run_answering("pay(n=1); 1 / 0", lambda _: YES)
        resume = run_id(first)
        _, forms = client.run_answering("pay(n=1); pay(n=2); 1 / 0", lambda _: YES, resume=resume)
        last = client.run("pay(n=1); pay(n=2)", resume=resume)
    assert len(forms) == 1 and "2 replayed" in last and 'done: pay {"n":2}' in last
    assert paid(tmp_path) == [{"n": 1}, {"n": 2}]


@pytest.mark.once
def test_the_billing_example_is_exact_and_refunds_once():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/billing_over_mcp.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    total = sum(1000 + number * 7919 % 99_991 for number in range(0, 40_000, 100))
    assert f"400 disputed invoices come to {total} cents" in done.stdout
    assert "INV-00000 refunded\nINV-00100 ToolDenied\nINV-00200 ApprovalExpired" in done.stdout
    assert "402 calls; the same as the server's record: True" in done.stdout
    refunds = json.loads(re.search(r"refunds made: (.*)", done.stdout)[1].replace("'", '"'))
    assert refunds == [{"id": "INV-00000", "cents": 1000}]
    sizes = re.findall(r"(\d+) of tools, (\d+) of results", done.stdout)
    manual = (ROOT / "docs/evidence/performance.md").read_text()
    assert len(sizes) == 2 and all(f"{int(size):,}" in manual for pair in sizes for size in pair)


def test_the_id_of_another_run_as_resume_loses_no_effect(tmp_path):
    with Client(configure(tmp_path)) as client:
        stale = run_id(client.call("run_code", code="1 / 0"))
        client.run("pay(n=1); 1 / 0")
        client.run("1", resume=stale)
        assert "1 replayed" in client.run("pay(n=1); 1 / 0")
        assert "1 replayed" in client.run("pay(n=1)", resume=stale)
    assert paid(tmp_path) == [{"n": 1}]
