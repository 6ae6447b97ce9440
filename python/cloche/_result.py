"""What a run comes to."""

from __future__ import annotations

import binascii
import collections
import dataclasses
import json
from collections.abc import Container, Iterator, Sequence
from typing import Any

from . import _values

_TEXT_MAX = 4000
_CALLS_SHOWN = 30
_BINARY_KINDS = ("image/", "audio/", "video/", "application/pdf")
_TURNED_DOWN = ("failed", "invalid", "denied", "expired", "refused")


class Record(dict[str, Any]):
    """A dict whose keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclasses.dataclass(frozen=True)
class Result:
    """The outcome of one run. `str(result)` is a short text for a model to read."""

    id: str
    status: str
    exit_code: int
    stdout_bytes: bytes
    stderr_bytes: bytes
    dropped_bytes: int
    value: Any
    error: Record | None
    displays: list[dict[str, Any]]
    files: list[str]
    calls: list[Record]
    notes: list[str]
    usage: Record
    layers: Record
    _journal: bytes = dataclasses.field(repr=False, compare=False)
    # Of this run and those that it resumed: the calls with effects that ran, or may have.
    _effects: list[Record] = dataclasses.field(repr=False, compare=False)

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def __str__(self) -> str:
        text = "\n".join(self._sections())
        return text.encode(errors="backslashreplace").decode()

    def _sections(self) -> Iterator[str]:
        yield f"status: {self.status}" + (f" (exit code {self.exit_code})" * bool(self.exit_code))
        traceback = self.error["traceback"] if self.error else ""
        stderr = self.stderr if traceback in self.stderr else self.stderr + traceback
        for title, text in (("stdout", self.stdout), ("stderr", stderr)):
            if text:
                yield f"{title}:\n{shorten(text.rstrip())}"
        if self.value is not None:
            yield f"value: {shorten(show(self.value))}"
        if self.displays:
            yield "displays: " + shorten(", ".join(next(iter(each)) for each in self.displays))
        if self.files:
            yield f"files: {shorten(', '.join(self.files))}"
        if self.calls:
            counts = collections.Counter(call["status"] for call in self.calls)
            yield "tool calls: " + ", ".join(f"{count} {name}" for name, count in counts.items())
        turned_down = [call for call in self.calls if call["status"] in _TURNED_DOWN]
        for title, calls in (
            ("already done", [call for call in self._effects if call["status"] == "done"]),
            ("outcome unknown", [call for call in self._effects if call["status"] == "unknown"]),
            ("not done", turned_down),
        ):
            if calls:
                yield f"{title}:"
                yield from _describe_calls(calls)
        yield from (f"note: {note}" for note in self.notes)


def show(value: Any) -> str:
    try:
        return repr(value)
    except ValueError:  # Python will not print so long an integer
        return f"<a {type(value).__name__} with an integer too long to print>"


def shorten(text: str, limit: int = _TEXT_MAX) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}[... {len(text) - limit} characters ...]{text[-limit // 2 :]}"


def _describe_calls(calls: list[Record]) -> Iterator[str]:
    for call in calls[-_CALLS_SHOWN:]:
        args = call["args"]
        known = isinstance(args, dict)
        shown = ", ".join(f"{k}={show(v)}" for k, v in args.items()) if known else "..."
        yield f"  {call['status']}: {call['tool']}({shorten(shown, 200)})"
    if len(calls) > _CALLS_SHOWN:
        yield f"  (and {len(calls) - _CALLS_SHOWN} before these)"


def revived(plain: Any) -> Any:
    """The program wrote the tags. If one is malformed, the value stays as the JSON that it was."""
    try:
        return _values.revive(plain)
    except ValueError:
        return plain


def _content(kind: str, text: str) -> Any:
    """Return one form of a display: text, bytes, or data. What is malformed stays text."""
    try:
        if kind.endswith("json"):
            return json.loads(text)
        is_binary = kind.startswith(_BINARY_KINDS) and not kind.endswith("xml")
        return binascii.a2b_base64(text) if is_binary else text
    except (ValueError, RecursionError):
        return text


def result_from(
    fields: dict[str, Any],
    blobs: Sequence[bytes],
    read_only: Container[str],
    resumed: Result | None,
) -> Result:
    """Make a Result of the engine's message."""
    stdout, stderr, journal = blobs
    calls = [Record(call, args=revived(call["args"])) for call in fields["calls"]]
    ran = [call for call in calls if call["status"] in ("done", "unknown")]
    return Result(
        **{
            **fields,
            "error": fields["error"] and Record(fields["error"]),
            "displays": [{k: _content(k, v) for k, v in d.items()} for d in fields["displays"]],
            "calls": calls,
            "value": revived(fields["value"]),
            "usage": Record(fields["usage"]),
            "layers": Record(fields["layers"]),
        },
        stdout_bytes=stdout,
        stderr_bytes=stderr,
        _journal=journal,
        _effects=[
            *(resumed._effects if resumed else ()),
            *(call for call in ran if call["tool"] not in read_only),
        ],
    )
