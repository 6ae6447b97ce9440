"""Values cross exactly, or by a stated conversion, or not at all."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import math
import pathlib
import typing
import uuid
from collections import abc
from typing import Annotated, Literal, NamedTuple, NewType, Optional, TypedDict, Union

import numpy as np
import numpy.typing as npt
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typing_extensions import TypeAliasType

import cloche
from support.common import run, run_ok

ID = uuid.UUID(int=7)
DAY = dt.date(2024, 2, 29)
MOMENT = dt.datetime(2024, 2, 29, 12, 30, tzinfo=dt.timezone.utc)
Price = NewType("Price", decimal.Decimal)


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 2


@dataclasses.dataclass
class Line:
    price: decimal.Decimal
    due: Optional[dt.date] = None


@dataclasses.dataclass
class Tree:
    children: list["Tree"]


class Span(NamedTuple):
    start: dt.date
    days: int = 1


class Slot(TypedDict):
    day: dt.date


class Customer(pydantic.BaseModel):
    full_name: str = pydantic.Field(alias="fullName")
    since: dt.date


class Order(pydantic.BaseModel):
    customer: Customer
    colour: Colour = Colour.RED
    wait: dt.timedelta = dt.timedelta(0)
    scan: bytes = b""


ORDER = Order(customer=Customer(fullName="Ann", since=DAY), wait=90, scan=b"\xff")
ORDER_DATA = {
    "customer": {"full_name": "Ann", "since": "2024-02-29"},
    "colour": "red",
    "wait": 90.0,
    "scan": b"\xff",
}


def spelling(value):
    """Tells apart what == does not, such as 1 and True or 0.0 and -0.0, and equates NaNs."""
    if isinstance(value, list):
        return [spelling(item) for item in value]
    if isinstance(value, dict):
        return ("dict", [(key, spelling(item)) for key, item in value.items()])
    return hex(value) if type(value) is int else ascii(value)


def check_round_trip(values):
    """Each goes in as a result, and comes out as an argument and as part of the run's value."""
    received = []

    def give(index):
        return values[index]

    def take(value):
        received.append(value)

    code = f"got = [give(i) for i in range({len(values)})]\nfor each in got: take(each)\ngot"
    result = run_ok(code, tools=[give, take])
    recorded = [call.args["value"] for call in result.calls if call.tool == "take"]
    assert spelling(received) == spelling(values)
    assert spelling(result.value) == spelling(values)
    assert spelling(recorded) == spelling(values)


EXACT = {
    "integers": [0, 2**53 + 1, 2**63, -(2**63) - 1, 10**18, 10**4299, 10**4300, -(7**20000)],
    "floats": [1.0, -0.0, 0.1 + 0.2, 5e-324, 1.7976931348623157e308, math.nan, -math.inf],
    "text": ["", "a\0b", "\ud800", "\udc00\ud800", "\ud83d\ude00", "\U0001f600", "\\u0000"],
    "marks": ["\ufdd0", "\ufdd0#1", "\ufdd00041", '"\ufdd0#1"', {"\ufdd0#1": 1.5}, "\ufeff"],
    "bytes": [b"", bytes(range(256)), [b"a", {"b": b"\0"}]],
    "keys": [{"z": 1, "a": 2}, {"": 0, "a\0b": 1, "a\0c": 2, "\udcff": 3}, {"1": 1, "null": 2}],
    "tags": [
        {"$cloche": "bytes", "data": "QQ=="},
        {"$$cloche": 1, "$cloche": b"x", "a$cloche": 3},
        ["$cloche", '$cloche"', b"x"],
    ],
    "constants": [None, True, False, [], {}],
}


@pytest.mark.parametrize("kind", EXACT)
def test_values_arrive_exactly(kind):
    check_round_trip(EXACT[kind])


def test_the_program_sees_the_very_value():
    def odd():
        return [2**70, "\0\ud800", b"\xff", math.nan, {"$cloche": "int", "data": "1"}]

    assert run_ok("print(ascii(odd()))", tools=[odd]).stdout == ascii(odd()) + "\n"


FRAGMENTS = st.sampled_from(["$cloche", "$", "data", "\ufdd0", "#", "\\", '"', "\0", "\ud800", "1"])
KEYS = st.text() | st.lists(FRAGMENTS, max_size=3).map("".join)
TEXT = st.lists(FRAGMENTS | st.just("\udc00") | st.characters()).map("".join)
LEAVES = st.none() | st.booleans() | st.floats() | st.binary() | TEXT
NUMBERS = st.integers() | st.integers(-(2**200), 2**200)
DATA = st.recursive(
    LEAVES | NUMBERS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=8
)


@settings(
    max_examples=15,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(DATA, min_size=20, max_size=20))
def test_any_data_arrives_exactly(values):
    check_round_trip(values)


def echo(value):
    return value


def test_big_results_and_arguments_are_not_trimmed():
    def export(n: int):
        return [{"id": i, "name": f"row {i}"} for i in range(n)]

    code = """
        rows = tools.export(n=200000); print(len(rows), rows[-1]["id"])
        print(len(tools.echo(value="z" * 5_000_000)))
    """
    assert run_ok(code, tools=[export, echo]).stdout == "200000 199999\n5000000\n"


def test_a_result_of_50_mb_arrives():
    def big():
        return "0123456789" * 5_000_000

    assert run_ok("big() == '0123456789' * 5_000_000", tools=[big]).value is True


@pytest.mark.once
def test_a_value_of_50_mb_arrives():
    assert run_ok("'0123456789' * 5_000_000").value.count("0123456789") == 5_000_000


@pytest.mark.once
@pytest.mark.parametrize("call", ["huge()", "echo('z' * 135_000_000)"])
def test_past_the_cap_a_catchable_error_gives_the_size_and_the_limit(call):
    def huge():
        return "z" * 135_000_000

    result = run_ok(f"try: {call}\nexcept ToolError as e: print(e)\necho(1)", tools=[huge, echo])
    assert "1350000" in result.stdout and f"over the limit of {128 * 2**20}" in result.stdout
    assert result.value == 1


CONVERTED = [
    ((1, (2,)), [1, [2]]),
    ({3, 1, 2}, [1, 2, 3]),
    (collections.deque([1]), [1]),
    ({"a": 1}.keys(), ["a"]),
    (iter([1, 2]), [1, 2]),
    (collections.Counter("aa"), {"a": 2}),
    (bytearray(b"a"), b"a"),
    ({1: "a", None: "b", 2.5: "c"}, {"1": "a", "null": "b", "2.5": "c"}),
    ({DAY: 1, Colour.RED: 2, (1, 2): 3}, {"2024-02-29": 1, "red": 2, "[1, 2]": 3}),
    ([DAY, MOMENT, dt.time(1, 2)], ["2024-02-29", "2024-02-29T12:30:00+00:00", "01:02:00"]),
    (dt.timedelta(minutes=1.5), 90.0),
    (decimal.Decimal("0.10"), "0.10"),
    ([ID, pathlib.Path("a/b")], [str(ID), "a/b"]),
    ([Colour.RED, Level.HIGH], ["red", 2]),
    (Line(decimal.Decimal("1.50"), DAY), {"price": "1.50", "due": "2024-02-29"}),
    (Span(DAY), ["2024-02-29", 1]),
    (ORDER, ORDER_DATA),
    ([np.uint64(2**64 - 1), np.float32(0.5), np.bool_(True)], [2**64 - 1, 0.5, True]),
    (np.array([[1.5, np.nan]]), [[1.5, math.nan]]),
    (np.array(["2024-02-29"], "datetime64[ns]"), ["2024-02-29T00:00:00.000000000"]),
    ([np.datetime64("2024-02-29"), np.timedelta64(90, "s")], ["2024-02-29", 90.0]),
    ({np.int64(1): np.float64(2)}, {"1": 2.0}),
]


def test_results_convert_to_plain_data():
    def give(index):
        return CONVERTED[index][0]

    result = run_ok(f"for i in range({len(CONVERTED)}): print(ascii(give(i)))", tools=[give])
    assert result.stdout.splitlines() == [ascii(plain) for _, plain in CONVERTED]


def test_the_programs_values_convert_by_the_same_rules():
    code = """
        import dataclasses, datetime, decimal, numpy
        @dataclasses.dataclass
        class Line:
            price: decimal.Decimal
        values = datetime.date(2024, 2, 29), Line(decimal.Decimal("0.10")), numpy.arange(2), {2, 1}
        values, echo(values)
    """
    plain = ["2024-02-29", {"price": "0.10"}, [0, 1], [1, 2]]
    assert run_ok(code, tools=[echo]).value == [plain, plain]


def looped():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"a": object()}, "type object cannot be sent"),
        (looped(), "contains itself"),
        ({1: "a", "1": "b"}, "two keys"),
        ({DAY: "a", "2024-02-29": "b"}, "two keys"),
    ],
)
def test_a_result_that_cannot_cross_is_an_error_though_the_call_is_done(value, reason):
    result = run("give()", tools=[cloche.tool(lambda: value, name="give")])
    assert result.error.type == "ToolError"
    assert "give ran" in result.error.message and reason in result.error.message
    assert [call.status for call in result.calls] == ["done"]


def test_a_value_whose_keys_would_merge_is_given_as_its_repr():
    assert run_ok("{1: 'a', '1': 'b'}").value == "{1: 'a', '1': 'b'}"


def call_with_hints(rows):
    """Call a tool for each hint and argument. Return what the tool got, or else the error."""
    received = {}

    def make(index, hint):
        def take(value):
            received[index] = value

        take.__annotations__ = {"value": hint}
        return cloche.tool(take, name=f"take{index}")

    code = f"""
        errors = []
        for index, value in enumerate({[row[1] for row in rows]!r}):
            try: errors.append(tools[f"take{{index}}"](value))
            except ToolError as error: errors.append(str(error))
        errors
    """
    errors = run_ok(code, tools=[make(index, row[0]) for index, row in enumerate(rows)]).value
    return [received.get(index, error) for index, error in enumerate(errors)]


HINTED = [
    (int, 2.0, 2),
    (float, 2, 2),
    (bytes, b"\xff", b"\xff"),
    (bytes, "é", "é".encode()),
    (dt.date, "2024-02-29", DAY),
    (dt.datetime, "2024-02-29T12:30:00Z", MOMENT),
    (dt.timedelta, 90, dt.timedelta(seconds=90)),
    (decimal.Decimal, "0.10", decimal.Decimal("0.10")),
    (decimal.Decimal, 0.1, decimal.Decimal("0.1")),
    (Price, "2.50", decimal.Decimal("2.50")),
    (uuid.UUID, str(ID), ID),
    (pathlib.Path, "a/b", pathlib.Path("a/b")),
    (Colour, "red", Colour.RED),
    (Level, 2, Level.HIGH),
    (Literal["a", Colour.RED], "red", Colour.RED),
    (Annotated[dt.date, "when"], "2024-02-29", DAY),
    (Optional[dt.date], None, None),
    (Union[str, dt.date], "2024-02-29", "2024-02-29"),
    (Union[Literal["today"], dt.date], "2024-02-29", DAY),
    (Union[Literal["today"], dt.date], "today", "today"),
    (Union[Slot, Line], {"price": "1"}, Line(decimal.Decimal(1))),
    (Union[tuple[int], tuple[int, int]], [1, 2], (1, 2)),
    (Union[decimal.Decimal, float], 2, 2),
    (list[dt.date], ["2024-02-29"], [DAY]),
    (abc.Collection[dt.date], ["2024-02-29"], [DAY]),
    (tuple[int, Colour], [1, "red"], (1, Colour.RED)),
    (set[int], [1, 1], {1}),
    (dict[int, Colour], {1: "red"}, {1: Colour.RED}),
    (dict[Level, bool], {2: True}, {Level.HIGH: True}),
    (dict[bool, int], {False: 1}, {False: 1}),
    (dict[dt.date, int], {"2024-02-29": 1}, {DAY: 1}),
    (typing.Counter[str], {"a": 1}, {"a": 1}),
    (Line, {"price": "1.5", "due": "2024-02-29"}, Line(decimal.Decimal("1.5"), DAY)),
    (Tree, {"children": [{"children": []}]}, Tree([Tree([])])),
    (Span, ["2024-02-29"], Span(DAY)),
    (Slot, {"day": "2024-02-29"}, {"day": DAY}),
    (Order, ORDER_DATA, ORDER),
    (list[Order], [ORDER_DATA], [ORDER]),
    (np.ndarray, [[1, 2]], np.array([[1, 2]])),
    (npt.NDArray[np.float64], [1.5], np.array([1.5])),
    (TypeAliasType("Days", list[dt.date]), ["2024-02-29"], [DAY]),
    ("NoSuchName", [1], [1]),
]


def test_arguments_become_their_hinted_types():
    assert list(map(repr, call_with_hints(HINTED))) == [repr(row[2]) for row in HINTED]


MISFITS = [
    (int, "1"),
    (int, 1.5),
    (int, True),
    (str, b"a"),
    (str, None),
    (dt.date, "2024-02-30"),
    (decimal.Decimal, "a lot"),
    (Colour, "blue"),
    (list[int], [1, "2"]),
    (dict[int, int], {"a": 1}),
    (Line, {}),
    (Line, {"price": "1", "tax": 2}),
    (Tree, {"children": [5]}),
    (Span, []),
    (Order, {"customer": {"full_name": "Ann", "since": "soon"}}),
    (Union[Literal["today"], dt.date], "soon"),
]


def test_an_argument_that_does_not_fit_its_hint_never_reaches_the_tool():
    starts = [str(each).split(": value")[0] for each in call_with_hints(MISFITS)]
    assert starts == [f"bad arguments for take{index}" for index in range(len(MISFITS))]
