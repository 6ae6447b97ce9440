"""What a run comes to."""

from __future__ import annotations

import binascii
import collections
import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _values
from ._attempt import Attempt, attempt_from

_TEXT_MAX = 4000
_CALLS_SHOWN = 30
_BINARY_KINDS = ("image/", "audio/", "video/", "application/pdf")
_GROUPS = {"done": "already done", "unknown": "outcome unknown", "not_done": "not done"}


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
    #: What this run, those that it resumed and those that have resumed it have done.
    attempt: Attempt = dataclasses.field(repr=False, compare=False)
    # What a model is told of the calls: see src/gate/replay/summary.h.
    _summary: Mapping[str, Any] = dataclasses.field(repr=False, compare=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_from_version_1(**state) if "_journal" in state else state)

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data, with the output as text and images as base64."""
        left_out = ("stdout_bytes", "stderr_bytes", "attempt", "_summary")
        fields = {name: value for name, value in vars(self).items() if name not in left_out}
        displays = [{kind: _as_text(form) for kind, form in d.items()} for d in self.displays]
        return as_json(
            {**fields, "stdout": self.stdout, "stderr": self.stderr, "displays": displays}
        )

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
        yield from self._call_lines()
        yield from (f"note: {note}" for note in self.notes)

    def _call_lines(self) -> Iterator[str]:
        for group, title in _GROUPS.items():
            if self._summary[group]["count"]:
                yield f"{title}:"
                yield from _describe_calls(**self._summary[group])


def show(value: Any) -> str:
    try:
        return repr(value)
    except ValueError:  # Python will not print so long an integer
        return f"<a {type(value).__name__} with an integer too long to print>"


def shorten(text: str, limit: int = _TEXT_MAX) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}[... {len(text) - limit} characters ...]{text[-limit // 2 :]}"


def _describe_edit(edit: Mapping[str, Any]) -> str:
    def side(change: Mapping[str, Any], name: str) -> str:
        return shorten(show(change[name]), 80) if name in change else "nothing"

    return ", ".join(f"{k} from {side(v, 'from')} to {side(v, 'to')}" for k, v in edit.items())


def _describe_calls(count: int, latest: list[dict[str, Any]]) -> Iterator[str]:
    for call in latest:
        args, edit = revived(call["args"]), revived(call.get("edited"))
        known = isinstance(args, dict)
        shown = ", ".join(f"{k}={show(v)}" for k, v in args.items()) if known else "..."
        changes = (
            f", of which a reviewer changed {shorten(_describe_edit(edit), 600)}" if edit else ""
        )
        yield f"  {call['status']}: {call['tool']}({shorten(shown, 200)}){changes}"
    if count > len(latest):
        yield f"  (and {count - len(latest)} before these)"


def _as_text(form: Any) -> Any:
    return binascii.b2a_base64(form, newline=False).decode() if isinstance(form, bytes) else form


def as_json(fields: dict[str, Any]) -> dict[str, Any]:
    """What JSON cannot say gets the tags of docs/reference/tools.md."""
    plain: dict[str, Any] = json.loads(_values.encode(fields))
    return plain


def _from_version_1(_journal: bytes, _effects: list[Record], **fields: Any) -> dict[str, Any]:
    def group(calls: list[Record], *statuses: str) -> dict[str, Any]:
        chosen = [call for call in calls if call["status"] in statuses]
        return as_json({"count": len(chosen), "latest": chosen[-_CALLS_SHOWN:]})

    summary = {
        "done": group(_effects, "done"),
        "unknown": group(_effects, "unknown"),
        "not_done": group(fields["calls"], "failed", "invalid", "denied", "expired", "refused"),
    }
    return {**fields, "attempt": attempt_from(_journal), "_summary": summary}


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
    header: Mapping[str, Any], blobs: Sequence[bytes], attempt: Attempt | None
) -> Result:
    """Make a Result of the engine's message."""
    fields, (stdout, stderr, journal) = header["result"], blobs
    calls = [Record(call, args=revived(call["args"])) for call in fields["calls"]]
    for call in calls:
        if "edited" in call:
            call["edited"] = revived(call["edited"])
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
        attempt=attempt or attempt_from(journal),
        _summary=header["summary"],
    )
