"""Looks up a name that a module defines only under `if TYPE_CHECKING:`."""

from __future__ import annotations

import ast
import contextlib
import inspect
import sys
from types import ModuleType
from typing import Any


def _type_checking_statements(module: ModuleType) -> list[ast.stmt]:
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError):  # typed at a prompt, or shipped without its source
        return []
    blocks = [each for each in tree.body if isinstance(each, ast.If)]
    guarded = [each for each in blocks if ast.unparse(each.test).endswith("TYPE_CHECKING")]
    return [statement for block in guarded for statement in block.body]


def _defines(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return any((each.asname or each.name.split(".")[0]) == name for each in statement.names)
    if isinstance(statement, ast.ClassDef):
        return statement.name == name
    names = [each for each in ast.walk(statement) if isinstance(each, ast.Name)]
    return any(each.id == name and isinstance(each.ctx, ast.Store) for each in names)


def _define(name: str, statements: list[ast.stmt], scope: dict[str, Any]) -> None:
    """Run the statements that define the name, after the earlier ones that they need."""
    for position, statement in enumerate(statements):
        if _defines(statement, name):
            used = {each.id for each in ast.walk(statement) if isinstance(each, ast.Name)}
            for needed in used - scope.keys():
                _define(needed, statements[:position], scope)
            with contextlib.suppress(Exception):  # some modules exist only for type checkers
                exec(ast.unparse(statement), scope)


def look_up(name: str, module_name: str) -> Any:
    """Return what the name stands for, or None. This may import a module."""
    module = sys.modules.get(module_name)
    scope = dict(vars(module)) if module else {}
    if module and name not in scope:
        _define(name, _type_checking_statements(module), scope)
    return scope.get(name)
