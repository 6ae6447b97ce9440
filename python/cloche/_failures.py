"""What a tool's exception says about its effect."""

from __future__ import annotations

from ._errors import NotDone


def outcome_of(error: BaseException) -> str:
    """Return "not_done", "lost" if the effect may have been made, or else "raised"."""
    if isinstance(error, NotDone):
        return "not_done"
    return "lost" if isinstance(error, (TimeoutError, ConnectionError)) else "raised"
