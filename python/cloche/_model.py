"""Models that are the caller's own: a function, or a LangChain chat model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ._errors import ConfigError

Messages = list[dict[str, str]]

# Where each provider says why a reply ended, and its words for one that was not finished.
_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = (
    "length",
    "max_tokens",
    "model_context_window_exceeded",
    "incomplete",
    "content_filter",
    "refusal",
)


def model_function(model: Any, *, is_async: bool) -> Callable[[Messages], Any]:
    for name in ("ainvoke", "invoke") if is_async else ("invoke", "ainvoke"):
        if callable(method := getattr(model, name, None)):
            return method  # type: ignore[no-any-return]
    if not callable(model):
        raise ConfigError(
            f"model must be a name, a function or a LangChain chat model, not {model!r:.80}"
        )
    return model  # type: ignore[no-any-return]


def text_of(content: object) -> str:
    """Return the text of a message's content, which may be a list of parts."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise TypeError(f"a message is text or a list of parts, not {type(content).__name__}")
    parts = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]
    return "".join(each["text"] for each in parts if each.get("type") == "text")


def answer_from(reply: object) -> dict[str, Any]:
    """Return what a model returned, as the engine takes it."""
    metadata: Mapping[str, Any] = getattr(reply, "response_metadata", None) or {}
    usage: Mapping[str, Any] = getattr(reply, "usage_metadata", None) or {}
    return {
        "text": text_of(getattr(reply, "content", reply)),
        "cut_off": any(str(metadata.get(key)).lower() in _CUT_OFF for key in _REASON_KEYS),
        "input_tokens": usage.get("input_tokens"),
        "output_tokens": usage.get("output_tokens"),
    }
