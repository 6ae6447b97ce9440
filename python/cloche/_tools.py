"""Host functions as tools."""

from __future__ import annotations

import abc
import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from inspect import Parameter
from typing import Any, overload

from ._errors import ConfigError
from ._hints import Schema, hints_of, schema_of, to_type

Function = Callable[..., Any]
Outcome = tuple[str, bytes]


class Relay(abc.ABC):
    """A tool's function that is served elsewhere, and so takes and gives JSON as it is."""

    #: What its tool's definition has besides the keywords of `tool`.
    traits: Mapping[str, Any]

    @abc.abstractmethod
    def forward(self, arguments: bytes, abandoned: Future[None]) -> Outcome:
        """Make the call, and give it up if `abandoned` is cancelled."""


@dataclasses.dataclass(frozen=True, eq=False)
class Tool:
    """A function that a program may call, and what the gate knows of it. Made by `tool`."""

    function: Function
    name: str
    description: str
    input_schema: Mapping[str, Any] | None
    read_only: bool
    irreversible: bool
    cost: float
    timeout: float | str | None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function directly. No gate is involved."""
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        if instance is None:
            return self
        return dataclasses.replace(self, function=types.MethodType(self.function, instance))

    @functools.cached_property
    def _parameters(self) -> list[tuple[Parameter, Any]]:
        """Each parameter, with the hint for the argument of that name."""
        try:
            parameters = inspect.signature(self.function).parameters.values()
        except ValueError:  # a builtin that does not say
            return [(Parameter("arguments", Parameter.VAR_KEYWORD), Any)]
        hints = hints_of(_annotated_part(self.function))
        free = [each for each in parameters if each.name not in self._fixed]
        return [(each, _hint_for(each, hints.get(each.name, Any))) for each in free]

    @functools.cached_property
    def _fixed(self) -> set[str]:
        """What the caller bound with functools.partial, which is not the program's to change."""
        return _bound_names(self.function)

    def _derive_schema(self) -> Schema:
        definitions: Schema = {}
        schema: Schema = {
            "type": "object",
            "properties": {},
            "required": [],
            "additionalProperties": False,
        }
        for parameter, hint in self._parameters:
            part = schema_of(hint, definitions)
            if parameter.kind is Parameter.VAR_KEYWORD:
                schema["additionalProperties"] = part
                continue
            schema["properties"][parameter.name] = part
            if parameter.default is Parameter.empty and parameter.kind != Parameter.VAR_POSITIONAL:
                schema["required"].append(parameter.name)
        return {**schema, "$defs": definitions} if definitions else schema

    def _describe_result(self) -> Schema | None:
        """What the return hint says, for a model to read. Nothing is checked against it."""
        definitions: Schema = {}
        is_class = isinstance(self.function, type)
        hints = {} if is_class else hints_of(_annotated_part(self.function))
        schema = schema_of(hints.get("return", Any), definitions)
        return {**schema, "$defs": definitions} if definitions else schema or None

    @functools.cached_property
    def _definition(self) -> dict[str, Any]:
        """The tool as the engine takes it."""
        traits = ("name", "description", "read_only", "irreversible", "cost", "timeout")
        own = {trait: getattr(self, trait) for trait in traits}
        if self.input_schema is not None:
            own["input_schema"] = self.input_schema
        if isinstance(self.function, Relay):
            return {**self.function.traits, **own}
        if self.input_schema is None:
            own["input_schema"] = self._derive_schema()
        return {**own, "output_schema": self._describe_result()}

    def _bind(self, arguments: Mapping[str, Any]) -> Callable[[], Any]:
        """Convert a call's arguments to their hinted types. Raises if one does not fit."""
        for name in arguments.keys() & self._fixed:
            raise ValueError(f"{name}: it cannot be set")
        rest = dict(arguments)
        by_position: list[Any] = []
        by_name: dict[str, Any] = {}
        has_star = any(each.kind is Parameter.VAR_POSITIONAL for each, _ in self._parameters)
        for parameter, hint in self._parameters:
            name, kind = parameter.name, parameter.kind
            if kind is Parameter.VAR_KEYWORD:
                rest = {key: _convert(key, hint, value) for key, value in rest.items()}
            elif kind is Parameter.VAR_POSITIONAL:
                by_position += _convert(name, hint, rest.pop(name, []))
            elif kind is Parameter.POSITIONAL_ONLY or (has_star and kind < Parameter.KEYWORD_ONLY):
                given = name in rest
                by_position.append(
                    _convert(name, hint, rest.pop(name)) if given else parameter.default
                )
            elif name in rest:
                by_name[name] = _convert(name, hint, rest.pop(name))
        return functools.partial(self.function, *by_position, **by_name, **rest)


def _bound_names(function: Any) -> set[str]:
    function = inspect.unwrap(function, stop=lambda each: isinstance(each, functools.partial))
    if not isinstance(function, functools.partial):
        return set()
    return {*function.keywords, *_bound_names(function.func)}


def _annotated_part(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return _annotated_part(function.func)
    if isinstance(function, type):
        return function.__init__  # type: ignore[misc]
    plain = inspect.isroutine(function) or hasattr(function, "__wrapped__")
    return function if plain else function.__call__


def _hint_for(parameter: Parameter, hint: Any) -> Any:
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return list[hint]
    return typing.Optional[hint] if parameter.default is None and hint is not Any else hint


def _convert(name: str, hint: Any, value: Any) -> Any:
    try:
        return to_type(hint, value)
    except Exception as error:
        raise ValueError(f"{name}: {error}") from error


@overload
def tool(
    function: Function,
    /,
    *,
    name: str | None = ...,
    description: str | None = ...,
    input_schema: Mapping[str, Any] | None = ...,
    read_only: bool = ...,
    irreversible: bool = ...,
    cost: float = ...,
    timeout: float | str | None = ...,
) -> Tool: ...


@overload
def tool(
    *,
    name: str | None = ...,
    description: str | None = ...,
    input_schema: Mapping[str, Any] | None = ...,
    read_only: bool = ...,
    irreversible: bool = ...,
    cost: float = ...,
    timeout: float | str | None = ...,
) -> Callable[[Function], Tool]: ...


def tool(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    input_schema: Mapping[str, Any] | None = None,
    read_only: bool = False,
    irreversible: bool = False,
    cost: float = 1,
    timeout: float | str | None = None,
) -> Tool | Callable[[Function], Tool]:
    """Make a plain or async function a tool. Works as a decorator, with or without arguments.

    The name, description and input schema default to the function's name, docstring and hints.
    """

    def decorate(target: Function) -> Tool:
        if not callable(target):
            raise ConfigError(f"a tool must be a function, not {target!r:.80}")
        if isinstance(target, Tool):
            target = target.function
        origin = target.func if isinstance(target, functools.partial) else target
        chosen = getattr(origin, "__name__", "<lambda>") if name is None else name
        if chosen == "<lambda>":
            raise ConfigError(f"{target!r:.80} has no name; pass it as cloche.tool(f, name=...)")
        text = (inspect.getdoc(origin) or "") if description is None else description
        return Tool(target, chosen, text, input_schema, read_only, irreversible, cost, timeout)

    return decorate if function is None else decorate(function)
