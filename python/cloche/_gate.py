"""A gate's settings. The gate itself is in the engine."""

from __future__ import annotations

import base64
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Union

from ._approval import ApprovalRequest, Decision, WebhookApprover
from ._errors import ConfigError
from ._tools._mcp import McpTools
from ._tools._tool import Function, Tool, as_tool
from ._transport._request import call_engine
from ._transport._settings import current_folder, json_copy

Rule = Union[str, Mapping[str, Any]]
Approver = Union[Callable[[ApprovalRequest], object], WebhookApprover, Mapping[str, Any], str]
Tools = Iterable[Union[Function, McpTools]]
#: Waits for what a callback returned, if that is an awaitable or a future, and returns the value.
WaitFor = Callable[[Any], Any]

_AUDIT_VARIABLES = ("CLOCHE_AUDIT_KEY", "XDG_STATE_HOME", "HOME")


@dataclasses.dataclass(frozen=True)
class ToolCall:
    """What `before_call` and `after_call` are given. Nothing in `args` is redacted."""

    run: str
    tool: str
    args: dict[str, Any]
    labels: dict[str, str]


@dataclasses.dataclass(frozen=True)
class BudgetEvent:
    """A limit that is 80% used or, if `exceeded`, that `amount` more would go over."""

    key: str
    glob: str | None
    daily: bool
    limit: float
    used: float
    amount: float
    tool: str | None
    exceeded: bool


def _as_sources(tools: Tools | None) -> list[Iterable[Tool]]:
    """Return groups of tools. A group from MCP servers may change from run to run."""
    if isinstance(tools, McpTools):
        return [tools]
    if isinstance(tools, (str, Mapping)) or not isinstance(tools or (), Iterable):
        raise ConfigError(f"tools must be a list of functions, not {type(tools).__name__}")
    return [each if isinstance(each, McpTools) else [as_tool(each)] for each in tools or ()]


def _approver_setting(approver: Approver | None) -> object:
    """Return the setting for an approver that the engine runs by itself."""
    if isinstance(approver, WebhookApprover):
        secret = approver.secret
        if isinstance(secret, bytes):
            secret = "whsec_" + base64.b64encode(secret).decode()
        return {"url": approver.url, "secret": secret}
    if approver == "terminal":
        terminal = next((os.ttyname(fd) for fd in range(3) if os.isatty(fd)), None)
        return {"terminal": terminal} if terminal else approver
    return None if callable(approver) else approver


class Gate:
    """Tools, and the rules that govern each call to them. One gate can serve many runs at once.

    A rule is a glob, or `{"tool": glob, "when": schema}`. Deny beats ask, and ask beats allow.
    `approver(request)`, `before_call(call)`, `after_call(call, result)` and `on_budget(event)` may
    be plain or async. A wrong setting raises ConfigError here. docs/reference/gate.md has them all.
    """

    def __init__(
        self,
        tools: Tools | None = None,
        *,
        allow: Sequence[Rule] | None = None,
        ask: Sequence[Rule] | None = None,
        deny: Sequence[Rule] | None = None,
        approver: Approver | None = None,
        approval_timeout: float | str | None = None,
        max_pending: int | None = None,
        max_denials: int | None = None,
        budget: Mapping[str, Any] | None = None,
        state: str | os.PathLike[str] | None = None,
        on_budget: Callable[[BudgetEvent], object] | None = None,
        health: Mapping[str, str] | None = None,
        audit: str | os.PathLike[str] | None = None,
        redact: Sequence[str] | None = None,
        before_call: Callable[[ToolCall], object] | None = None,
        after_call: Callable[[ToolCall, Any], object] | None = None,
        **unknown: object,
    ) -> None:
        self._sources = _as_sources(tools)
        self._by_name: dict[str, Tool] = {}
        self._is_checked = False
        self._refresh()
        hooks = {"before_call": before_call, "after_call": after_call, "on_budget": on_budget}
        for name, hook in hooks.items():
            if hook is not None and not callable(hook):
                raise ConfigError(f"{name} must be a function, not {hook!r:.80}")
        callbacks: dict[str, Any] = {**hooks, "approver": approver}
        self._callbacks = {name: each for name, each in callbacks.items() if callable(each)}
        settings = {
            "allow": allow,
            "ask": ask,
            "deny": deny,
            "approver": _approver_setting(approver),
            "approval_timeout": approval_timeout,
            "max_pending": max_pending,
            "max_denials": max_denials,
            "budget": budget,
            "state": state,
            "health": health,
            "audit": audit,
            "redact": redact,
        }
        given = {key: value for key, value in settings.items() if value is not None}
        self._settings = json_copy({**given, **unknown})
        self._folder = current_folder()
        if self._settings or any(each.key or each.input_schema for each in self.tools):
            call_engine("check", self._request())
        self._is_checked = True

    def _refresh(self) -> None:
        """Read the tools again. A removed tool stays in `_by_name`, for the runs in progress."""
        tools = tuple(each for source in self._sources for each in source)
        self._by_name.update({each.name: each for each in tools})
        self.tools = tools

    def _request(self) -> dict[str, Any]:
        """Return this gate's part of a message to the engine."""
        self._refresh()
        return {
            "checked": self._is_checked,
            "tools": [each._definition for each in self.tools],
            "gate": self._settings,
            "gate_cwd": self._folder,
            "callbacks": [*self._callbacks, "bind"],
            "environ": {name: os.environ.get(name) for name in _AUDIT_VARIABLES},
        }

    def _run_callback(self, name: str, message: dict[str, Any], wait_for: WaitFor) -> object:
        callback = self._callbacks[name]
        if name == "on_budget":
            return wait_for(callback(BudgetEvent(**message)))
        if name == "approver":
            answer = wait_for(callback(ApprovalRequest(**message)))
            if isinstance(answer, (bool, Decision)):
                return answer
            raise TypeError(
                f"an approver returns a bool or a Decision, not {type(answer).__name__}"
            )
        call = ToolCall(args=message["args"], **message["about"])
        if name == "before_call":
            changed, given = wait_for(callback(call)), call.args
        else:
            changed, given = wait_for(callback(call, message["result"])), message["result"]
        return given if changed is None else changed


def resolve_gate(tools: Tools | None, gate: Gate | None, default: Gate | None = None) -> Gate:
    """Return the gate that `tools=` or `gate=` asks for or, with neither, `default`."""
    if gate is None:
        return default if tools is None and default is not None else Gate(tools)
    if not isinstance(gate, Gate):
        raise ConfigError(f"gate must be a cloche.Gate, not {type(gate).__name__}")
    if tools is not None:
        raise ConfigError("give tools or gate, not both: a gate has its own tools")
    return gate


def pop_gate(keywords: dict[str, Any], default: Gate) -> Gate:
    """Remove `tools` and `gate` from a run's keywords, and return the gate for that run."""
    return resolve_gate(keywords.pop("tools", None), keywords.pop("gate", None), default)
