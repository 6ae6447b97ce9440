"""LangChain's tools as Cloche's. Nothing of LangChain is imported."""

from __future__ import annotations

import copy
import typing
from collections.abc import Mapping
from typing import Any

from .._errors import ConfigError
from . import _hints, _pydantic
from ._binding import Binder, Bound, function_hints, may_set, schema_defaults
from ._resolve import parameters_of

_FILLED_IN_BY_LANGCHAIN = ("callbacks", "config", "run_manager")


def is_langchain_tool(given: object) -> bool:
    return hasattr(given, "tool_call_schema") and hasattr(given, "ainvoke")


def _schema_of(theirs: Any) -> dict[str, Any]:
    """Without the arguments that LangChain injects, which are not the program's to set."""
    schema = theirs.tool_call_schema
    if theirs.args_schema is None and not _is_own(theirs, "_run"):  # a Tool of one input
        schema = {"type": "object", "properties": theirs.args, "required": list(theirs.args)}
    elif _hints.is_model(schema):
        schema = _pydantic.json_schema(schema, with_defaults=True)
    elif not isinstance(schema, dict):
        schema = schema.schema()
    return {"additionalProperties": False, **schema} if "properties" in schema else dict(schema)


def _is_own(theirs: Any, method: str) -> bool:
    """Whether a method is the tool's own, and not one that LangChain gives every tool."""
    return not getattr(theirs, method).__module__.startswith("langchain_core.tools")


def _copy_with(theirs: Any, **attributes: Any) -> Any:
    """The tool is the caller's, and may serve other calls meanwhile, so it is never changed."""
    changed = copy.copy(theirs)
    for name, value in attributes.items():
        object.__setattr__(changed, name, value)
    return changed


class LangChainFunction(Binder):
    """Lets LangChain parse the arguments before the gate judges them, and not again after."""

    def __init__(self, theirs: Any) -> None:
        if not hasattr(theirs, "_parse_input"):
            raise ConfigError(f"{theirs!r:.80} is not a LangChain BaseTool")
        self._theirs, self.schema = theirs, _schema_of(theirs)
        coroutine = getattr(theirs, "coroutine", None)
        own = [name for name in ("_arun", "arun", "ainvoke") if _is_own(theirs, name)]
        self._is_async = bool(coroutine or own)
        method = theirs._arun if "_arun" in own else theirs._run
        self._target = coroutine or getattr(theirs, "func", None) or method

    def __call__(self, /, **arguments: Any) -> Any:
        return self.bind(arguments).invoke(None)

    def definition(self) -> dict[str, Any]:
        return {"input_schema": self.schema, "binds": True}

    def return_hint(self) -> Any:
        hint = function_hints(self._target).get("return", Any)
        if self._theirs.response_format != "content_and_artifact":
            return hint
        return next(iter(typing.get_args(hint)), Any)

    def _parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        parser = self._theirs
        if parser.args_schema is None and _is_own(parser, "_run"):  # LangChain would check nothing
            parser = _copy_with(parser, args_schema=parser.get_input_schema())
        try:
            return dict(parser._parse_input(arguments, None))
        except ValueError as error:
            raise ValueError(_pydantic.explain(error)) from None

    def _defaults(self) -> dict[str, Any]:
        """Those that LangChain leaves to the function, or to a server behind a JSON schema."""
        stated = schema_defaults(self._theirs.args_schema)
        defaults = {name: copy.deepcopy(each) for name, each in stated.items() if each is not None}
        for each in parameters_of(self._target):
            is_theirs = each.name in _FILLED_IN_BY_LANGCHAIN or not may_set(self.schema, each.name)
            if each.default is not each.empty and not is_theirs:
                defaults[each.name] = each.default
        return defaults

    def bind(self, arguments: Mapping[str, Any]) -> Bound:
        values = self._parse(dict(arguments))
        values.update({name: each for name, each in self._defaults().items() if name not in values})
        if values.get("type") == "tool_call":  # LangChain would take the arguments for a message
            raise ValueError("type: it cannot be 'tool_call'")
        shown = {k: v for k, v in values.items() if k in arguments or may_set(self.schema, k)}
        bound = Bound(shown, arguments, lambda call: self._run(values))
        bound.encode()
        return bound

    def _run(self, values: dict[str, Any]) -> Any:
        """A handler would turn a failure into a result, and hide that the outcome is unknown."""
        theirs = self._theirs
        prepared = _copy_with(
            theirs,
            _parse_input=lambda *unused, **unused_too: dict(values),
            _run=theirs._run,
            _arun=theirs._arun,
            handle_tool_error=False,
            handle_validation_error=False,
        )
        return (prepared.ainvoke if self._is_async else prepared.invoke)(dict(values))
