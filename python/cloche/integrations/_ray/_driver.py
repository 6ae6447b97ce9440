"""The driver's side of one attempt at a run: its gate, its output, and what came of it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import queue
import signal
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from ray import exceptions

from ..._errors import ConfigError, Error, SandboxError
from ..._gate import Gate, pop_gate
from ..._gated_request import Resumable
from ..._job import Job
from ..._result import Result, _content
from ..._run import OutputCallback, check_on_output, merge_options
from ..._transport._engine import Event
from ._channel import DriverChannel, Message
from ._node import Lost, RunRequest, with_json_displays
from ._remote_gate import GateServer, joined, outline_of, shared_paths

# After a loss, the calls under way have this long to end, so that they can be replayed.
_SETTLE_S = 30
_LOSSES = (
    exceptions.LocalRayletDiedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.RayActorError,
    exceptions.WorkerCrashedError,
)


def outcome_of(reply: Future[Any]) -> Any:
    """Return what a node returned, or raise its failure, or Ray's, as Cloche's."""
    try:
        outcome = reply.result()
    except exceptions.RayError as error:
        raise (Lost if isinstance(error, _LOSSES) else SandboxError)(str(error)) from error
    if isinstance(outcome, Error):
        raise outcome
    return outcome


@dataclasses.dataclass(frozen=True)
class Plan:
    """A run's arguments: those that stay on the driver, and the `keywords` that go to the node."""

    method: str
    code: Any
    gate: Gate
    resume: Resumable | None
    on_output: OutputCallback | None
    keywords: dict[str, Any]
    options: Mapping[str, Any]  # the pool's

    @classmethod
    def of(cls, job: Job, gate: Gate, options: Mapping[str, Any]) -> Plan:
        rest = dict(job.keywords)
        resume, on_output = rest.pop("resume", None), rest.pop("on_output", None)
        check_on_output(on_output)
        shared_paths(rest)
        gate = pop_gate(rest, gate)
        return cls("run", job.code, gate, resume, on_output, rest, options)

    def guard(self) -> GateServer | None:
        """A run with nothing to govern needs no gate here, and saves the round trips."""
        if not (self.gate.tools or self.gate._settings) and self.resume is None:
            return None
        options = merge_options(self.options, self.keywords)
        code, argv = (b"", self.code) if self.method == "exec" else (self.code, None)
        return GateServer(code, self.gate, self.resume, options, argv)


#: Sends an order to a node. Returns its reply, and a function that calls it off.
Carrier = Callable[[RunRequest], tuple["Future[Any]", Callable[[], object]]]


class NodeRun:
    """All that happens is put in one queue, and dealt with on the thread that calls `make`."""

    def __init__(self, plan: Plan, post: DriverChannel) -> None:
        self._plan = plan
        self._post = post
        self._guard = plan.guard()
        self._inbox: queue.SimpleQueue[Message | Event | Error | Future[Any]] = queue.SimpleQueue()
        self._gate_ending: Event | None = None
        #: What the next attempt is to resume, if this one is lost.
        self.progress = plan.resume

    def cancel(self, unused: object) -> None:
        """From any thread: have `make` call the run off, and raise."""
        self._inbox.put(SandboxError("the run was cancelled"))

    def make(self, carry: Carrier) -> Result:
        with self._post.receiving(self._inbox.put) as address:
            plan = self._plan
            outline = outline_of(plan.gate) if self._guard else None
            wants_output = plan.on_output is not None
            order = RunRequest(
                plan.method, plan.code, plan.keywords, address, outline, wants_output
            )
            if self._guard:
                self._guard.start(self._inbox.put, None)
            try:
                result = self._follow(*carry(order))
            except BaseException as error:
                self._end_early(error)
                raise
            gates_part = self._finish_gate(result.status, result.exit_code)
            return joined(result, gates_part) if gates_part else result

    def _follow(self, reply: Future[Any], call_off: Callable[[], object]) -> Result:
        reply.add_done_callback(self._inbox.put)
        try:
            while (item := self._inbox.get()) is not reply:
                self._deal_with(item)
        except BaseException:
            call_off()
            raise
        return with_json_displays(outcome_of(reply), functools.partial(_content, "json"))

    def _deal_with(self, item: object) -> None:
        if isinstance(item, Error):
            raise item
        if isinstance(item, Event):
            self._hear_gate(item)
            item.raise_if_error()
        elif isinstance(item, Message) and item.subject == "output" and self._plan.on_output:
            self._plan.on_output(*item.body)
            self._post.answer(item, None)
        elif isinstance(item, Message) and self._guard:
            self._guard.ask(item.subject, item.body, functools.partial(self._post.answer, item))

    def _hear_gate(self, event: Event) -> None:
        if event.is_last:
            self._gate_ending = event
        elif self._guard:
            self._guard.handle(event)

    def _end_early(self, error: BaseException) -> None:
        if isinstance(error, Lost):
            try:
                self._let_calls_settle()
            finally:
                progress = self._finish_gate("lost", -1)
            if self._guard and self._guard.was_opened:
                self.progress = progress
        elif isinstance(error, ConfigError):
            self._finish_gate("not_run", -1)
        else:
            self._finish_gate("cancelled", 128 + signal.SIGINT)

    def _let_calls_settle(self) -> None:
        deadline = time.monotonic() + _SETTLE_S
        with contextlib.suppress(queue.Empty):
            while self._guard and self._guard.is_busy:
                item = self._inbox.get(timeout=max(0, deadline - time.monotonic()))
                if not isinstance(item, Message):
                    self._deal_with(item)

    def _finish_gate(self, status: str, exit_code: int) -> Result | None:
        if not self._guard:
            return None
        self._guard.finish(status, exit_code)
        while not self._gate_ending:
            if isinstance(item := self._inbox.get(), Event):
                self._hear_gate(item)
        self._gate_ending.raise_if_error()
        return self._guard.build_result(self._gate_ending)
