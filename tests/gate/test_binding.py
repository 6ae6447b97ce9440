"""A call is bound before it is judged, and its tool gets the very values that were judged."""

import collections
import dataclasses
import datetime as dt
import functools
import ipaddress
import itertools
import json
import os
import subprocess
import sys
import textwrap
import threading
import types
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, Optional, TypeVar, Union

import annotated_types as at
import pydantic
import pydantic.v1
import pytest
from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr
from typing_extensions import NotRequired, TypeAliasType, TypedDict

import cloche
from support.common import SDK_ENV, run, run_ok

T = TypeVar("T")
MASK = "**********"
Small = Annotated[int, Field(le=500)]
Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


def taking(hint, *default, **traits):
    """A tool of one parameter, `value`, that returns the repr of what it got."""

    def take(value):
        return repr(value)

    take.__annotations__, take.__defaults__ = {"value": hint}, default
    return cloche.tool(take, **traits)


def outcomes(calls):
    """Call each tool with its argument. Return what it got, or the error."""
    tools = [cloche.tool(each, name=f"t{index}") for index, (each, _) in enumerate(calls)]
    code = f"""
        def attempt(index, value):
            try: return tools[f"t{{index}}"](value)
            except ToolError as error: return str(error)
        [attempt(*each) for each in enumerate({[value for _, value in calls]!r})]
    """
    return run_ok(code, tools=tools).value


def view(function, **arguments):
    return json.loads(cloche.tool(function)._bind(arguments).encode())


def number(text):
    return {"$cloche": "decimal", "data": text}


def postponed(source):
    """Return a module in which every annotation is a string."""
    module = types.ModuleType("postponed")
    exec("from __future__ import annotations\n" + textwrap.dedent(source), vars(module))
    return module


@dataclasses.dataclass
class Line:
    cents: Small
    count: int = Field(1, ge=1)


@dataclasses.dataclass
class Box(Generic[T]):
    item: T


class SmallBox(Box[Small]):
    pass


class Slot(TypedDict):
    hour: NotRequired[Annotated[int, at.Lt(24)]]


class Span(NamedTuple):
    days: PositiveInt


@pydantic.dataclasses.dataclass
class Fee:
    cents: int = Field(le=500)


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


Nested = TypeAliasType("Nested", "Union[Small, list[Nested]]")
Deep = Union[Small, list["Deep"]]
NOON = dt.datetime(2026, 1, 1, 12, tzinfo=dt.timezone.utc)

# A hint, an argument that meets it, what the tool then gets, and an argument that does not.
CONSTRAINED = [
    (Small, 500, 500, 501),
    (PositiveInt, 1, 1, 0),
    (pydantic.conint(multiple_of=5), 10, 10, 11),
    (pydantic.condecimal(le=100, decimal_places=2), "99.50", Decimal("99.50"), "100.01"),
    (pydantic.condecimal(decimal_places=2), 0.25, Decimal("0.25"), "0.255"),
    (pydantic.constr(pattern=r"^\p{Greek}+$"), "αβ", "αβ", "ab"),
    (pydantic.constr(strip_whitespace=True, min_length=1), " a ", "a", "  "),
    (pydantic.conlist(Cents, max_length=1), [2], [200], [1, 2]),
    (pydantic.FiniteFloat, 2, 2.0, "nan"),
    (Annotated[dt.date, pydantic.Strict()], "2026-01-01", dt.date(2026, 1, 1), "soon"),
    (
        Annotated[dt.date, at.Gt(dt.date(2026, 1, 1))],
        "2026-01-02",
        dt.date(2026, 1, 2),
        "2026-01-01",
    ),
    (Annotated[dt.datetime, at.Timezone(...)], NOON.isoformat(), NOON, "2026-01-01T12:00:00"),
    (Annotated[str, at.Predicate(str.islower)], "a", "a", "A"),
    (Annotated[str, at.Len(1, 2)], "ab", "ab", "abc"),
    (Annotated[int, at.Interval(gt=0, lt=3)], 2, 2, 3),
    (Annotated[int, Field(le=500), BeforeValidator(lambda n: n // 10)], 5000, 500, 5010),
    (Annotated[Cents, Field(ge=200)], 2, 200, 1),
    (Annotated[Optional[int], Field(le=5)], None, None, 6),
    (Optional[Small], None, None, 501),
    (Union[Small, str], "501", "501", 501),
    (list[Small], [1], [1], [1, 501]),
    (dict[str, list[PositiveInt]], {"a": [1]}, {"a": [1]}, {"a": [-1]}),
    (dict[Small, int], {5: 1}, {5: 1}, {501: 1}),
    (tuple[Small, ...], [1], (1,), [501]),
    (Line, {"cents": 5}, Line(5, 1), {"cents": 501}),
    (Line, {"cents": 5, "count": 2}, Line(5, 2), {"cents": 5, "count": 0}),
    (Box[Small], {"item": 5}, Box(5), {"item": 501}),
    (SmallBox, {"item": 5}, SmallBox(5), {"item": 501}),
    (Slot, {}, {}, {"hour": 24}),
    (Span, [1], Span(1), [0]),
    (Fee, {"cents": 5}, Fee(5), {"cents": 501}),
    (NewType("Count", PositiveInt), 1, 1, 0),
    (TypeAliasType("Many", list[T], type_params=(T,))[Small], [1], [1], [501]),
    (Nested, [[1]], [[1]], [[[501]]]),
    (Deep, [[[1]]], [[[1]]], [[[[501]]]]),
    (list["Small"], [1], [1], [501]),
    (pydantic.HttpUrl, "http://a.test", pydantic.HttpUrl("http://a.test/"), "ftp://a.test"),
    (pydantic.IPvAnyAddress, "::1", ipaddress.ip_address("::1"), "here"),
    (
        pydantic.AwareDatetime,
        "2026-01-01T12:00:00Z",
        pydantic.TypeAdapter(dt.datetime).validate_python("2026-01-01T12:00:00Z"),
        "2026-01-01T12:00:00",
    ),
    (pydantic.Json[list[Small]], "[1]", [1], "[501]"),
    (Annotated[SecretStr, Field(min_length=3)], "abc", SecretStr("abc"), "ab"),
    (Annotated[Union[Cat, Dog], Field(discriminator="kind")], {"kind": "dog"}, Dog(kind="dog"), {}),
    (Decimal, "1e2", Decimal("1e2"), "NaN"),
    (list[Decimal], [1], [Decimal(1)], ["-Infinity"]),
    (Annotated[Decimal, AfterValidator(lambda n: n or Decimal("nan"))], 1, Decimal(1), 0),
]


def test_an_argument_that_meets_its_constraints_reaches_the_tool():
    got = outcomes([(taking(hint), good) for hint, good, _, _ in CONSTRAINED])
    assert got == [repr(expected) for _, _, expected, _ in CONSTRAINED]


def test_one_that_does_not_is_refused_by_name():
    got = outcomes([(taking(hint), bad) for hint, _, _, bad in CONSTRAINED])
    starts = [each.split(": value")[0] for each in got]
    assert starts == [f"bad arguments for t{index}" for index in range(len(CONSTRAINED))]


@pytest.mark.parametrize("row", CONSTRAINED, ids=lambda row: repr(row[3]))
def test_binding_refuses_it_whatever_the_schema_allows(row):
    with pytest.raises(ValueError, match=r"^value: "):
        taking(row[0], input_schema={})._bind({"value": row[3]})


def test_a_field_in_the_place_of_a_default_gives_both_default_and_constraint():
    def pay(cents: int = Field(5, le=500), note: str = Field(None), to: str = Field(min_length=1)):
        return cents, note, to

    assert run_ok("pay(to='a'), pay(7, None, 'b')", tools=[pay]).value == [
        [5, None, "a"],
        [7, None, "b"],
    ]
    for call in ("pay(501, to='a')", "pay()", "pay(to='')"):
        assert [each.status for each in run(call, tools=[pay]).calls] == ["invalid"]


def test_annotated_types_are_enforced_without_pydantic():
    script = """
        import decimal, sys, typing, annotated_types as at, cloche
        sys.modules["pydantic_core"] = None  # so that importing Pydantic fails

        def pay(
            amount: typing.Annotated[decimal.Decimal, at.Interval(ge=0.1, le=5)],
            to: list[typing.Annotated[str, at.Len(1, 2), at.Predicate(str.islower)]] = (),
        ):
            return "paid"

        for call in ("pay('0.1', ['a'])", "pay('5.01')", "pay(1, ['A'])", "pay(1, ['abc'])"):
            print(cloche.run(call, tools=[pay]).calls[0].status)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=SDK_ENV, capture_output=True, text=True)
    assert done.stdout.split() == ["done", "invalid", "invalid", "invalid"], done.stderr


class Even(at.BaseMetadata):
    pass


@pytest.mark.parametrize(
    "hint",
    [
        Annotated[int, Even()],
        Annotated[str, at.Gt(0)],
        Annotated[int, Field(max_length=3)],
        collections.deque[PositiveInt],
        pydantic.v1.conint(le=5),
        Annotated[int, pydantic.v1.Field(le=5)],
        list[cloche.Call],
        Union[cloche.Call, str],
        "Annotated[int, Field(le=NO_SUCH_LIMIT)]",
        "Annotated[int, NoSuchField(le=5)]",
        "Annotated[NoSuchType, Field(le=5)]",
        "list[no_such_module.NegativeInt]",
        "conint(le=5)",
        "Optional[EmailStr]",
    ],
)
def test_a_constraint_that_cannot_be_enforced_is_an_error(hint):
    with pytest.raises(cloche.ConfigError, match="tool 'take': parameter value: "):
        run("1", tools=[taking(hint)])


def test_an_unknown_name_spoils_neither_the_tool_nor_the_constraints_beside_it():
    calls = [(taking("Annotated[NoSuchType, 'a note']"), 1)]
    calls += [(taking("tuple[NoSuchType, Small]"), value) for value in ([1, 2], [1, 501])]
    assert [each[:13] for each in outcomes(calls)] == ["1", "(1, 2)", "bad arguments"]


def test_the_schema_shows_bounds_and_neither_patterns_nor_defaults():
    class Order(pydantic.BaseModel):
        pattern: str = Field("sk-default", pattern="(?i)a", max_length=20)
        total: Decimal = Field(le=9)

    def place(
        order: Order,
        amount: Annotated[Decimal, Field(gt=0, description="in euros")],
        tags: Annotated[Optional[list[pydantic.constr(pattern="a", min_length=2)]], at.MaxLen(3)],
        token: str = "sk-default",
    ):
        pass

    schema = cloche.tool(place)._definition["input_schema"]
    order, amount, tags, _ = schema["properties"].values()
    money = {"type": ["string", "number"], "format": "decimal"}
    assert amount == {**money, "exclusiveMinimum": 0, "description": "in euros"}
    assert order["properties"] == {
        "pattern": {"type": "string", "maxLength": 20, "title": "Pattern"},
        "total": {**money, "maximum": 9, "title": "Total"},
    }
    listed = {"type": "array", "items": {"type": "string", "minLength": 2}, "maxItems": 3}
    assert tags == {"anyOf": [listed, {"type": "null"}]}
    assert "sk-default" not in json.dumps(schema)


@pytest.mark.parametrize(
    ("tool", "traits"),
    [
        (taking(Any), {}),
        (taking(dict[str, list[Union[int, Literal["a"]]]]), {}),
        (taking(Annotated[str, "a note"], "a"), {"defaults": {"value": "a"}}),
        (taking(int, None), {"defaults": {"value": None}}),
        (taking(Small), {"binds": True}),
        (taking(Decimal), {"binds": True}),
        (taking(dict[int, int]), {"binds": True}),
        (taking(Any, ()), {"binds": True}),
        (taking(float, float("inf")), {"binds": True}),
        (taking(int, "all"), {"binds": True}),
        (taking(cloche.Call), {"takes_call": True}),
        (taking(int, key="value", idempotent=True), {"key": ["value"], "idempotent": True}),
    ],
)
def test_only_a_tool_that_binding_can_change_pays_for_it(tool, traits):
    names = ("binds", "defaults", "takes_call", "key", "idempotent")
    assert {name: each for name, each in tool._definition.items() if name in names} == traits


def test_validators_and_factories_run_once_and_the_tool_gets_what_was_recorded():
    serial = itertools.count(1)

    def pay(cents: Cents, reference: int = Field(default_factory=lambda: next(serial))):
        return {"cents": cents, "reference": reference}

    result = run_ok("pay(3)", tools=[pay])
    assert result.value == result.calls[0].args == {"cents": 300, "reference": 1}


def test_the_view_is_of_attributes_which_no_serialiser_can_change():
    class Payment(pydantic.BaseModel, extra="allow"):
        amount: Decimal = Field(exclude=True)
        to: Annotated[str, pydantic.PlainSerializer(lambda _: "nobody")] = Field(alias="payee")
        fee: int = 0

        @pydantic.model_validator(mode="after")
        def charge(self):
            self.fee = 7
            return self

    @dataclasses.dataclass
    class Batch:
        payments: list[Payment]
        rush: dataclasses.InitVar[bool]
        total: Decimal = dataclasses.field(init=False)

        def __post_init__(self, rush):
            self.total = sum(each.amount for each in self.payments)

    given = {"payments": [{"amount": "9.50", "to": "ann", "memo": "m"}], "rush": True}
    payment = {"amount": number("9.50"), "to": "ann", "fee": 7, "memo": "m"}
    expected = {"payments": [payment], "total": number("9.50"), "rush": True}
    assert view(taking(Batch), value=given) == {"value": expected}


def test_a_decimal_is_marked_at_any_depth_and_a_program_cannot_forge_the_mark():
    assert view(taking(dict[str, set[Decimal]]), value={"a": [2, "1.0"]}) == {
        "value": {"a": [number("1.0"), number("2")]}
    }
    assert view(taking(Any), value=number("1")) == {"value": {"$$cloche": "decimal", "data": "1"}}
    with pytest.raises(ValueError, match="malformed"):
        cloche._values.decode(json.dumps(number("1")).encode())


def test_a_default_that_is_not_data_is_left_out_and_a_secret_one_is_masked():
    lock, token, loop = threading.Lock(), SecretStr("sk-host"), []
    loop.append(loop)

    def send(lock=lock, environ=os.environ, loop=loop, token: SecretStr = token, day=NOON):
        return lock, token

    assert view(send) == view(send, token=MASK) == {"token": MASK, "day": NOON.isoformat()}
    assert cloche.tool(send)._bind({"token": MASK}).invoke(None) == (lock, token)


def test_a_secret_that_the_program_passed_is_shown_and_one_that_the_host_added_is_not():
    class Login(pydantic.BaseModel):
        password: SecretStr
        spare: set[SecretStr] = set()
        pepper: SecretStr = SecretStr("sk-host")

    shown = view(taking(Login), value={"password": "a", "spare": ["b"]})
    assert shown == {"value": {"password": "a", "spare": ["b"], "pepper": MASK}}
    looked_up = Annotated[str, AfterValidator(lambda name: SecretStr("sk-host"))]
    assert view(taking(looked_up), value="staging") == {"value": "staging"}
    with pytest.raises(ValueError, match="value: pepper: this is the mask"):
        view(taking(Login), value={"password": "a", "pepper": MASK})


def test_an_argument_that_became_an_object_is_shown_as_it_was_sent():
    account = Annotated[str, AfterValidator(lambda name: object())]

    class Transfer(pydantic.BaseModel):
        to: account = Field(alias="payee")
        cents: Cents

    assert view(taking(Transfer), value={"to": "ann", "cents": 2}) == {
        "value": {"to": "ann", "cents": 200}
    }
    for hint in (list[account], set[account]):
        assert view(taking(hint), value=["ann", "bo"]) == {"value": ["ann", "bo"]}


def test_an_explicit_schema_does_not_replace_the_signature():
    def pay(cents: Small, currency="EUR", api_key="sk-host", **more):
        return {"cents": cents, "currency": currency, **more}

    properties = {"cents": {}, "currency": {"default": "EUR"}, "rush": {"default": False}}
    schema = {"properties": properties, "additionalProperties": False}
    result = run("print(pay(5))\npay(501)", tools=[cloche.tool(pay, input_schema=schema)])
    bound = {"cents": 5, "currency": "EUR", "rush": False}
    assert (result.stdout, result.calls[0].args) == (f"{bound}\n", bound)
    assert result.calls[1].status == "invalid"


@pytest.mark.parametrize("stated", [5, None])
def test_a_schema_may_not_state_another_default_than_the_functions(stated):
    def stating(default):
        schema = {"properties": {"value": {"default": default}}}
        return taking(Decimal, Decimal(5000), input_schema=schema)

    assert run_ok("take()", tools=[stating("5000.00")]).value == "Decimal('5000')"
    with pytest.raises(cloche.ConfigError, match="parameter value: its default is not"):
        run("1", tools=[stating(stated)])


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return ["logged", function(*args, **kwargs)]

    return wrapper


def test_validate_call_does_not_validate_a_second_time():
    config = {"str_to_upper": True}

    @pydantic.validate_call(config=config, validate_return=True)
    def pay(cents: Cents, to: str, host: ipaddress.IPv4Address) -> tuple[Cents, str, bool]:
        return cents, to, host.is_loopback

    class Till:
        @cloche.tool
        @pydantic.validate_call
        async def ring(self, cents: Cents):
            return cents

    tools = [functools.partial(pay, to="ann"), cloche.tool(pay, name="other"), Till().ring]
    result = run_ok("other(2, 'ann', '127.0.0.1'), ring(3)", tools=tools)
    assert result.value == [[20000, "ANN", True], 300]
    assert result.calls[0].args == {"cents": 200, "to": "ANN", "host": "127.0.0.1"}


def test_a_decorator_outside_validate_call_is_never_skipped():
    checked = logged(pydantic.validate_call(taking(Small).function))
    assert run_ok("take(5)", tools=[checked]).value == ["logged", "5"]
    with pytest.raises(cloche.ConfigError, match="would validate it again"):
        run("1", tools=[logged(pydantic.validate_call(taking(Cents).function))])


def test_a_decorator_can_still_supply_a_parameter():
    def find(name: str, session=None):
        return session

    @functools.wraps(find)
    def with_session(*args, **kwargs):
        return find(*args, session="open", **kwargs)

    assert run_ok("find('a')", tools=[with_session]).value == "open"


@pytest.mark.parametrize(
    "hint",
    ["cloche.Call", "Optional[cloche.Call]", "Call | None", "Annotated[unimported.Call, 'a']"],
)
def test_a_call_parameter_is_filled_in_and_is_not_the_programs_to_set(hint):
    module = postponed(f"""
        import cloche
        def pay(call: {hint}, /, cents: int, **more):
            return [call.labels["user"], bool(call.key), cents]
    """)
    code = "print(pay(5), pay)\npay(5, call={'key': 'k', 'run': 'r', 'labels': {}})"
    result = run(code, tools=[module.pay], labels={"user": "u1"})
    assert result.stdout == "['u1', True, 5] <tool pay(cents)>\n"
    assert [call.status for call in result.calls] == ["done", "invalid"]


def test_decorating_a_tool_again_changes_only_what_is_given():
    first = taking(int, name="pay", input_schema={"required": ["value"]}, irreversible=True, cost=3)
    again = cloche.tool(first, key="value")
    assert again._definition == {**first._definition, "key": ["value"]}
    assert not cloche.tool(again, irreversible=False).irreversible
    with pytest.raises(cloche.ConfigError, match="key must be a list"):
        cloche.tool(first, key=5)


def test_a_partial_of_a_tool_keeps_its_signature_and_its_traits():
    @cloche.tool(irreversible=True)
    def pay(user: str, cents: Small = 5):
        return user, cents

    mine = functools.partial(pay, user="u1")
    assert run("pay()", tools=[mine]).error.type == "ToolDenied"
    result = run("pay()\npay(501)", gate=cloche.Gate([mine], allow=["pay"]))
    assert (result.calls[0].args, result.calls[1].status) == ({"cents": 5}, "invalid")


@pytest.mark.parametrize("call", ["pay('a', '999999')", "pay('a')", "pay('a', '1e3')"])
def test_a_rule_judges_the_bound_value(call):
    paid = []

    @cloche.tool(irreversible=True)
    def pay(to: str, amount: Decimal = Decimal(5000)):
        paid.append(amount)

    small = {"tool": "pay", "when": {"properties": {"amount": {"maximum": 100}}}}
    result = run(f"pay('a', '99.50')\n{call}", gate=cloche.Gate([pay], allow=[small]))
    assert (result.error.type, paid) == ("ToolDenied", [Decimal("99.50")])


def test_a_reviewers_edit_is_bound_too_and_leaves_the_other_arguments_alone():
    def pay(cents: Cents, count: Small, token: SecretStr = SecretStr("sk-host")):  # noqa: B008
        return cents, count, token.get_secret_value()

    def editing(count):
        def approver(request):
            return cloche.Decision(True, args={**request.args, "count": count})

        return cloche.Gate([pay], ask=["pay"], approver=approver)

    assert run_ok("pay(3, 1)", gate=editing(2)).value == [300, 2, "sk-host"]
    assert "count" in run("pay(3, 1)", gate=editing(501)).error.message
