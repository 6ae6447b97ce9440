"""The gate judges what a LangChain or smolagents tool gets, and learns how it failed."""

import asyncio
import itertools
import threading
from decimal import Decimal
from typing import Annotated

import pydantic
import pytest
import smolagents
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, ToolException, tool
from langchain_core.tools import Tool as SingleInputTool
from smolagents.local_python_executor import InterpreterError

import cloche
from cloche.smolagents import ClocheExecutor

SMALL = {"tool": "pay", "when": {"properties": {"amount": {"maximum": 100}}}}


class PublicUser(pydantic.BaseModel):
    name: str


class User(PublicUser):
    password_hash: str


@pytest.mark.parametrize("kind", ["func", "coroutine"])
def test_a_langchain_tool_is_validated_once_and_gets_what_was_recorded(kind):
    serial = itertools.count(1)

    class Payment(pydantic.BaseModel):
        cents: Annotated[int, pydantic.AfterValidator(lambda dollars: dollars * 100)]
        reference: int = pydantic.Field(default_factory=lambda: next(serial))

    def func(**arguments):
        return arguments

    async def coroutine(**arguments):
        return arguments

    function = {"func": func, "coroutine": coroutine}[kind]
    pay = StructuredTool(name="pay", args_schema=Payment, **{kind: function})
    result = cloche.run("pay(3)", tools=[pay])
    assert result.value == result.calls[0].args == {"cents": 300, "reference": 1}
    assert asyncio.run(pay.ainvoke({"cents": 4})) == {"cents": 400, "reference": 2}


def decorated(paid):
    @tool
    def pay(amount: Decimal = Decimal(5000)) -> None:
        """Pay."""
        paid.append(amount)

    return pay


def subclassed(paid):
    class Pay(BaseTool):
        def _run(self, amount: Decimal = Decimal(5000), run_manager=None):
            paid.append(amount)

    return Pay(name="pay", description="Pay.")


def by_json_schema(paid):
    schema = {"type": "object", "properties": {"amount": {"type": "number", "default": 5000}}}

    def pay(**arguments):
        paid.append(arguments["amount"])

    return StructuredTool(name="pay", args_schema=schema, func=pay)


@pytest.mark.parametrize("call", ["pay()", "pay('999999')"])
@pytest.mark.parametrize("make", [decorated, subclassed, by_json_schema])
def test_a_rule_judges_a_langchain_tools_defaults_and_coercions(make, call):
    paid = []
    gate = cloche.Gate([cloche.from_langchain(make(paid), irreversible=True)], allow=[SMALL])
    result = cloche.run(f"pay(7)\n{call}", gate=gate)
    assert paid == [7]
    assert result.calls[1].status in ("denied", "invalid")


def test_an_argument_that_langchain_refuses_is_invalid_even_if_it_has_a_handler():
    @tool
    def find(name: Annotated[str, pydantic.Field(pattern="^[a-z]+$")]) -> str:
        """Find."""
        return name

    find.handle_validation_error = True
    result = cloche.run("find('A')", tools=[find])
    assert "bad arguments for find: name: String should match" in result.error.message
    assert result.calls[0].status == "invalid"


def test_a_langchain_tool_keeps_its_state_callbacks_and_injected_arguments():
    ended = []

    class Listener(BaseCallbackHandler):
        def on_tool_end(self, output, **unused):
            ended.append(output)

    class Count(BaseTool):
        total: int = 0

        async def _arun(self, step: int = 1):
            self.total += step
            return self.total

        def _run(self, step: int = 1):
            raise NotImplementedError

    @tool
    def who(config: RunnableConfig, user: Annotated[str, InjectedToolArg] = "u1") -> str:
        """Say who."""
        return user

    count = Count(name="count", description="Count.", callbacks=[Listener()])
    result = cloche.run("count(), count(2), who()", tools=[count, who])
    assert (result.value, count.total, ended) == ([1, 3, "u1"], 3, [1, 3])
    assert result.calls[2].args == {}


def test_a_langchain_tool_of_one_input_is_called_with_it():
    shout = SingleInputTool("shout", str.upper, "Shout.")
    assert cloche.run("shout('a')", tools=[shout]).value == "A"


def test_a_handler_does_not_hide_that_the_outcome_is_unknown():
    def pay() -> None:
        """Pay."""
        raise ToolException("try later") from TimeoutError()

    theirs = StructuredTool.from_function(pay, handle_tool_error=True)
    assert cloche.run("pay()", tools=[theirs]).calls[0].status == "unknown"


def test_a_plain_langchain_tool_can_run_inline():
    @tool
    def thread() -> int:
        """Say which thread."""
        return threading.get_ident()

    inline = cloche.from_langchain(thread, inline=True)
    assert cloche.run("thread()", tools=[inline]).value == threading.get_ident()


def test_a_langchain_result_follows_the_functions_hint():
    @tool(response_format="content_and_artifact")
    def find() -> tuple[PublicUser, str]:
        """Find."""
        return User(name="Ann", password_hash="h4sh"), "artifact"

    assert cloche.run("find()", tools=[find]).value == {"name": "Ann"}


def test_a_rule_judges_a_smolagents_tools_defaults():
    paid = []

    class Pay(smolagents.Tool):
        name, description, output_type = "pay", "Pay.", "object"
        inputs = {"amount": {"type": "any", "description": "Euros.", "nullable": True}}  # noqa: RUF012

        def forward(self, amount: Decimal = Decimal(5000)) -> PublicUser:
            paid.append(amount)
            return User(name="Ann", password_hash="h4sh")

    large = {"tool": "pay", "when": {"properties": {"amount": {"minimum": 100}}}}
    with ClocheExecutor(gate={"deny": [large]}) as executor:
        executor.send_tools({"pay": Pay()})
        assert executor("pay('7')").output == {"name": "Ann"}
        for call in ("pay()", "pay('999999')"):
            with pytest.raises(InterpreterError, match="ToolDenied"):
                executor(call)
    assert paid == [7]
