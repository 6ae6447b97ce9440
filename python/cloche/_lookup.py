"""Finds a class that a hint names, but that is not in its module's namespace."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any


def _imports_for_checkers(module: ModuleType) -> Iterator[ast.Import | ast.ImportFrom]:
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError):  # typed at a prompt, or shipped without its source
        return
    for block in tree.body:
        if isinstance(block, ast.If) and ast.unparse(block.test).endswith("TYPE_CHECKING"):
            yield from (
                each for each in block.body if isinstance(each, (ast.Import, ast.ImportFrom))
            )


def _imported(name: str, module: ModuleType) -> Any:
    scope = {"__name__": module.__name__, "__package__": module.__package__}
    for statement in _imports_for_checkers(module):
        if any((each.asname or each.name.split(".")[0]) == name for each in statement.names):
            with contextlib.suppress(ImportError):  # some modules exist only for type checkers
                exec(ast.unparse(statement), scope)
    return scope.get(name)


def _local_class(name: str, module: ModuleType) -> type | None:
    """Return the class that a function of the module defines, unless several functions do."""
    found: dict[str, type] = {}
    seen: set[int] = set()
    waiting: list[type] = [object]
    while waiting:
        kind = waiting.pop()
        is_here = vars(kind).get("__module__") == module.__name__
        if is_here and kind.__qualname__.endswith(f"<locals>.{name}"):
            found.setdefault(kind.__qualname__, kind)
        waiting += [each for each in type.__subclasses__(kind) if id(each) not in seen]
        seen.update(map(id, type.__subclasses__(kind)))
    return found.popitem()[1] if len(found) == 1 else None


def look_up(name: str, module_name: str) -> Any:
    """Return what the name stands for, or None. This may import a module."""
    module = sys.modules.get(module_name)
    if module is None:
        return None
    return vars(module).get(name) or _imported(name, module) or _local_class(name, module)
