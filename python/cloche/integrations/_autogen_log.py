"""Reads a `log_file`, and keeps it within tighter bounds than the engine's own."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from pathlib import Path
from typing import Any

_ENGINE_FILES = 4


class Log:
    def __init__(self, path: str | Path | None, most_bytes: int, most_files: int) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(path))) if path else None
        self._most_bytes = most_bytes
        self._most_files = most_files

    def _files(self) -> list[Path]:
        """Newest first."""
        older = range(1, max(self._most_files, _ENGINE_FILES))
        return [self.path, *(Path(f"{self.path}.{age}") for age in older)] if self.path else []

    def records(self) -> list[dict[str, Any]]:
        texts = [each.read_bytes() for each in reversed(self._files()) if each.exists()]
        return [json.loads(line) for text in texts for line in text.split(b"\n")[:-1]]

    def rotate(self) -> None:
        """Under the lock that the engine writes with."""
        files = self._files()
        if not files:
            return
        with contextlib.suppress(FileNotFoundError), files[0].open("rb") as newest:
            fcntl.flock(newest, fcntl.LOCK_EX)
            if files[0].stat().st_size >= self._most_bytes:
                for newer, older in reversed(list(zip(files, files[1:]))):
                    if newer.exists():
                        newer.replace(older)
            for each in files[self._most_files :]:
                each.unlink(missing_ok=True)
