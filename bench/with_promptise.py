"""The benchmarks on Promptise. Its sandbox is a Docker container."""

from __future__ import annotations

import asyncio
import shlex
from collections.abc import Callable
from typing import Any

import work
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from promptise.engine.code_action import CodeActionNode
from promptise.engine.state import GraphState
from promptise.sandbox import SandboxManager
from promptise.sandbox.config import DEFAULT_CAP_DROP
from work import Rounds

_PRINT = shlex.join(["python3", "-I", "-c", work.PRINT])
# Docker 20.10 refuses these names. It grants none of them, so the container is the same.
_NEW_CAPABILITIES = ("CAP_BPF", "CAP_CHECKPOINT_RESTORE", "CAP_PERFMON")


def _manager() -> Any:
    DEFAULT_CAP_DROP[:] = [name for name in DEFAULT_CAP_DROP if name not in _NEW_CAPABILITIES]
    return SandboxManager({"image": work.image()})


async def _execute(session: Any, line: str) -> str:
    done = await session.execute(line)
    if not done.success:
        raise RuntimeError(done.stderr[-200:])
    return str(done.stdout)


def _run_fresh(line: str) -> Callable[[], str]:
    manager = _manager()

    async def run() -> str:
        async with await manager.create_session() as session:
            return await _execute(session, line)

    return lambda: asyncio.run(run())


def command(count: int) -> Rounds:
    return work.time_each(count, _run_fresh("true"), "")


def cold(count: int) -> Rounds:
    return work.time_each(count, _run_fresh(_PRINT), work.ONE)


ready = cold  # it keeps none ready


def batch(count: int) -> Rounds:
    return work.on_all_cores(count, _run_fresh(_PRINT))


def turn(count: int) -> Rounds:
    wait = asyncio.new_event_loop().run_until_complete
    session = wait(_manager().create_session())
    try:
        yield from work.back_to_back(count, lambda: wait(_execute(session, _PRINT)), work.ONE)
    finally:
        wait(session.cleanup())


def _with_tool(program: str, tool: Callable[..., object]) -> Rounds:
    """Its code-action pattern, with a stand-in for the model that replies with the program."""
    node = CodeActionNode(
        "bench",
        tools=[StructuredTool.from_function(tool)],
        sandbox_factory=_manager().create_session,
        model_override=FakeListChatModel(responses=[program]),
        max_repairs=0,
        max_tool_calls=0,
    )

    def run(program: str) -> str:
        done = asyncio.run(node.execute(GraphState(messages=[HumanMessage("Run it.")]), {}))
        if done.error:
            raise RuntimeError(done.error)
        return str(done.output)

    return work.self_timed(program, run)


def call(count: int) -> Rounds:
    return _with_tool(work.calls_program(count), work.get_invoice)


def result(count: int) -> Rounds:
    return _with_tool(work.ledger_program(), work.get_ledger)
