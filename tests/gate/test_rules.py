"""A rule judges what the tool gets, and no spelling gets a call past it."""

import datetime
import functools
import json
import os
from decimal import Decimal
from typing import Annotated, Any, Literal, Optional

import pytest
from pydantic import AfterValidator, BaseModel, TypeAdapter

import cloche
from support.common import cli_json
from support.gate import Shop, configure, paid, records, run_gated, script, statuses

UP_TO_100 = {"tool": "pay", "when": {"properties": {"amount": {"maximum": 100}}}}


def rule(when, tool="act"):
    return {"tool": tool, "when": {"properties": {"x": when}}}


def acting(hint=Any, **traits):
    def act(x):
        return "ran"

    act.__annotations__["x"] = hint
    return cloche.tool(act, irreversible=True, **traits)


def matches(when, call, tool=None):
    """Return whether the rule lets the call in as an allow, and stops it as a deny or an ask."""
    tools = [tool or acting(input_schema={"type": "object"})]
    gates = [{"allow": [when]}, {"allow": ["*"], "deny": [when]}, {"allow": ["*"], "ask": [when]}]
    allow, deny, ask = (statuses(run_gated(call, cloche.Gate(tools, **each))) for each in gates)
    assert deny == ask
    return allow == ["done"], deny == ["denied"]


@pytest.mark.parametrize(
    ("amount", "is_paid"),
    [
        ("'999999'", False),
        ("' 1e3 '", False),
        ("'1_000'", False),
        ("'100.0000000000000000000001'", False),
        ("'1e999999'", False),
        ("'NaN'", False),
        ("'100.00'", True),
        ("'1E+2'", True),
        ("'0.1e-999'", True),
        ("99.5", True),
    ],
)
def test_a_decimal_is_compared_as_the_number_that_it_is(amount, is_paid):
    got = []

    @cloche.tool(irreversible=True)
    def pay(to: str, amount: Decimal):
        got.append(amount)

    run_gated(f"pay('a', {amount})", cloche.Gate([pay], allow=[UP_TO_100]))
    assert got == ([Decimal(str(eval(amount)))] if is_paid else [])


@pytest.mark.parametrize(
    ("when", "fitting", "other"),
    [
        ({"const": 120}, "120.00", "120.000000000000000001"),
        ({"enum": [0.1, 5]}, "0.10", "0.100000000000000001"),
        ({"const": 0}, "-0.00", "1e-400"),
        ({"multipleOf": 0.01}, "12.30", "12.301"),
        ({"multipleOf": 25}, "1e3", "1e1"),
        ({"exclusiveMinimum": -5}, "-4.99", "-5.0"),
        ({"type": "integer"}, "7.0", "7.000000000000000000001"),
    ],
)
def test_each_keyword_for_numbers_takes_a_decimal(when, fitting, other):
    gate = cloche.Gate([acting(Decimal)], allow=[rule(when)])
    result = run_gated(f"attempt(act, {fitting!r}); attempt(act, {other!r})", gate)
    assert statuses(result) == ["done", "denied"]


def test_a_program_cannot_pass_off_a_map_as_a_decimal():
    gate = cloche.Gate([acting()], allow=[rule({"maximum": 100})])
    forged = json.dumps({"x": {"$cloche": "decimal", "data": "1"}})
    assert statuses(cloche.run(f"tool act '{forged}'", language="sh", gate=gate)) == ["invalid"]


@pytest.mark.parametrize("hint", [int, Decimal])
def test_a_default_is_judged_and_everyone_sees_the_one_value(hint, tmp_path):
    got, asked, hooked, log = [], [], [], tmp_path / "log"

    def pay(to: str, amount: hint = hint(5000)):  # noqa: B008
        got.append(amount)

    gate = cloche.Gate(
        [cloche.tool(pay, irreversible=True)],
        allow=[UP_TO_100],
        approver=lambda request: not asked.append(request.args),
        before_call=lambda call: hooked.append(call.args),
        audit=log,
    )
    result = run_gated("pay('a')", gate)
    bound = {"to": "a", "amount": 5000 if hint is int else "5000"}
    assert asked == hooked == [result.calls[0].args] == [records(log, "call")[0]["args"]] == [bound]
    assert got == [5000] and type(got[0]) is hint


def test_a_model_is_not_shown_a_default_or_what_a_hook_added():
    def send(to: str, token: str = "default-secret", tenant: str = ""):
        if to == "b":
            raise ValueError("no")

    gate = cloche.Gate([send], before_call=lambda call: call.args.update(tenant="hook-secret"))
    text = str(run_gated("send('a'); send('b')", gate))
    assert 'done: send {"to":"a"}' in text and 'failed: send {"to":"b"}' in text
    assert "secret" not in text


def test_a_host_commands_schema_gives_its_defaults_and_decimals(tmp_path):
    line = {"type": "object", "properties": {"count": {"default": 1}}}
    properties = {
        "amount": {"type": "string", "format": "decimal", "default": "5000"},
        "note": {"type": ["string", "null"], "default": None},
        "mistyped": {"type": "integer", "default": "none"},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
    }
    pay = {"command": ["./pay"], "irreversible": True}
    pay["input_schema"] = {"properties": properties, "$defs": {"line": line}}
    flag = configure(tmp_path, {"pay": pay}, allow=[UP_TO_100])
    code = "try: pay()\nexcept ToolDenied: pay(amount='99.50', lines=[{}])"
    result = cli_json("run", flag, "-c", code)
    assert [call["status"] for call in result["calls"]] == ["denied", "done"]
    assert paid(tmp_path) == [{"amount": "99.50", "lines": [{"count": 1}]}]


@pytest.mark.parametrize(
    ("when", "call"),
    [
        (rule({"maximum": 100}), "act(x='50')"),
        (rule({"maximum": 100}), "act(x=None)"),
        (rule({"maximum": 100}), "act(x=[50])"),
        (rule({"type": "number", "minimum": 1000}), "act(x='5000')"),
        (rule({"type": "integer", "minimum": 1000}), "act(x=5000.5)"),
        (rule({"pattern": "^/etc"}), "act(x=['/etc/passwd'])"),
        (rule({"const": True}), "act(x=1)"),
        (rule({"enum": ["prod"]}), "act(x=None)"),
        (rule({"not": {"maximum": 100}}), "act(x='5000')"),
        (rule({"anyOf": [{"type": "null"}, {"minimum": 1000}]}), "act(x='5000')"),
        (rule({"contains": {"const": "root"}}), "act(x='root')"),
        (rule({"items": {"maximum": 100}}), "act(x=[1, '5000'])"),
        (rule({"prefixItems": [{"const": "ls"}]}), "act(x=[])"),
        (rule({"properties": {"y": {"maximum": 100}}}), "act(x={})"),
        ({"tool": "act", "when": {"properties": {"y": {"maximum": 100}}}}, "act(x=1)"),
        (
            {"tool": "act", "when": {"properties": {"y": {"minimum": 9}}, "required": ["y"]}},
            "act(x=1)",
        ),
    ],
)
def test_a_value_that_is_absent_or_of_another_type_is_not_let_in_and_does_not_slip_past(when, call):
    assert matches(when, call) == (False, True)


TEXT_OR_LIST = rule({"anyOf": [{"pattern": "^root$"}, {"contains": {"const": "root"}}]})
HAS_X = {"tool": "act", "when": {"required": ["x"]}}


@pytest.mark.parametrize(
    ("when", "call", "is_match"),
    [
        (TEXT_OR_LIST, "act(x='guest')", False),
        (TEXT_OR_LIST, "act(x=['root'])", True),
        (rule({"anyOf": [{"type": "null"}, {"minimum": 1000}]}), "act(x=5)", False),
        (rule({"type": ["number", "null"], "maximum": 100}), "act(x=None)", True),
        (rule({"not": {"const": None}}), "act(x='a')", True),
        (rule({"type": "array"}), "act(x='a')", False),
        (rule({"allOf": [{"type": "string"}, {"const": "prod"}]}), "act(x=None)", False),
        (HAS_X, "act(x='a')", True),
        (HAS_X, "act(x=None)", False),
    ],
)
def test_a_rule_that_speaks_of_the_values_type_is_sure_of_it(when, call, is_match):
    assert matches(when, call) == (is_match, is_match)


def test_a_rule_for_many_tools_is_about_those_that_take_what_it_requires():
    def other(y: int):
        pass

    when = {"properties": {"x": {"minimum": 9}}, "required": ["x"]}
    gate = cloche.Gate([acting(int), other], allow=["*"], deny=[{"tool": "*", "when": when}])
    assert statuses(run_gated("other(9); act(1); act(9)", gate)) == ["done", "done", "denied"]


class Line(BaseModel):
    cents: int


@pytest.mark.parametrize(
    ("hint", "when", "words"),
    [
        (str, rule({"maximum": 100}), "x: the rule is about the type number, but .* string"),
        (int, rule({"pattern": "^1"}), "type string, but .* number"),
        (Decimal, rule({"type": "string", "pattern": "^1"}), "type string, but .* number"),
        (Optional[datetime.date], rule({"minimum": 2020}), "type number, but .* string"),
        (int, rule({"const": "5"}), "type string"),
        (int, rule({"minimum": 9, "maximum": 1}), "minimum is above maximum"),
        (Literal["prod", "test"], rule({"const": "production"}), 'does not take "production"'),
        (list[str], rule({"pattern": "a"}), "type string, but .* array"),
        (list[Line], rule({"items": {"properties": {"cent": {}}}}), "did you mean 'cents'"),
        (int, {"tool": "a*", "when": {"properties": {"y": {"maximum": 1}}}}, "named 'y'"),
        (int, {"tool": "act", "when": {"not": {"required": ["y"]}}}, "named 'y'"),
        (int, {"tool": "act", "when": {"maximum": 100}}, 'goes under "properties"'),
    ],
)
def test_a_rule_that_cannot_work_is_an_error_when_the_gate_is_made(hint, when, words):
    with pytest.raises(cloche.ConfigError, match=f"cannot work: .*{words}"):
        cloche.Gate([acting(hint)], deny=[when])


def in_cents(got):
    @cloche.tool(irreversible=True)
    def pay(to: str, amount: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]):
        got.append((to, amount))

    return [pay]


def test_a_change_to_one_argument_does_not_convert_another_twice():
    got = []
    gate = cloche.Gate(
        in_cents(got),
        before_call=lambda call: call.args.update(to="hooked"),
        approver=lambda request: cloche.Decision(True, args={**request.args, "to": "edited"}),
    )
    assert statuses(run_gated("pay('a', 9)", gate)) == ["done"] and got == [("edited", 900)]


def test_a_tool_never_gets_another_number_than_the_reviewer_wrote():
    got, edit = [], cloche.Decision(True, args={"to": "a", "amount": 500})
    result = run_gated("pay('a', 9)", cloche.Gate(in_cents(got), approver=lambda request: edit))
    assert (statuses(result), got) == (["invalid"], [])
    assert "amount: the tool's validators make another value of it" in result.error.message


URL = "postgresql://app:hunter2@db.test/shop"


def leak(*unused):
    raise RuntimeError(f"cannot reach {URL}")


@pytest.mark.parametrize("source", ["tool", "before_call", "approver", "validator"])
def test_a_password_in_an_exception_reaches_neither_program_nor_log(source, tmp_path):
    tools = {
        "tool": cloche.tool(lambda x: leak(), name="act"),
        "validator": acting(Annotated[int, AfterValidator(lambda x: leak())]),
    }
    settings = {} if source in tools else {source: leak}
    gate = cloche.Gate([tools.get(source, acting())], audit=tmp_path / "log", **settings)
    result = run_gated("act(1)", gate)
    assert "postgresql://app:[redacted]@db.test/shop" in result.error.message
    assert "hunter2" not in repr(result) + (tmp_path / "log").read_text()


def test_a_password_on_a_commands_standard_error_does_not_reach_the_program(tmp_path):
    script(tmp_path / "leak", f"echo 'cannot reach {URL}' >&2; exit 1")
    flag = configure(tmp_path, {"leak": {"command": ["./leak"]}})
    assert "app:[redacted]@db" in cli_json("run", flag, "-c", "leak()")["error"]["message"]


def test_nor_does_one_at_the_cut_or_from_the_commands_environment(tmp_path):
    tail = len("app:hunter2@db.test/shop\n")
    script(tmp_path / "cut", f"echo '{URL}' >&2; printf '%{1024 - tail}s' x >&2; exit 1")
    script(tmp_path / "own", 'echo "$BANK_API_KEY was refused, and $CLOCHE_TOKEN." >&2; exit 1')
    own = {"command": ["./own"], "env": {"BANK_API_KEY": "plain-words"}}
    flag = configure(tmp_path, {"cut": {"command": ["./cut"]}, "own": own})
    assert "hunter2" not in cli_json("run", flag, "-c", "cut()")["error"]["message"]
    result = cli_json("run", flag, "-c", "own()", env={**os.environ, "CLOCHE_TOKEN": "t" * 32})
    assert result["error"]["message"].endswith("*********** was refused, and .")


def test_nor_does_a_bound_keyword_or_the_input_that_a_library_quotes():
    def fetch(what: str, secret: str):
        if what == "header":
            raise ValueError(f"Illegal header value {secret.encode()}")
        TypeAdapter(int).validate_python({"iban": "DE-private"})

    gate = cloche.Gate([functools.partial(fetch, secret="plain-words\n")])
    messages = [run_gated(f"fetch({what!r})", gate).error.message for what in ("header", "row")]
    assert "b'[redacted]\\n'" in messages[0]
    assert "valid integer" in messages[1] and "DE-private" not in messages[1]


def test_a_bound_may_be_a_decimal_and_a_doubt_is_told_from_a_match():
    rule = {"tool": "act", "when": {"properties": {"x": {"minimum": Decimal("99.99")}}}}
    gate = cloche.Gate([acting()], allow=["act"], deny=[rule])
    assert run_gated("act(99.98)", gate).status == "ok"
    assert "matches these arguments" in run_gated("act(99.99)", gate).error.message
    assert "of another type" in run_gated("act('1')", gate).error.message


def test_a_rule_whose_condition_is_null_is_refused():
    with pytest.raises(cloche.ConfigError, match="refund: when is null"):
        cloche.Gate(Shop().tools, allow=[{"tool": "refund", "when": None}])
