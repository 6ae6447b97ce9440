"""The jobs of a pool."""

from __future__ import annotations

from typing import Any, Union

from ._errors import ConfigError
from ._result import Result
from ._run import Content

MAP_LOOKAHEAD = 4  # `map` starts at most this many times `size` jobs past the oldest one


class Job:
    """A program for `Pool.map`, with the keywords that `run` takes."""

    __slots__ = ("code", "keywords")

    def __init__(self, code: Content, **keywords: Any) -> None:
        self.code, self.keywords = code, keywords

    def __repr__(self) -> str:
        return f"Job({self.code!r:.60}{''.join(f', {key}=...' for key in self.keywords)})"


JobLike = Union[Job, Content]
JobOutcome = Union[Result, Exception]


def as_job(job: JobLike) -> Job:
    return job if isinstance(job, Job) else Job(job)


def check_jobs(jobs: object) -> None:
    if isinstance(jobs, (str, bytes, Job)):
        raise ConfigError("map takes a list of jobs, or any iterable of them; for one, use run")
