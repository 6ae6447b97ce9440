"""Requests that read, write and list a sandbox's files, a chunk at a time."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping
from typing import IO, Any, Union

from ._errors import ConfigError
from ._run import Content, as_bytes
from ._transport._engine import Engine, Event
from ._transport._request import Request

Path = Union[str, bytes, "os.PathLike[str]"]

_CHUNK_BYTES = 1 << 20


def path_text(path: Path) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise ConfigError(f"a path must be text, bytes or a Path, not {type(path).__name__}")
    return os.fsencode(path).decode(errors="surrogateescape")


class Write(Request[Any]):
    def __init__(
        self, engine: Engine, header: Mapping[str, Any], data: Content | IO[bytes]
    ) -> None:
        super().__init__(engine, header)
        self._source: Any = data if hasattr(data, "read") else io.BytesIO(as_bytes("data", data))

    def handle(self, event: Event) -> Iterable[object]:
        if event.name == "more":
            self._send("data", as_bytes("data", self._source.read(_CHUNK_BYTES)))
        return ()


class Read(Request[Any]):
    """Receives data from a sandbox, up to `limit` bytes: a sparse file can be of any size."""

    def __init__(
        self, engine: Engine, header: Mapping[str, Any], limit: int, into: IO[bytes] | None
    ) -> None:
        if isinstance(limit, bool) or not isinstance(limit, int) or limit < 0:
            raise ConfigError(f"limit must be a number of bytes, not {limit!r:.80}")
        if into is not None and (isinstance(into, io.TextIOBase) or not hasattr(into, "write")):
            raise ConfigError(f"into must be a file that takes bytes, not {type(into).__name__}")
        super().__init__(engine, header)
        self._limit = self._remaining = limit
        self._buffer = io.BytesIO()
        self._sink = self._buffer if into is None else into

    def handle(self, event: Event) -> Iterable[object]:
        if event.name == "data":
            chunk = event.blobs[0]
            self._remaining -= len(chunk)
            if self._remaining < 0:
                raise ConfigError(
                    f"{self._header['path']} is over the limit of {self._limit} bytes"
                )
            self._sink.write(chunk)
            self._send("ack", bytes=len(chunk))
        return ()

    def build_result(self, event: Event) -> Any:
        return self._buffer.getvalue()


class List(Read):
    def build_result(self, event: Event) -> list[str]:
        """Drop absolute names and those with "..": a caller may join them to a host folder."""
        names = self._buffer.getvalue().decode(errors="surrogateescape").split("\0")
        return sorted(name for name in names if not {"", ".."} & set(name.split("/")))
