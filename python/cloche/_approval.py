"""What an approver sees and answers, and the approvers that come ready-made."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any


@dataclasses.dataclass(frozen=True)
class ApprovalRequest:
    """A call that waits for a decision. `str(request)` is safe to print; `args` and `code` are
    the program's own, and may hold anything."""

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
    """An answer. `args` replace the call's. For the rest of the run, `remember` approves the tool,
    and `stop_asking` with a denial refuses its further requests."""

    approved: bool
    args: Mapping[str, Any] | None = None
    reason: str | None = None
    reviewer: str | None = None
    remember: bool = False
    stop_asking: bool = False

    def __bool__(self) -> bool:
        return self.approved is True


class ApprovalQueue:
    """An approver that holds requests until `decide` is called, from any thread."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._open: dict[str, tuple[ApprovalRequest, Future[bool | Decision]]] = {}

    def __call__(self, request: ApprovalRequest) -> Future[bool | Decision]:
        answer: Future[bool | Decision] = Future()
        with self._changed:
            self._open[request.id] = (request, answer)
            self._changed.notify_all()
        answer.add_done_callback(lambda _: self._take(request.id))
        return answer

    def pending(self, wait: float = 0) -> list[ApprovalRequest]:
        """Return the open requests, oldest first. If there is none, wait up to `wait` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._open, wait)
            return [request for request, _ in self._open.values()]

    def decide(self, id: str, decision: bool | Decision) -> bool:
        """Answer a request. Return False, and do nothing, if it is no longer open."""
        if not isinstance(decision, (bool, Decision)):
            raise TypeError(f"a decision is a bool or a Decision, not {decision!r:.80}")
        answer = self._take(id)
        if answer is None or not answer.set_running_or_notify_cancel():
            return False
        answer.set_result(decision)
        return True

    def _take(self, request_id: str) -> Future[bool | Decision] | None:
        with self._changed:
            return self._open.pop(request_id, (None, None))[1]


@dataclasses.dataclass(frozen=True)
class WebhookApprover:
    """Posts each request to `url`. The request and the answer are signed with `secret`."""

    url: str
    secret: str | bytes = dataclasses.field(repr=False)
