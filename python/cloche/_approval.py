"""The request that an approver gets, the decision that it returns, and the built-in approvers."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from ._per_process import PerProcess


@dataclasses.dataclass(frozen=True)
class ApprovalRequest:
    """A tool call that is waiting for a decision.

    `str(request)` is safe to print. `args` and `code` come from the program, and are untrusted.
    """

    id: str
    run: str
    tool: str
    args: dict[str, Any]
    reason: str
    code: str
    labels: dict[str, str]
    expires_at: float
    summary: str

    def __str__(self) -> str:
        return self.summary


@dataclasses.dataclass(frozen=True)
class Decision:
    """An approver's answer. `args`, if given, replace the arguments of the call.

    With `remember`, an approval covers the tool for the rest of the run. With `stop_asking`, a
    denial also refuses the tool's further requests in this run.
    """

    approved: bool
    args: Mapping[str, Any] | None = None
    reason: str | None = None
    reviewer: str | None = None
    remember: bool = False
    stop_asking: bool = False

    def __bool__(self) -> bool:
        return self.approved is True


class _OpenRequests:
    def __init__(self) -> None:
        # `with` takes the lock itself: in a Condition's methods, an interrupt can leave it held.
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.by_id: dict[str, tuple[ApprovalRequest, Future[bool | Decision]]] = {}


class ApprovalQueue:
    """An approver that holds requests until `decide` is called, from any thread."""

    def __init__(self) -> None:
        self._requests = PerProcess(_OpenRequests)

    def __call__(self, request: ApprovalRequest) -> Future[bool | Decision]:
        answer: Future[bool | Decision] = Future()
        requests = self._requests.get()
        with requests.lock:
            requests.by_id[request.id] = (request, answer)
            requests.changed.notify_all()
        answer.add_done_callback(lambda _: self._remove(request.id))
        return answer

    def pending(self, wait: float = 0) -> list[ApprovalRequest]:
        """Return the open requests, oldest first. If there is none, wait up to `wait` seconds."""
        requests = self._requests.get()
        with requests.lock:
            requests.changed.wait_for(lambda: requests.by_id, wait)
            return [request for request, _ in requests.by_id.values()]

    def decide(self, id: str, decision: bool | Decision) -> bool:
        """Answer a request. Return False, and do nothing, if it is no longer open."""
        if not isinstance(decision, (bool, Decision)):
            raise TypeError(f"a decision is a bool or a Decision, not {decision!r:.80}")
        answer = self._remove(id)
        if answer is None or not answer.set_running_or_notify_cancel():
            return False
        answer.set_result(decision)
        return True

    def _remove(self, request_id: str) -> Future[bool | Decision] | None:
        requests = self._requests.get()
        with requests.lock:
            return requests.by_id.pop(request_id, (None, None))[1]


@dataclasses.dataclass(frozen=True)
class WebhookApprover:
    """Posts each request to `url`. The request and the answer are signed with `secret`."""

    url: str
    secret: str | bytes = dataclasses.field(repr=False)
