"""The code in a model's reply. The engine does the parsing."""

from __future__ import annotations

import dataclasses

from ._run import Content, as_bytes
from ._transport._request import call_engine


@dataclasses.dataclass(frozen=True)
class CodeBlock:
    language: str
    code: str


def extract_code(reply: Content, *, cut_off: bool = False) -> list[CodeBlock]:
    """Return the blocks of a reply that can be run, in order, leaving out those in its reasoning.

    Pass `cut_off=True` if the reply reached the token limit: a block that is not closed is then
    left out too.
    """
    found = call_engine("extract", {}, as_bytes("reply", reply))["blocks"]
    blocks = [each for each in found if each["closed"] or not cut_off]
    return [CodeBlock(each["language"], each["code"]) for each in blocks]
