"""LangChain's tools as Cloche's. Nothing of LangChain is imported."""

from __future__ import annotations

from typing import Any

from ._tools import Tool, tool


def is_langchain_tool(given: object) -> bool:
    return hasattr(given, "tool_call_schema") and hasattr(given, "ainvoke")


def _schema_of(theirs: Any) -> dict[str, Any]:
    """Without the arguments that LangChain injects, which are not the program's to set."""
    model = theirs.tool_call_schema
    schema = model if isinstance(model, dict) else model.model_json_schema()
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def from_langchain(theirs: Any, **traits: Any) -> Tool:
    """`traits` are the keywords of `tool`."""

    async def call(**arguments: Any) -> Any:
        if arguments.get("type") == "tool_call":  # LangChain would run other arguments than these
            raise ValueError("an argument named type cannot be 'tool_call'")
        return await theirs.ainvoke(arguments)

    own = {"name": theirs.name, "description": theirs.description}
    return tool(call, **{**own, "input_schema": _schema_of(theirs), **traits})
