"""Finding and starting the `cloche` command."""

from __future__ import annotations

import contextlib
import os
import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from .._errors import SandboxError


def _candidates() -> Iterator[Path]:
    """Yield the places where an installer may have put the command of this package."""
    for folder in list(Path(__file__).resolve().parents)[2:6]:
        if folder.name in ("lib", "lib64"):
            yield folder.parent / "bin" / "cloche"
    yield Path(__file__).parents[2] / "bin" / "cloche"  # pip install --target
    yield Path(sysconfig.get_path("scripts"), "cloche")


def find_binary() -> str:
    chosen = os.environ.get("CLOCHE_BINARY")
    if chosen:
        return os.path.abspath(chosen)
    found = next((str(path) for path in _candidates() if path.is_file()), shutil.which("cloche"))
    if not found:
        raise SandboxError("the cloche command is missing; reinstall Cloche, or set CLOCHE_BINARY")
    return found


@contextlib.contextmanager
def starting_binary() -> Iterator[tuple[str, contextlib.ExitStack]]:
    """Yield the command's path, and a stack of clean-ups that run only if starting it fails."""
    binary = "cloche"
    try:
        binary = find_binary()
        with contextlib.ExitStack() as on_failure:
            yield binary, on_failure
            on_failure.pop_all()
    except OSError as error:
        raise SandboxError(f"cannot start {binary}: {error.strerror}") from None
