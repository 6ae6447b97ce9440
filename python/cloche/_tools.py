"""Host functions as tools."""

from __future__ import annotations

import abc
import dataclasses
import functools
import inspect
import math
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from inspect import Parameter
from typing import TYPE_CHECKING, Any, TypedDict, overload

from . import _values, _view
from ._call import Call
from ._errors import ConfigError
from ._hints import Schema, hints_of, is_plain, schema_of, to_type

if TYPE_CHECKING:
    from typing_extensions import Unpack

_PLAIN_DEFAULTS = (type(None), bool, int, str)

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
    input_schema: Mapping[str, Any] | None = None
    read_only: bool = False
    irreversible: bool = False
    cost: float = 1
    timeout: float | str | None = None
    key: Sequence[str] | None = None
    idempotent: bool = False
    inline: bool = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the function directly. No gate is involved."""
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Tool:
        if instance is None:
            return self
        return dataclasses.replace(self, function=types.MethodType(self.function, instance))

    @functools.cached_property
    def _call_names(self) -> list[str]:
        hinted = (Call, typing.Optional[Call])
        return [each.name for each, hint in self._all_parameters if hint in hinted]

    @functools.cached_property
    def _parameters(self) -> list[tuple[Parameter, Any]]:
        return [each for each in self._all_parameters if each[0].name not in self._call_names]

    @functools.cached_property
    def _all_parameters(self) -> list[tuple[Parameter, Any]]:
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
        if self.key is not None:
            own["key"] = list(self.key)
        if self.idempotent:
            own["idempotent"] = True
        if isinstance(self.function, Relay):
            return {**self.function.traits, **own}
        if self.input_schema is None:
            own["input_schema"] = self._derive_schema()
        own.update({trait: value for trait, value in self._binding_traits().items() if value})
        return {**own, "output_schema": self._describe_result()}

    def _binding_traits(self) -> dict[str, Any]:
        defaults = {p.name: p.default for p, _ in self._parameters if p.default is not p.empty}
        hinted = all(is_plain(hint) for _, hint in self._parameters)
        plain = hinted and all(map(_is_plain_default, defaults.values()))
        traits = {"defaults": defaults} if plain else {"binds": True}
        return {**traits, "takes_call": bool(self._call_names)}

    def _bind(self, arguments: Mapping[str, Any]) -> Bound:
        """Convert a call's arguments to their hinted types. Raises if one does not fit."""
        for name in arguments.keys() & {*self._fixed, *self._call_names}:
            raise ValueError(f"{name}: it cannot be set")
        rest = dict(arguments)
        values: dict[str, Any] = {}
        for parameter, hint in self._parameters:
            name = parameter.name
            if parameter.kind is Parameter.VAR_KEYWORD:
                rest = {key: _convert(key, hint, value) for key, value in rest.items()}
            elif name in rest:
                values[name] = _convert(name, hint, rest.pop(name))
            elif parameter.default is not Parameter.empty:
                values[name] = parameter.default
        return Bound(self, {**values, **rest})

    def _encode_result(self, result: Any) -> bytes:
        return _values.encode(result)


@dataclasses.dataclass(frozen=True)
class Bound:
    """A call's arguments as its tool will get them."""

    tool: Tool
    values: dict[str, Any]

    def encode(self) -> bytes:
        return _view.encode(self.values)

    def invoke(self, call: Call | None) -> Any:
        by_name = {**self.values, **dict.fromkeys(self.tool._call_names, call)}
        by_position: list[Any] = []
        parameters = [each for each, _ in self.tool._all_parameters]
        has_star = any(each.kind is Parameter.VAR_POSITIONAL for each in parameters)
        for each in parameters:
            if each.kind is Parameter.VAR_POSITIONAL:
                by_position += by_name.pop(each.name, [])
            elif each.kind is each.POSITIONAL_ONLY or (has_star and each.kind < each.KEYWORD_ONLY):
                by_position.append(by_name.pop(each.name))
        return self.tool.function(*by_position, **by_name)


def _is_plain_default(value: Any) -> bool:
    return math.isfinite(value) if type(value) is float else type(value) in _PLAIN_DEFAULTS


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


class _Traits(TypedDict, total=False):
    name: str | None
    description: str | None
    input_schema: Mapping[str, Any] | None
    read_only: bool
    irreversible: bool
    cost: float
    timeout: float | str | None
    key: Sequence[str] | None
    idempotent: bool
    inline: bool


def _key_names(key: Any) -> tuple[str, ...] | None:
    names = [key] if isinstance(key, str) else key
    if names is None:
        return None
    if not isinstance(names, Sequence) or not all(isinstance(each, str) for each in names):
        raise ConfigError(f"key must be a list of the names of arguments, not {key!r:.80}")
    return tuple(names)


def _from_function(function: Function, name: str | None) -> Tool:
    if not callable(function):
        raise ConfigError(f"a tool must be a function, not {function!r:.80}")
    origin = function.func if isinstance(function, functools.partial) else function
    chosen = getattr(origin, "__name__", "<lambda>") if name is None else name
    if chosen == "<lambda>":
        raise ConfigError(f"{function!r:.80} has no name; pass it as cloche.tool(f, name=...)")
    return Tool(function, chosen, inspect.getdoc(origin) or "")


def _decorate(target: Function, traits: Mapping[str, Any]) -> Tool:
    base = target if isinstance(target, Tool) else _from_function(target, traits.get("name"))
    given = {trait: value for trait, value in traits.items() if value is not None}
    given.update({trait: traits[trait] for trait in ("key", "timeout") if trait in traits})
    if given.get("irreversible"):
        given.setdefault("read_only", False)
    return dataclasses.replace(base, **{**given, "key": _key_names(given.get("key", base.key))})


@overload
def tool(function: Function, /, **traits: Unpack[_Traits]) -> Tool: ...


@overload
def tool(**traits: Unpack[_Traits]) -> Callable[[Function], Tool]: ...


def tool(
    function: Function | None = None, /, **traits: Unpack[_Traits]
) -> Tool | Callable[[Function], Tool]:
    """Make a plain or async function a tool. Works as a decorator, with or without arguments.

    The keywords are `name`, `description`, `input_schema`, `read_only`, `irreversible`, `cost`,
    `timeout`, `key`, `idempotent` and `inline`. The first three default to the function's name,
    docstring and hints. Given a Tool, it returns a copy in which only the keywords given differ.
    """
    for unknown in traits.keys() - _Traits.__annotations__.keys():
        raise TypeError(f"tool() got an unexpected keyword argument {unknown!r}")
    if function is None:
        return lambda target: _decorate(target, traits)
    return _decorate(function, traits)
