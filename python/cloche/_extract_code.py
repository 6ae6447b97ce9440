"""The code in a model's reply. The engine does the parsing."""

from __future__ import annotations

import dataclasses
from typing import Any

from ._run import Content, as_bytes
from ._transport._engine import shared_engine
from ._transport._request import Request


@dataclasses.dataclass(frozen=True)
class CodeBlock:
    language: str
    code: str


def extract_code(reply: Content, *, cut_off: bool = False) -> list[CodeBlock]:
    """Return the blocks of a reply that can be run, in order, leaving out those in its reasoning.

    Pass `cut_off=True` if the reply reached the token limit: a block that is not closed is then
    left out too.
    """
    request: Request[dict[str, Any]] = Request(
        shared_engine(), {"op": "extract"}, [as_bytes("reply", reply)]
    )
    blocks = [each for each in request.wait()["blocks"] if each["closed"] or not cut_off]
    return [CodeBlock(each["language"], each["code"]) for each in blocks]
