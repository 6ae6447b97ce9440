"""The host's half of `install`: fetching wheels, while running no code of theirs."""

from __future__ import annotations

import contextlib
import errno
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ._errors import ConfigError, SandboxError

TIMEOUT_S = 900
NOT_FOUND = "No matching distribution"  # pip's words
_WANTS = [f"[Errno {number}]" for number in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE)]

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_VERSION = r" *(?:[<>]=?|[=!~]=) *[0-9][A-Za-z0-9.*+!]*"
_REQUIREMENT = rf"({_NAME})(?:\[{_NAME}(?:, *{_NAME})*\])?(?:{_VERSION}(?: *,{_VERSION})*)?"
# pip would take these for files.
_ARCHIVES = (
    ".whl",
    ".zip",
    ".tar",
    ".gz",
    ".tgz",
    ".bz2",
    ".tbz",
    ".xz",
    ".txz",
    ".lz",
    ".tlz",
    ".lzma",
)


def check_names(packages: Sequence[str | Sequence[str]]) -> list[str]:
    names = [n for each in packages for n in (each if isinstance(each, (list, tuple)) else [each])]
    for name in names or [""]:
        plain = isinstance(name, str) and re.fullmatch(_REQUIREMENT, name)
        if not plain or any(text.lower().endswith(_ARCHIVES) for text in plain.group(0, 1)):
            raise ConfigError(
                f"{name!r:.100} is not a package's name, with at most a version, as in 'rich>=13'; "
                "URLs, paths and options cannot be installed"
            )
    return [str(name) for name in names]


@contextlib.contextmanager
def fetched_wheels(python: str, mode: Sequence[str], names: Sequence[str]) -> Iterator[Path]:
    """Give a folder of wheels, fetched with the user's pip settings in a `mode` of _pip.py."""
    script = Path(__file__).with_name("_pip.py")
    try:
        temporary = tempfile.TemporaryDirectory(prefix="cloche-wheels-")
    except OSError as error:
        raise SandboxError(f"cannot make a folder for the wheels: {error}") from None
    with temporary as folder:
        try:
            done = subprocess.run(
                [python, "-I", "-S", "-B", script, *mode, folder, *names],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_S,
                check=False,
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise SandboxError(f"cannot run pip: {error}") from None
        if done.returncode:
            complaint = done.stderr.decode(errors="replace").strip()[-1500:]
            if NOT_FOUND in complaint:
                complaint += "\nCheck the name; only wheels can be used, and not source archives."
            kind = SandboxError if any(want in complaint for want in _WANTS) else ConfigError
            raise kind(f"cannot get wheels for {', '.join(names)}: {complaint}")
        yield Path(folder)
