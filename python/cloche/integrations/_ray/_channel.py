"""The way from a node back to the driver. Ray can call only an actor, so one holds the mail."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import itertools
import queue
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

# Each run keeps a few letters open, and none may wait behind another run's.
_LETTERS_MAX = 1_000_000
_REFUSAL = ("ToolError", "this attempt at the run is over")


@dataclasses.dataclass(frozen=True)
class Message:
    number: int
    recipient: int
    subject: str
    body: Any


class QueueActor:
    """The actor. A letter stays open until it is answered, or its recipient has gone."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._new: list[Message] = []
        self._has_new = asyncio.Event()
        self._open: dict[int, asyncio.Future[Any]] = {}

    async def ask(self, recipient: int, subject: str, body: Any) -> Any:
        letter = Message(next(self._numbers), recipient, subject, body)
        answer = self._open[letter.number] = asyncio.get_running_loop().create_future()
        self._new.append(letter)
        self._has_new.set()
        return await answer

    async def collect(self) -> list[Message]:
        await self._has_new.wait()
        self._has_new.clear()
        letters, self._new = self._new, []
        return letters

    async def answer(self, number: int, answer: Any) -> None:
        self._open.pop(number).set_result(answer)


@dataclasses.dataclass(frozen=True)
class Address:
    """What a node is given, to write to one attempt at one run."""

    mailbox: Any
    recipient: int

    def ask(self, subject: str, body: Any) -> Future[Any]:
        answer: Future[Any] = self.mailbox.ask.remote(self.recipient, subject, body).future()
        return answer


class _Dispatcher:
    """Brings the mailbox's letters to their recipients, until the mailbox is gone."""

    def __init__(self, mailbox: Any) -> None:
        self._mailbox = mailbox
        self._lock = threading.Lock()
        self._recipients: dict[int, tuple[Callable[[Message], None], set[int]]] = {}
        threading.Thread(target=self._deliver_all, name="cloche-mail", daemon=True).start()

    def add(self, recipient: int, deliver: Callable[[Message], None]) -> None:
        self._recipients[recipient] = (deliver, set())

    def remove(self, recipient: int) -> None:
        with self._lock:
            _, unanswered = self._recipients.pop(recipient)
        for number in unanswered:
            self._mailbox.answer.remote(number, _REFUSAL)

    def answer(self, letter: Message, answer: Any) -> None:
        self._recipients[letter.recipient][1].remove(letter.number)
        self._mailbox.answer.remote(letter.number, answer)

    def _deliver_all(self) -> None:
        with contextlib.suppress(RayError):
            while True:
                for letter in self._mailbox.collect.remote().future().result():
                    self._deliver(letter)

    def _deliver(self, letter: Message) -> None:
        with self._lock:
            if letter.recipient not in self._recipients:
                self._mailbox.answer.remote(letter.number, _REFUSAL)
                return
            deliver, unanswered = self._recipients[letter.recipient]
            unanswered.add(letter.number)
            deliver(letter)


def _remove_after(owner: object, mailbox: Any) -> None:
    """A finaliser can run on Ray's own thread, where a call to Ray would wait for ever."""
    unowned: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def remove() -> None:
        mailbox = unowned.get()
        if ray.is_initialized():
            ray.kill(mailbox)

    threading.Thread(target=remove, name="cloche-mail-end", daemon=True).start()
    weakref.finalize(owner, unowned.put, mailbox).atexit = False


class DriverChannel:
    """The driver's end. Its mailbox is on the driver's node, so no other node's loss takes it,
    and lasts as long as a pool, a run or an open sandbox holds this object."""

    def __init__(self) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(QueueActor)
        self._mailbox = actor.options(
            num_cpus=0, max_concurrency=_LETTERS_MAX, scheduling_strategy=here
        ).remote()
        self._numbers = itertools.count()
        self._postman = _Dispatcher(self._mailbox)
        self.answer = self._postman.answer
        _remove_after(self, self._mailbox)

    @contextlib.contextmanager
    def receiving(self, deliver: Callable[[Message], None]) -> Iterator[Address]:
        """`deliver` must not block. What is unanswered at the end, or comes later, is refused."""
        recipient = next(self._numbers)
        self._postman.add(recipient, deliver)
        try:
            yield Address(self._mailbox, recipient)
        finally:
            self._postman.remove(recipient)
