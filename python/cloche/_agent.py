"""The code-action agent. Its loop is in the engine."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ._attempt import Attempt
from ._errors import ConfigError, Error
from ._gate import Gate, Settle
from ._gated_request import GatedRequest, Resumable, attempt_to
from ._model import Messages, answer_from, model_function
from ._result import Record, Result, as_json, revived
from ._run import as_bytes, gate_for, with_interpreters
from ._tools._tool import Function
from ._transport._engine import Event, shared_engine
from ._transport._request import Request
from ._transport._settings import current_folder, plain_copy

_VARIABLES = [
    f"{provider}_{what}"
    for provider in ("OPENAI", "ANTHROPIC", "OLLAMA")
    for what in ("API_KEY", "BASE_URL")
]


@dataclasses.dataclass(frozen=True)
class Step:
    """One turn of the model, and the run of its program. `text` is the answer, or what failed."""

    status: str
    text: str
    reply: str
    code: str | None
    result: Result | None
    input_tokens: int
    output_tokens: int

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data."""
        return {**vars(self), "result": self.result and self.result.to_dict()}


@dataclasses.dataclass(frozen=True)
class Answer:
    """What a question came to. Unless `status` is "ok", `text` says why there is no answer."""

    status: str
    value: Any
    text: str
    steps: list[Step]
    usage: Record
    messages: Messages = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data."""
        steps = [step.to_dict() for step in self.steps]
        return {**as_json({**vars(self), "steps": None}), "steps": steps}


class ModelError(Error):
    """The model could not be asked. `answer.steps` has what was done before that."""

    __module__ = "cloche"
    answer: Answer


class _Question(GatedRequest[Answer]):
    """Serves the gate's calls as a run does, and the model's as well if it is the caller's own."""

    def __init__(
        self,
        header: Mapping[str, Any],
        text: str,
        gate: Gate,
        model: Callable[[Messages], Any] | None,
        on_step: Callable[[Step], object] | None,
        attempt: Attempt | None,
    ) -> None:
        header, blobs = {**header, "op": "ask"}, [as_bytes("the question", text)]
        super().__init__(shared_engine(), header, blobs, gate, attempt, model=self._ask_model)
        self._model = model
        self._model_failure: BaseException | None = None
        self._on_step = on_step
        self._steps: list[Step] = []

    def _ask_model(self, messages: Messages, settle: Settle) -> object:
        assert self._model
        try:
            return answer_from(settle(self._model(messages)))
        except Exception as error:
            self._model_failure = error
            raise

    def _take(self, event: Event) -> list[object]:
        if event.name != "step":
            return []
        result = self._result_in(event) if "result" in event.header else None
        self._steps.append(Step(**event.header["step"], result=result))
        return [self._on_step(self._steps[-1])] if self._on_step else []

    def conclude(self, event: Event) -> Answer:
        fields = event.header["answer"]
        own = {"value": revived(fields["value"]), "usage": Record(fields["usage"])}
        answer = Answer(**{**fields, **own}, steps=self._steps)
        if answer.status != "model_error":
            return answer
        error = ModelError(answer.text)
        error.answer = answer
        raise error from self._model_failure


class Agent:
    """Has a model answer each question by writing a program, which runs sealed, behind the gate.

    `model` is "openai:NAME", "anthropic:NAME" or "ollama:NAME"; any name with the `base_url` of an
    OpenAI-compatible server; a function from messages to text; or a LangChain chat model.
    `sandbox` has the sandbox options. docs/reference/agent.md has the other settings, and a wrong
    one raises ConfigError here. An agent keeps nothing between questions, and serves any number at
    once.
    """

    def __init__(
        self,
        model: Any,
        *,
        tools: Iterable[Function] | None = None,
        gate: Gate | None = None,
        instructions: str | None = None,
        sandbox: Mapping[str, Any] | None = None,
        max_repairs: int | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int | None = None,
        max_retries: int | None = None,
        model_timeout: float | str | None = None,
        params: Mapping[str, Any] | None = None,
        **unknown: object,
    ) -> None:
        if not isinstance(sandbox or {}, Mapping):
            raise ConfigError(f"sandbox must be a map of options, not {sandbox!r:.80}")
        self.gate = gate_for(tools, gate)
        self._own_model = None if isinstance(model, str) else model
        if not isinstance(model, str):
            model_function(model, is_async=False)
        settings = {
            "model": model if isinstance(model, str) else None,
            "instructions": instructions,
            "max_repairs": max_repairs,
            "base_url": base_url,
            "api_key": api_key,
            "max_tokens": max_tokens,
            "max_retries": max_retries,
            "model_timeout": model_timeout,
            "params": params,
        }
        self._settings = plain_copy({**settings, **unknown})
        self._options = plain_copy(with_interpreters(sandbox or {}))
        self._variables = {name: os.environ.get(name) for name in _VARIABLES}
        self._folder = current_folder()
        Request(shared_engine(), {**self._header(None), "op": "check_agent"}).wait()

    def run(
        self,
        question: str,
        *,
        history: Sequence[Mapping[str, str]] | None = None,
        labels: Mapping[str, str] | None = None,
        on_step: Callable[[Step], object] | None = None,
        resume: Resumable | None = None,
    ) -> Answer:
        """Answer a question. `history` is earlier messages, such as another answer's `messages`.

        `labels` name the asker to approvers and in the logs. `on_step` gets each step as it ends.
        Give each try at one question the same Attempt as `resume`, and none repeats an effect.
        """
        return self._ask(question, history, labels, on_step, resume, is_async=False).wait()

    async def arun(
        self,
        question: str,
        *,
        history: Sequence[Mapping[str, str]] | None = None,
        labels: Mapping[str, str] | None = None,
        on_step: Callable[[Step], object] | None = None,
        resume: Resumable | None = None,
    ) -> Answer:
        """The asyncio form of `run`. Cancelling the task cancels the question."""
        return await self._ask(
            question, history, labels, on_step, resume, is_async=True
        ).wait_async()

    def chat(self, *, labels: Mapping[str, str] | None = None) -> Chat:
        """Begin a conversation, which remembers its own questions and answers."""
        return Chat(self, labels)

    def _header(self, labels: Mapping[str, str] | None) -> dict[str, Any]:
        if not isinstance(labels or {}, Mapping):
            raise ConfigError(f"labels must be a map of texts, not {labels!r:.80}")
        gate = self.gate._request()
        merged = {"labels": {**(self._options.get("labels") or {}), **labels}} if labels else {}
        return {
            **gate,
            "environ": {**gate["environ"], **self._variables},
            "cwd": self._folder,
            "options": {**self._options, **merged},
            "agent": self._settings,
            "own_model": self._own_model is not None,
        }

    def _ask(
        self,
        question: str,
        history: Sequence[Mapping[str, str]] | None,
        labels: Mapping[str, str] | None,
        on_step: Callable[[Step], object] | None,
        resume: Resumable | None,
        *,
        is_async: bool,
    ) -> Request[Answer]:
        if on_step is not None and not callable(on_step):
            raise ConfigError("on_step must be a function of a step")
        own = self._own_model
        model = None if own is None else model_function(own, is_async=is_async)
        header = {**self._header(labels), "history": history}
        return _Question(header, question, self.gate, model, on_step, attempt_to(resume))


class Chat:
    """One user's conversation. `messages` is plain data, which can be stored and set again.

    They carry what has been done, so that "try again" repeats no effect.
    """

    def __init__(self, agent: Agent, labels: Mapping[str, str] | None) -> None:
        self.messages: Messages = []
        self._agent = agent
        self._labels = labels
        self._busy = threading.Lock()

    def run(self, question: str, *, on_step: Callable[[Step], object] | None = None) -> Answer:
        with self._turn(question) as keywords:
            return self._remember(self._agent.run(question, on_step=on_step, **keywords))

    async def arun(
        self, question: str, *, on_step: Callable[[Step], object] | None = None
    ) -> Answer:
        with self._turn(question) as keywords:
            return self._remember(await self._agent.arun(question, on_step=on_step, **keywords))

    def _remember(self, answer: Answer) -> Answer:
        if answer.steps:
            self.messages = answer.messages
        return answer

    def _remember_interrupted(self, question: str, attempt: Attempt) -> None:
        if not attempt._has_effects:
            return
        carry: Request[dict[str, str]] = Request(
            shared_engine(), {"op": "carry"}, [attempt._journal]
        )
        effects = carry.wait()["effects"]
        self.messages = [
            *self.messages,
            {"role": "user", "content": question},
            {"role": "assistant", "content": "(interrupted)", "effects": effects},
        ]

    @contextmanager
    def _turn(self, question: str) -> Iterator[dict[str, Any]]:
        if not self._busy.acquire(blocking=False):
            raise ConfigError("a chat takes one question at a time; give each user a chat")
        attempt = Attempt()
        try:
            yield {"history": self.messages, "labels": self._labels, "resume": attempt}
        except ModelError as error:
            self._remember(error.answer)
            raise
        except BaseException:
            self._remember_interrupted(question, attempt)
            raise
        finally:
            self._busy.release()
