"""Rules and budgets for MCP tools that go by two names: `server.tool`, and the bare `tool`.

The gate knows a tool by one of them, and a glob that was written for the other must not miss it.
"""

from __future__ import annotations

import fnmatch
import glob
from collections.abc import Mapping, Sequence
from typing import Any

from .._errors import ConfigError
from .._tools._tool import RawTool, Tool


def server_and_name(each: Tool) -> tuple[str | None, str]:
    """Return a tool's MCP server, if it has one and has not been renamed, and its bare name."""
    full = each.function.definition["name"] if isinstance(each.function, RawTool) else ""
    server, dot, bare = full.partition(".")
    return (server, bare) if dot and each.name in (full, bare) else (None, each.name)


def _matches(pattern: str, name: str) -> bool:
    """As in the engine, where `[^a]` is `[!a]`."""
    return pattern == name or fnmatch.fnmatchcase(name, pattern.replace("[^", "[!"))


def _matched_by(pattern: str, tools: Sequence[Tool]) -> list[str]:
    return [each.name for each in tools if _matches(pattern, each.name)]


def _meant_by(pattern: str, tools: Sequence[Tool]) -> list[str]:
    """A pattern with no dot matches bare names only: `search*` does not match `search.delete`."""

    def is_meant(server: str | None, bare: str) -> bool:
        names_server = server is not None and "." in pattern
        return _matches(pattern, bare) or (names_server and _matches(pattern, f"{server}.{bare}"))

    return [each.name for each in tools if is_meant(*server_and_name(each))]


def _rules_for(rule: Any, kind: str, tools: Sequence[Tool]) -> list[Any]:
    pattern = rule.get("tool") if isinstance(rule, Mapping) else rule
    if not isinstance(pattern, str):
        return [rule]
    meant, matched = _meant_by(pattern, tools), _matched_by(pattern, tools)
    if meant == matched:
        return [rule]
    # A glob that restricts is kept, for the tools that a server may have later.
    kept = [pattern] if kind != "allow" and glob.escape(pattern) != pattern else []
    patterns = [*kept, *map(glob.escape, meant)]
    return [{**rule, "tool": each} if isinstance(rule, Mapping) else each for each in patterns]


def _one_glob_for(pattern: str, tools: Sequence[Tool]) -> str:
    """The tools of one limit share its count, so it cannot be split as a rule can."""
    meant = _meant_by(pattern, tools)
    if set(meant) <= set(_matched_by(pattern, tools)):
        return pattern
    for other in (f"*.{pattern}", f"*{pattern}", glob.escape(meant[0])):
        if _matched_by(other, tools) == meant:
            return other
    raise ConfigError(
        f"budget: per_tool: {pattern!r} cannot count {', '.join(meant)} together, as those are "
        "their names here; give limits for those names"
    )


def _budget_for(budget: Any, tools: Sequence[Tool]) -> Any:
    if not isinstance(budget, Mapping):
        return budget
    renamed = dict(budget)
    if "daily" in budget:
        renamed["daily"] = _budget_for(budget["daily"], tools)
    if isinstance(limits := budget.get("per_tool"), Mapping):
        renamed["per_tool"] = {_one_glob_for(str(key), tools): limits[key] for key in limits}
        if len(renamed["per_tool"]) < len(limits):
            raise ConfigError("budget: per_tool: two of its limits are for the same tools")
    return renamed


def match_both_names(settings: Mapping[str, Any], tools: Sequence[Tool]) -> dict[str, Any]:
    """Return a gate's settings for `tools`. What is malformed is left for the gate to refuse."""
    renamed = dict(settings)
    for kind in ("allow", "ask", "deny"):
        if isinstance(rules := settings.get(kind), (list, tuple)):
            renamed[kind] = [each for rule in rules for each in _rules_for(rule, kind, tools)]
    if "budget" in settings:
        renamed["budget"] = _budget_for(settings["budget"], tools)
    return renamed
