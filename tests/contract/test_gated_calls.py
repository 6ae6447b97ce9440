"""The gate. The config's tools record what really ran."""

from contract.drivers import Http, McpStdio, Sdk, needs, only, refusal
from support.common import cli, wait_until
from support.gate import ATTEMPT
from support.mcp_client import mock_entry


def test_an_allowed_call_runs_and_a_denied_one_does_not(front):
    outcome = front.run(f"{ATTEMPT}[send(to='a'), attempt(send, to='all'), attempt(erase)]")
    assert outcome.value == ["send done", "ToolDenied", "ToolDenied"]
    assert outcome.calls == {"done": 1, "denied": 2}
    assert front.config.effects("send") == [{"to": "a"}] and not front.config.effects("erase")


def test_arguments_that_fail_the_schema_reach_no_tool(front):
    outcome = front.run(f"{ATTEMPT}[attempt(send), attempt(send, to=7), attempt(pay, cents=[])]")
    assert (outcome.value, outcome.calls) == (["ToolError"] * 3, {"invalid": 3})
    assert not front.config.effects("send") and not front.config.effects("pay")


def test_the_approver_can_approve_deny_and_edit(front):
    outcome = front.run("pay(cents=1); pay(cents=900); pay(cents=13)")
    assert outcome.calls == {"done": 2, "denied": 1}
    assert "ToolDenied" in outcome.stderr and "not this amount" in outcome.stderr
    assert "reviewer changed" in str(outcome.notes)
    assert front.config.effects("pay") == [{"cents": 1}, {"cents": 500}]


def test_a_run_that_goes_over_its_budget_ends_so_even_if_it_catches_the_error(front):
    outcome = front.run(f"{ATTEMPT}[attempt(send, to=to) for to in 'abcd'][-1]")
    assert (outcome.status, outcome.value) == ("budget", "BudgetExceeded")
    assert outcome.calls == {"done": 3, "refused": 1} and len(front.config.effects("send")) == 3


def test_a_shell_calls_through_the_same_gate(front):
    outcome = front.run("""tool send '{"to": "a"}'; tool erase""", language="sh")
    assert (outcome.status, outcome.calls) == ("error", {"done": 1, "denied": 1})


def test_a_run_and_its_calls_are_in_a_sound_audit_log(front):
    log = front.config.audited(front.run("pay(cents=1); erase()").id)
    assert [(each["event"], each.get("tool"), each.get("status")) for each in log] == [
        ("start", None, None),
        ("decision", "pay", None),
        ("call", "pay", None),
        ("outcome", "pay", "done"),
        ("outcome", "erase", "denied"),
        ("end", None, "error"),
    ]
    assert (log[1]["decision"], log[1]["reviewer"]) == ("approved", "ann")
    assert all(each["labels"] == {"team": "billing"} for each in log)
    assert cli("audit", "verify", front.config.audit).returncode == 0


def test_only_the_tool_gets_a_redacted_value(front):
    outcome = front.run("login(password='hunter2')")
    assert front.config.effects("login") == [{"password": "hunter2"}]
    for seen in (f"{outcome.fields} {outcome.text}", front.config.audit.read_text()):
        assert "[redacted]" in seen and "hunter2" not in seen


def test_the_tools_of_an_mcp_server_are_behind_the_gate(connect, tmp_path):
    front = connect(servers={"m": mock_entry(tmp_path / "received")})
    outcome = front.run("m.echo(a=1)")
    assert (outcome.status, outcome.calls) == ("ok", {"done": 1})
    assert front.config.audited(outcome.id)[1]["tool"] == "m.echo"


@needs("resume")
def test_a_resumed_run_repeats_no_effect_and_asks_nobody_again(front):
    first = front.run("pay(cents=1); 1 / 0")
    second = front.resume(first.id, "[pay(cents=1), send(to='a')]")
    assert (second.value, second.calls) == (["pay done", "send done"], {"replayed": 1, "done": 1})
    assert front.config.effects("pay") == [{"cents": 1}]
    log = front.config.audited(second.id)
    assert log[0]["resumes"] == first.id and "decision" not in [each["event"] for each in log]


@needs("resume")
def test_resuming_an_early_attempt_repeats_nothing_of_a_later_one(front):
    first = front.run("send(to='a'); 1 / 0")
    front.resume(first.id, "send(to='a'); send(to='b'); 1 / 0")
    assert front.resume(first.id, "send(to='a'); send(to='b')").calls == {"replayed": 2}
    assert front.config.effects("send") == [{"to": "a"}, {"to": "b"}]


@needs("resume")
def test_a_run_and_its_resumed_runs_share_one_budget(front):
    first = front.run("for to in 'abc': send(to=to)\n1 / 0")
    assert front.resume(first.id, "for to in 'abcd': send(to=to)").status == "budget"
    assert len(front.config.effects("send")) == 3


@needs("resume")
def test_calls_with_a_key_are_replayed_in_any_order(front):
    first = front.run("refund(order='A', cents=1); 1 / 0")
    second = front.resume(first.id, "refund(order='B', cents=2); refund(order='A', cents=1)")
    assert second.calls == {"done": 1, "replayed": 1}
    assert [each["order"] for each in front.config.effects("refund")] == ["A", "B"]
    assert "decision" not in [each["event"] for each in front.config.audited(second.id)]


@needs("resume")
def test_a_call_whose_outcome_is_unknown_asks_before_it_is_made_again(front):
    first = front.run("crash()")
    assert first.calls == {"unknown": 1} and first.notes
    second = front.resume(first.id, "crash()")
    assert [each["event"] for each in front.config.audited(second.id)][1:3] == ["decision", "call"]


@only(Sdk, McpStdio, Http)
def test_one_run_cannot_be_resumed_twice_at_once(front):
    """With MCP over HTTP the second is not refused, but waits for the first."""
    first = front.run("send(to='a'); 1 / 0")
    second = front.in_background(front.resume, first.id, "wait(); send(to='a')")
    wait_until(front.config.is_waiting, 60)
    assert refusal(front.resume, first.id, "send(to='b')")
    front.config.release()
    assert second.result().status == "ok" and front.config.effects("send") == [{"to": "a"}]


@needs("resume_unknown")
def test_resuming_an_unknown_id_runs_nothing(front):
    assert "no run is remembered" in refusal(front.resume_unknown, "send(to='a')")
    assert not front.config.effects("send")


@needs("open")
def test_the_turns_of_a_sandbox_are_a_conversation(front, box):
    front.run("send(to='a'); 1 / 0", box)
    assert front.run("send(to='a'); send(to='b')", box).calls == {"replayed": 1, "done": 1}
    # That went well, so the same call is now a new wish.
    assert front.run("send(to='a')", box).calls == {"done": 1}
    assert [each["to"] for each in front.config.effects("send")] == ["a", "b", "a"]


@needs("open")
def test_a_key_holds_for_a_whole_conversation_and_not_for_another(front, box):
    code = "refund(order='A', cents=1)"
    assert [front.run(code, box).calls for _ in range(2)] == [{"done": 1}, {"replayed": 1}]
    assert front.run(code, front.open()).calls == {"done": 1}


@needs("open", "resume")
def test_the_id_of_another_turn_as_resume_loses_no_effect(front, box):
    unrelated = front.run("1 / 0", box)
    front.run("send(to='a'); 1 / 0", box)
    assert front.resume(unrelated.id, "send(to='a')", box).calls == {"replayed": 1}


@needs("reset")
def test_a_reset_does_not_forget_an_unfinished_effect(front, box):
    front.run("send(to='a'); 1 / 0", box)
    front.reset(box)
    assert front.run("send(to='a')", box).calls == {"replayed": 1}
