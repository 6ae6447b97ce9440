"""The work of a pool, and what comes of it."""

from __future__ import annotations

from typing import Any, Union

from ._errors import ConfigError
from ._result import Result
from ._run import Content

AHEAD = 4  # times `size`: how far `map` goes on past a job that is slow


class Job:
    """A program for `Pool.map`, with the keywords that `run` takes."""

    __slots__ = ("code", "keywords")

    def __init__(self, code: Content, **keywords: Any) -> None:
        self.code, self.keywords = code, keywords

    def __repr__(self) -> str:
        return f"Job({self.code!r:.60}{''.join(f', {key}=...' for key in self.keywords)})"


Work = Union[Job, Content]
Outcome = Union[Result, Exception]


def as_job(work: Work) -> Job:
    return work if isinstance(work, Job) else Job(work)


def check_jobs(jobs: object) -> None:
    if isinstance(jobs, (str, bytes, Job)):
        raise ConfigError("map takes a list of jobs, or any iterable of them; for one, use run")
