import pytest

import cloche
from support.gate import Shop, run_gated, statuses

LARGE = {"tool": "refund", "when": {"properties": {"cents": {"minimum": 1000}}}}


def test_with_no_rule_only_an_irreversible_tool_asks_and_with_no_approver_that_denies():
    shop = Shop()
    result = run_gated("lookup('A'); send('a'); refund('A', 5); send('b')", cloche.Gate(shop.tools))
    assert (shop.sent, shop.refunds) == (["a"], [])
    assert statuses(result) == ["done", "done", "denied"]
    assert result.error.type == "ToolDenied"
    assert "irreversible" in result.error.message and "no approver" in result.error.message


@pytest.mark.parametrize(
    ("rules", "outcome", "asked"),
    [
        ({"allow": ["refund"]}, "refunded", 0),
        ({"allow": ["re*"], "ask": ["*fund"]}, "refunded", 1),
        ({"allow": ["refund"], "ask": ["refund"], "deny": ["ref?nd"]}, "ToolDenied", 0),
        ({"allow": ["refund"], "deny": ["other.*"]}, "refunded", 0),
    ],
)
def test_deny_beats_ask_and_ask_beats_allow(rules, outcome, asked):
    shop, requests = Shop(), []
    gate = cloche.Gate(shop.tools, approver=lambda r: not requests.append(r), **rules)
    assert run_gated("attempt(refund, 'A', 5)", gate).value == outcome
    assert (len(requests), len(shop.refunds)) == (asked, outcome == "refunded")


def test_a_rule_can_look_at_the_arguments():
    shop = Shop()
    gate = cloche.Gate(shop.tools, allow=["refund"], deny=[LARGE])
    code = "[attempt(refund, 'A', c) for c in (999, 1000, 1000.0, 10**30, 10**5000, -10**5000)]"
    assert run_gated(code, gate).value == ["refunded", *["ToolDenied"] * 4, "refunded"]


@pytest.mark.parametrize(
    ("when", "value"),
    [
        ({"minimum": 1000}, "float('nan')"),
        ({"type": "string", "pattern": "^/etc"}, "b'/etc/passwd'"),
        ({"const": "root"}, "b'root'"),
        ({"pattern": "^/etc"}, "'/etc/\\ud83d' '\\ude00'"),
        ({"pattern": "^(a+)+$"}, "'a' * 60 + '!'"),
    ],
)
def test_arguments_that_defy_a_rule_neither_slip_past_it_nor_get_in_by_it(when, value):
    ran = []
    tools = [cloche.tool(lambda x: ran.extend([x]), name="act", irreversible=True)]
    rule = {"tool": "act", "when": {"properties": {"x": when}}}
    for rules in ({"allow": ["act"], "deny": [rule]}, {"allow": [rule]}):
        result = run_gated(f"attempt(act, {value})", cloche.Gate(tools, **rules))
        assert (result.value, ran) == ("ToolDenied", [])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"deny": ["refnud"]}, "deny: there is no tool named 'refnud'; did you mean 'refund'"),
        ({"ask": "refund"}, 'ask: "refund" is not a list'),
        ({"ask": [{"tool": "refund", "whne": {}}]}, "did you mean 'when'"),
        ({"ask": [{"tool": "refund", "when": {"cents": 5}}]}, "'cents' is not a schema keyword"),
        ({"ask": [{"tool": "refund", "when": {"properties": {"cnets": {}}}}]}, "no argument named"),
        ({"deny": [{"tool": "refund", "when": {"required": ["cnets"]}}]}, "no argument named"),
        ({"deny": [{"tool": "*", "when": {"not": {"format": "email"}}}]}, "'format' is not"),
        ({"deny": [{"tool": "*", "when": {"pattern": "("}}]}, "not a regular expression"),
        ({"deny": [{"tool": "*", "when": {"minimum": "5"}}]}, 'minimum: "5" is not'),
        ({"deny": [{"tool": "*", "when": {"$ref": "other.json"}}]}, "a schema within this one"),
        ({"budget": {"call": 5}}, "budget: unknown key 'call'; did you mean 'calls'"),
        ({"budget": {"calls": -1}}, "calls: -1 is not a whole number"),
        ({"budget": {"runs": 1}}, 'belongs under "daily"'),
        ({"budget": {"per_tool": {"sned": 1}}}, "no tool named 'sned'"),
        ({"budget": {"daily": {"calls": 1}}}, 'needs "state"'),
        ({"health": {"stuck": "halt"}}, '"halt" is not "log", "ask" or "stop"'),
        ({"approver": 5}, "approver: it must be"),
        ({"approval_timeout": 0}, "approval_timeout: 0 is not a time"),
        ({"before_call": "x"}, "before_call must be a function"),
        ({"aprover": "terminal"}, "did you mean 'approver'"),
    ],
)
def test_a_wrong_setting_is_named_when_the_gate_is_made(settings, words):
    with pytest.raises(cloche.ConfigError) as caught:
        cloche.Gate(Shop().tools, **settings)
    assert words in str(caught.value)


def test_a_gate_is_not_changed_by_later_changes_to_what_it_was_given():
    shop, deny = Shop(), ["send"]
    gate = cloche.Gate(shop.tools, deny=deny)
    deny.clear()
    assert run_gated("attempt(send, 'a')", gate).value == "ToolDenied"


def test_a_keyword_that_cannot_be_checked_leaves_a_tool_usable():
    odd = [{"format": "x"}, {"not": {"x-odd": 1}}, {"$ref": "https://x.test"}]
    odd += [{"oneOf": [{"format": "a"}, {"format": "b"}]}, {"type": "any"}, {"minLength": "2"}]
    schema = {"properties": {"x": {"allOf": odd}, "n": {"type": "integer"}}, "x-extra": True}
    echo = cloche.tool(lambda **args: args, name="echo", input_schema=schema)
    result = run_gated("attempt(echo, x='a'), attempt(echo, x='a', n='1')", cloche.Gate([echo]))
    assert result.value == [{"x": "a"}, "ToolError"]


def test_before_call_changes_arguments_which_are_checked_again_and_then_approved():
    shop, asked = Shop(), []
    changes = {"A": 7, "B": 5000, "C": "many"}

    async def rewrite(call):
        assert (call.tool, call.labels) == ("refund", {"user": "u1"})
        return {**call.args, "cents": changes[call.args["order"]]}

    gate = cloche.Gate(
        shop.tools, deny=[LARGE], before_call=rewrite, approver=lambda r: not asked.append(r.args)
    )
    result = run_gated("[attempt(refund, o, 1) for o in 'ABC']", gate, labels={"user": "u1"})
    assert result.value == ["refunded", "ToolDenied", "ToolError"]
    assert (asked, shop.refunds) == ([{"order": "A", "cents": 7}], [("A", 7)])
    assert result.calls[0]["args"] == {"order": "A", "cents": 7}


def test_a_before_call_that_raises_stops_the_call():
    def veto(call):
        raise PermissionError("not on Sundays")

    shop = Shop()
    result = run_gated("send('a')", cloche.Gate(shop.tools, before_call=veto))
    assert (shop.sent, result.error.type) == ([], "ToolDenied")
    assert "not on Sundays" in result.error.message


def test_after_call_redacts_a_result_by_returning_another_or_in_place():
    for hook in (lambda call, r: {**r, "cents": 0}, lambda call, r: r.update(cents=0)):
        gate = cloche.Gate(Shop().tools, after_call=hook)
        assert run_gated("lookup('A')", gate).value == {"order": "A", "cents": 0}


def test_an_after_call_that_fails_withholds_the_result_even_on_replay():
    def broken(call, result):
        raise KeyError(result)

    shop = Shop()
    first = run_gated("send('a')", cloche.Gate(shop.tools, after_call=broken))
    second = run_gated("send('a')", cloche.Gate(shop.tools), resume=first)
    assert (statuses(first), statuses(second), shop.sent) == (["done"], ["replayed"], ["a"])
    for result in (first, second):
        assert "withheld" in result.error.message and "message 1" not in str(result)
