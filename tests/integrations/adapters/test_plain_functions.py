"""Each framework can make its own tools of `sandbox_tools`, and we ours of LangChain's."""

from typing import Annotated

import pytest
import smolagents
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool
from langchain_core.tools import InjectedToolArg, StructuredTool, tool

import cloche


def double(n: int) -> int:
    """Return twice n."""
    return 2 * n


@pytest.fixture
def functions():
    with cloche.Sandbox(tools=[double]) as box:
        yield cloche.sandbox_tools(box)


def test_langchain(functions):
    tools = [tool(each, parse_docstring=True) for each in functions]
    assert "double(n: int) -> int" in tools[0].description
    assert "value: 42" in tools[0].invoke({"code": "double(21)"})


async def test_autogen(functions):
    tools = [FunctionTool(each, each.__doc__) for each in functions]
    assert tools[-1].schema["parameters"]["properties"]["packages"]["type"] == "array"
    assert "value: 42" in await tools[0].run_json({"code": "double(21)"}, CancellationToken())


def test_smolagents(functions):
    tools = [smolagents.tool(each) for each in functions]
    assert "value: 42" in tools[0](code="double(21)")


def test_a_langchain_tool_gets_only_the_arguments_that_the_gate_saw():
    seen = []
    schema = {"type": "object", "properties": {"n": {}}, "additionalProperties": True}
    loose = StructuredTool(name="loose", args_schema=schema, func=lambda **args: seen.append(args))

    @tool
    def strict(n: int, user: Annotated[str, InjectedToolArg] = "u1") -> None:
        """Record it."""
        seen.append(user)

    tools = [cloche.from_langchain(each) for each in (loose, strict)]
    for code in ("loose(n=1, type='tool_call', id='a', args={'n': 2})", "strict(1, user='u2')"):
        assert cloche.run(code, tools=tools).error.type == "ToolError"
    cloche.run("loose(1); strict(1)", tools=tools)
    assert seen == [{"n": 1}, "u1"]
