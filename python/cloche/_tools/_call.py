"""What a tool can learn of the call that it serves."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(frozen=True)
class Call:
    """Passed to a tool's parameter that has this type hint. The program cannot see or set it.

    `key` is the same for the same effect in every attempt of a run, and differs between effects and
    between runs, so it can be passed on to a service as an idempotency key.
    """

    key: str
    run: str
    labels: dict[str, str]
