"""Evaluates annotations, including those that use a name which cannot be found at run time."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import operator
import re
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

from ._call import Call
from ._type_checking import look_up

_MISSING_NAMES_MAX = 32


class Unresolved(type):
    """A placeholder for a name that is local to a function, or imported only for a type checker."""

    def _find(cls) -> Any:
        """Return the real object, or None. A placeholder that can be looked up overrides this."""
        return None

    def __getattr__(cls, name: str) -> Any:
        if name.startswith(("_", "model_")):
            raise AttributeError(name)
        return _placeholder(name, lambda: getattr(cls._find(), name, None))

    def __getitem__(cls, arguments: Any) -> Any:
        return types.GenericAlias(cls, arguments)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return Unresolved(f"{cls.__name__}(...)", (), {})


class ForwardName(type):
    """A name that Python leaves in quotes: where an alias recurs and, before 3.11, in list["X"]."""

    evaluate: Callable[[], Any]


def _placeholder(name: str, find: Callable[[], Any]) -> Any:
    """Call must be recognised, or the program could set the parameter."""
    if name == "Call":
        return Call
    if name in typing.__all__:
        return getattr(typing, name)
    return Unresolved(name, (), {"_find": functools.cache(find)})


def look_up_hint(hint: Any) -> Any:
    """Return what an Unresolved stands for if that can be found, and otherwise the hint itself."""
    origin = typing.get_origin(hint) or hint
    real = origin._find() if isinstance(origin, Unresolved) else None
    if real is None:
        return hint
    return real if origin is hint else real[typing.get_args(hint)]


class _RewriteUnions(ast.NodeTransformer):
    """Python 3.9 cannot evaluate `A | B`."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not isinstance(node.op, ast.BitOr):
            return node
        left, right = (ast.unparse(self.visit(side)) for side in (node.left, node.right))
        return ast.parse(f"_Union[{left}, {right}]", mode="eval").body

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node


def _evaluate(annotation: Any, namespace: dict[str, Any], names: dict[str, Any]) -> Any:
    if isinstance(annotation, str) and sys.version_info < (3, 10):
        annotation = ast.unparse(_RewriteUnions().visit(ast.parse(annotation, mode="eval")))
    owner = types.SimpleNamespace(__annotations__={"hint": annotation})
    names = {**names, "_Union": typing.Union}
    return typing.get_type_hints(owner, namespace, names, include_extras=True)["hint"]


def _with_placeholders(annotation: Any, namespace: dict[str, Any], local: Mapping[str, Any]) -> Any:
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if re.match(r"(\w+\.)?ClassVar\b", annotation if isinstance(annotation, str) else ""):
        return typing.ClassVar
    names = dict(local)
    with contextlib.suppress(Exception):
        for _ in range(_MISSING_NAMES_MAX):
            try:
                return _evaluate(annotation, namespace, names)
            except NameError as error:
                missing = str(error).split("'")[1]
                find = functools.partial(look_up, missing, namespace.get("__name__", ""))
                names[missing] = _placeholder(missing, find)
    return Unresolved(annotation, (), {}) if isinstance(annotation, str) else annotation


def _defer_quoted(hint: Any, defer: Callable[[str], Any]) -> Any:
    text = getattr(hint, "__forward_arg__", hint)
    if isinstance(text, str):
        return defer(text)
    origin: Any = typing.get_origin(hint)
    before = () if origin in (None, typing.Literal) else getattr(hint, "__args__", ())
    after = tuple(_defer_quoted(each, defer) for each in before)
    if all(map(operator.is_, before, after)):
        return hint
    if isinstance(hint, types.GenericAlias):
        return types.GenericAlias(origin, after)
    return hint.copy_with(after) if hasattr(hint, "copy_with") else typing.Union[after]


def resolve(annotation: Any, namespace: dict[str, Any], local: Mapping[str, Any]) -> Any:
    """Return the hint, with an Unresolved for each part that cannot be found."""

    def evaluate(part: Any) -> Any:
        return _defer_quoted(_with_placeholders(part, namespace, local), defer)

    @functools.cache
    def defer(text: str) -> Any:
        return ForwardName(text, (), {"evaluate": functools.cache(lambda: evaluate(text))})

    return evaluate(annotation)


def _annotations_of(owner: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        try:
            return annotationlib.get_annotations(owner)
        except NameError:
            return annotationlib.get_annotations(owner, format=annotationlib.Format.STRING)
    if isinstance(owner, type):
        return dict(vars(owner).get("__annotations__", {}))
    return dict(getattr(owner, "__annotations__", {}))


def namespace_of(owner: Any) -> dict[str, Any]:
    module = sys.modules.get(getattr(owner, "__module__", None) or "")
    return dict(getattr(owner, "__globals__", vars(module) if module else {}))


def _local_names(owner: Any) -> dict[str, Any]:
    names = {each.__name__: each for each in getattr(owner, "__type_params__", ())}
    if isinstance(owner, type):
        nested = {name: each for name, each in vars(owner).items() if isinstance(each, type)}
        return {**nested, owner.__name__: owner, **names}
    with contextlib.suppress(TypeError, ValueError):
        return {**inspect.getclosurevars(owner).nonlocals, **names}
    return names


def hints_of(owner: Any) -> dict[str, Any]:
    """Return the hints of a function or class. Each is resolved independently of the others."""
    hints = {}
    for each in reversed(owner.__mro__) if isinstance(owner, type) else [owner]:
        source = each if isinstance(each, type) else inspect.unwrap(each)
        namespace, local = namespace_of(source), _local_names(source)
        for name, annotation in {**_annotations_of(source), **_annotations_of(each)}.items():
            module = sys.modules.get(getattr(annotation, "__forward_module__", None) or "")
            hints[name] = resolve(annotation, vars(module) if module else namespace, local)
    return hints


def parameters_of(function: Any) -> list[inspect.Parameter]:
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):
        import annotationlib

        options["annotation_format"] = annotationlib.Format.FORWARDREF
    try:
        return list(inspect.signature(function, **options).parameters.values())
    except ValueError:  # a builtin that does not say
        return [inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD)]
