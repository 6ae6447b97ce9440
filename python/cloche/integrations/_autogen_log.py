"""Reads a `log_file`, and rotates it at Docker's `log_config` limits, before the engine would."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import Any

_ENGINE_FILES = 4


class RotatingLog:
    def __init__(self, path: str | Path | None, max_bytes: int, max_files: int) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(path))) if path else None
        self._max_bytes = max_bytes
        self._max_files = max_files

    def _files(self) -> list[Path]:
        """Newest first."""
        older = range(1, max(self._max_files, _ENGINE_FILES))
        return [self.path, *(Path(f"{self.path}.{age}") for age in older)] if self.path else []

    def records(self) -> list[dict[str, Any]]:
        texts = [each.read_bytes() for each in reversed(self._files()) if each.exists()]
        return [json.loads(line) for text in texts for line in text.split(b"\n")[:-1]]

    def rotate(self) -> None:
        """Rotate the files if need be, under the lock that the engine holds when it writes."""
        files = self._files()
        if not files:
            return
        with contextlib.suppress(FileNotFoundError), files[0].open("rb") as newest:
            fcntl.flock(newest, fcntl.LOCK_EX)
            if files[0].stat().st_size >= self._max_bytes:
                for newer, older in reversed(list(zip(files, files[1:]))):
                    if newer.exists():
                        newer.replace(older)
            for each in files[self._max_files :]:
                each.unlink(missing_ok=True)
