"""A program gets of a tool's result what the return hint declares, and no secret."""

import collections
import dataclasses
import datetime as dt
import fractions
import importlib
import ipaddress
import math
import re
import sqlite3
import types
from collections import abc
from concurrent.futures import Future
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, Optional, TypeVar, Union

import numpy as np
import pydantic
import pydantic.v1
import pytest
from pydantic import Field, PlainSerializer, SecretStr
from typing_extensions import TypeAliasType, TypedDict

import cloche
from support.common import run, run_ok

T = TypeVar("T")
MASK = "**********"
PUBLIC = {"name": "Ann"}
PRIVATE = {"name": "Ann", "password_hash": "h4sh"}


class PublicUser(pydantic.BaseModel):
    name: str


class User(PublicUser):
    password_hash: str


class Open(pydantic.BaseModel, extra="allow"):
    name: str


class OpenUser(Open):
    password_hash: str


class Team(pydantic.BaseModel):
    lead: PublicUser
    size: int = None


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class OldPublic(pydantic.v1.BaseModel):
    name: str


class OldUser(OldPublic):
    password_hash: str


@dataclasses.dataclass
class Person:
    name: str


@dataclasses.dataclass
class Employee(Person):
    password_hash: str


@pydantic.dataclasses.dataclass
class Member:
    name: str


@dataclasses.dataclass
class Box(Generic[T]):
    item: T
    note: Annotated[str, Field(exclude=True)] = "h4sh"


@dataclasses.dataclass
class Tree:
    owner: PublicUser
    children: list["Tree"]


class Row(TypedDict):
    name: str


class Found(TypedDict):
    kind: Literal["found"]
    name: str


class Hashed(TypedDict):
    kind: Literal["hashed"]
    name: str
    password_hash: str


class Pair(NamedTuple):
    user: PublicUser
    score: int


def database_row():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    row = connection.execute("select 'Ann' as name, 'h4sh' as password_hash").fetchone()
    connection.close()
    return row


ANN = User(**PRIVATE)
RECORD = types.SimpleNamespace(**PRIVATE)
SOURCES = [ANN, PRIVATE, RECORD, Employee(**PRIVATE), OldUser(**PRIVATE), database_row()]
Users = TypeAliasType("Users", "Union[PublicUser, list[Users]]")


def giving(hint, value, name="give"):
    def give():
        return value

    give.__annotations__ = {"return": hint}
    return cloche.tool(give, name=name)


def check_received(rows):
    """Each row is a return hint, what the tool returns and what the program must get."""
    tools = [giving(hint, value, f"t{index}") for index, (hint, value, _) in enumerate(rows)]
    code = f"""
        for index in range({len(rows)}):
            try: print(ascii(tools[f"t{{index}}"]()))
            except ToolError as error: print(error)
    """
    assert run_ok(code, tools=tools).stdout.splitlines() == [ascii(row[2]) for row in rows]


def test_only_the_declared_fields_of_any_kind_of_record_cross():
    hints = (PublicUser, Person, Member, Row, OldPublic)
    check_received([(hint, value, PUBLIC) for hint in hints for value in SOURCES])


def test_the_same_holds_wherever_the_record_is():
    check_received(
        [
            (list[PublicUser], [ANN, PRIVATE], [PUBLIC, PUBLIC]),
            (abc.Sequence[Row], (PRIVATE,), [PUBLIC]),
            (dict[str, list[PublicUser]], {"a": [ANN]}, {"a": [PUBLIC]}),
            (collections.OrderedDict[int, Person], {1: RECORD}, {"1": PUBLIC}),
            (tuple[int, PublicUser], (1, ANN), [1, PUBLIC]),
            (Pair, Pair(ANN, 1), [PUBLIC, 1]),
            (Optional[PublicUser], ANN, PUBLIC),
            (Optional[PublicUser], None, None),
            (Annotated[PublicUser, "a note"], ANN, PUBLIC),
            (Team, Team(lead=ANN), {"lead": PUBLIC, "size": None}),
            (Page[PublicUser], Page(items=[ANN]), {"items": [PUBLIC]}),
            (pydantic.RootModel[list[PublicUser]], [ANN], [PUBLIC]),
            (Box[PublicUser], Box(ANN), {"item": PUBLIC}),
            (Any, Tree(ANN, []), {"owner": PUBLIC, "children": []}),
            (Tree, {"children": [{"owner": ANN}]}, {"children": [{"owner": PUBLIC}]}),
            (Users, [[ANN]], [[PUBLIC]]),
            (Open, OpenUser(**PRIVATE, mood="glad"), {**PUBLIC, "mood": "glad"}),
            (dict[str, list[Row]], {"a": iter([PRIVATE])}, {"a": [PUBLIC]}),
        ]
    )


def test_a_union_is_serialised_as_the_member_that_the_value_is():
    check_received(
        [
            (Union[Team, PublicUser], ANN, PUBLIC),
            (Union[PublicUser, User], ANN, PRIVATE),
            (Union[PublicUser, dict[str, Any]], ANN, PUBLIC),
            (Union[PublicUser, dict[str, Any]], {"error": 1}, {"error": 1}),
            (Union[PublicUser, Any], ANN, PUBLIC),
            (Union[Team, PublicUser], RECORD, PUBLIC),
            (Union[PublicUser, str], "nobody", "nobody"),
            (Union[PublicUser, dt.date], dt.date(2026, 1, 1), "2026-01-01"),
            (Union[PublicUser, list[PublicUser]], [ANN], [PUBLIC]),
            (Union[list[Team], list[PublicUser]], [ANN], [PUBLIC]),
            (Union[Hashed, Found], {"kind": "found", **PRIVATE}, {"kind": "found", **PUBLIC}),
        ]
    )


def test_generators_and_async_tools_are_no_different():
    def each() -> abc.Generator[PublicUser, None, None]:
        yield ANN

    async def streamed() -> abc.AsyncIterator[PublicUser]:
        yield ANN

    async def awaited() -> PublicUser:
        return ANN

    def promised() -> Future[PublicUser]:
        future = Future()
        future.set_result(ANN)
        return future

    tools = [each, streamed, awaited, promised]
    value = run_ok("each(), streamed(), awaited(), promised()", tools=tools).value
    assert value == [[PUBLIC], [PUBLIC], PUBLIC, PUBLIC]


def test_a_class_that_the_hint_cannot_reach_is_found_among_the_results_bases():
    class Local(pydantic.BaseModel):
        name: str

    class LocalUser(Local):
        password_hash: str

    check_received([("list[Local] | None", [LocalUser(**PRIVATE)], [PUBLIC])])


VIEWS = """
from typing import Generic, TypeVar
from typing_extensions import TypedDict
class Public(TypedDict):
    name: str
class Robot(TypedDict):
    serial: int
T = TypeVar("T")
class Page(TypedDict, Generic[T]):
    items: list[T]
"""
TOOLS = """
from __future__ import annotations
import dataclasses, typing
if typing.TYPE_CHECKING:
    import late_views
    from _typeshed import StrPath
    from late_views import Page, Public as Seen, Robot
    Many = list[Seen]
ROW = {"name": "Ann", "password_hash": "h4sh"}
def renamed() -> Seen: return ROW
def dotted() -> list[late_views.Public]: return [ROW]
def either() -> Robot | Seen: return ROW
def paged() -> Page[Seen]: return {"items": [ROW]}
def aliased() -> Many: return [ROW]
def absent() -> StrPath: return "a"
def make():
    @dataclasses.dataclass
    class Inner:
        name: str
    def local() -> Inner: return ROW
    return local
TOOLS = [renamed, dotted, either, paged, aliased, absent, make()]
"""


def test_a_hint_that_is_only_for_type_checkers_hides_fields_too(tmp_path, monkeypatch):
    (tmp_path / "late_views.py").write_text(VIEWS)
    (tmp_path / "late_tools.py").write_text(TOOLS)
    monkeypatch.syspath_prepend(tmp_path)
    tools = importlib.import_module("late_tools").TOOLS
    result = run_ok("renamed(), dotted(), either(), paged(), aliased(), absent()", tools=tools)
    assert result.value == [PUBLIC, [PUBLIC], PUBLIC, {"items": [PUBLIC]}, [PUBLIC], "a"]
    result = run("local()", tools=tools)
    assert "Inner cannot be found" in result.error.message
    assert "h4sh" not in repr(result)


def test_a_hint_that_asks_for_everything_gets_it():
    hints = (Any, pydantic.BaseModel, pydantic.SerializeAsAny[PublicUser])
    check_received([(hint, ANN, PRIVATE) for hint in hints])


class Card(pydantic.BaseModel):
    number: str = Field(serialization_alias="pan")
    pin: int = Field(0, exclude=True)
    scan: bytes = b""
    chip: Annotated[bytes, PlainSerializer(len, when_used="json")] = b"\xff\xfe"

    @pydantic.field_serializer("number")
    def last_four(self, number, info):
        return number[-4:] if info.mode_is_json() else number

    @pydantic.computed_field
    @property
    def size(self) -> int:
        return len(self.scan)


class Wallet(pydantic.BaseModel):
    cards: list[Card]
    spare: Any


@pytest.mark.parametrize("scan", [b"text", b"\xff\x00"])
def test_exclusions_serialisers_and_computed_fields_are_honoured(scan):
    card = Card(number="4242424242421234", scan=scan)
    sent = {"number": "1234", "scan": scan, "chip": 2, "size": len(scan)}
    wallet = Wallet(cards=[card, card], spare={"a": card})
    rounded = Annotated[float, PlainSerializer(round, when_used="json")]
    rows = [(Card, card, sent), (Any, [card], [sent]), (list[rounded], [1.2], [1])]
    check_received([*rows, (Wallet, wallet, {"cards": [sent, sent], "spare": {"a": sent}})])


def test_what_the_values_own_class_hides_stays_hidden():
    class Shy(User):
        password_hash: str = Field(exclude=True)

    class Careful(User):
        def model_dump(self):
            return super().model_dump(exclude={"password_hash"})

    check_received([(User, Shy(**PRIVATE), PUBLIC), (Any, Careful(**PRIVATE), PUBLIC)])


def test_values_in_a_model_cross_as_they_do_outside_one():
    moment = dt.datetime(2026, 1, 1, tzinfo=dt.timezone.utc)
    crossings = [
        (bytes, b"\xff", b"\xff"),
        (dt.timedelta, dt.timedelta(minutes=1), 60.0),
        (dt.datetime, moment, "2026-01-01T00:00:00+00:00"),
        (float, math.nan, math.nan),
        (list[float], [math.inf], [math.inf]),
        (int, 2**70, 2**70),
        (str, "\udcff", "\udcff"),
        (Decimal, Decimal("0.10"), "0.10"),
        (set[int], {64, 1, 8}, [1, 8, 64]),
        (dict[Optional[int], bytes], {None: b"a", 1: b"b"}, {"null": b"a", "1": b"b"}),
        (np.ndarray, np.array([1.5, np.nan]), [1.5, math.nan]),
    ]
    rows = []
    for hint, value, plain in crossings:
        config = {"arbitrary_types_allowed": True}
        model = pydantic.create_model(
            "Holder", __config__=config, typed=(hint, ...), free=(Any, ...)
        )
        holder = model.model_construct(typed=value, free=value)
        rows.append((model, holder, {"typed": plain, "free": plain}))
    check_received(rows)


def test_a_secret_is_masked_wherever_it_is():
    class Login(pydantic.BaseModel):
        password: SecretStr

        @pydantic.field_serializer("password", when_used="json")
        def for_the_vault(self, password):
            return password.get_secret_value()

    secret = SecretStr("hunter2")
    others = [pydantic.SecretBytes(b"a"), pydantic.Secret[int](5), pydantic.v1.SecretStr("a")]
    check_received(
        [
            (Any, secret, MASK),
            (dict, {"a": others, "b": math.nan}, {"a": [MASK] * 3, "b": math.nan}),
            (Any, Box(secret), {"item": MASK}),
            (Login, Login(password=secret), {"password": MASK}),
            (Login, PRIVATE | {"password": "hunter2"}, {"password": MASK}),
            (Optional[SecretStr], "hunter2", MASK),
            (PublicUser, {"name": secret}, {"name": MASK}),
        ]
    )


def test_pydantics_other_types_cross_as_text():
    values = {
        "https://a.test/": pydantic.HttpUrl("https://a.test"),
        "postgres://a.test/db": pydantic.PostgresDsn("postgres://a.test/db"),
        "10.0.0.0/8": ipaddress.ip_network("10.0.0.0/8"),
        "a+": re.compile("a+"),
        "1/3": fractions.Fraction(1, 3),
    }
    check_received([(Any, list(values.values()), list(values))])


def test_a_result_that_does_not_fit_is_sent_without_what_the_hint_leaves_out():
    check_received(
        [
            (PublicUser, {**PRIVATE, "name": 7}, {"name": 7}),
            (PublicUser, None, None),
            (PublicUser, {}, {}),
            (PublicUser, "no such user", "no such user"),
            (PublicUser, [ANN], [PUBLIC]),
            (list[PublicUser], ANN, PUBLIC),
            (Team, Team.model_construct(lead=PRIVATE, size=2), {"lead": PUBLIC, "size": 2}),
            (Team, {"lead": RECORD, "size": "many"}, {"lead": PUBLIC, "size": "many"}),
            (int, "seven", "seven"),
        ]
    )


class Masking(pydantic.BaseModel):
    password_hash: Annotated[str, pydantic.AfterValidator(lambda _: "hidden")]
    age: int


@pytest.mark.parametrize(
    ("hint", "value"),
    [(PublicUser, ("Ann", "h4sh")), (Row, {"hash": "h4sh"}), (Masking, PRIVATE)],
)
def test_one_that_cannot_be_reduced_safely_is_an_error_that_shows_none_of_it(hint, value):
    result = run("give()", tools=[giving(hint, value)])
    assert "does not fit the return hint" in result.error.message
    assert "h4sh" not in str(result.error)
    assert [call.status for call in result.calls] == ["done"]


def test_the_model_is_told_of_the_fields_that_it_will_get():
    described = giving(Card, None)._definition["output_schema"]["properties"]
    assert list(described) == ["number", "scan", "chip", "size"]


def test_plain_results_are_not_walked():
    class Watched(list):
        def __iter__(self):
            walks.append(1)
            return super().__iter__()

    walks = []
    giving(Any, None)._encode_result(Watched([PUBLIC]))
    unhinted = len(walks)
    giving(list[dict[str, Optional[int]]], None)._encode_result(Watched([PUBLIC]))
    assert len(walks) == 2 * unhinted
