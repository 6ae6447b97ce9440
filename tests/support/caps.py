"""Caps on the memory and CPU time of the process that is given an input past a limit."""

import contextlib
import resource
from pathlib import Path

from cloche._transport._engine import shared_engine
from support.common import BINARY

MIB = 1 << 20
# The sanitizer reserves terabytes as it starts, so its memory cannot be capped.
IS_SANITIZED = b"__asan_init" in Path(BINARY).read_bytes()


def cap(pid, memory_mib, cpu_seconds):
    """Cap a process, or this one with 0. Past either cap, the engine is killed by a signal."""
    caps = {resource.RLIMIT_CPU: cpu_seconds * (10 if IS_SANITIZED else 1)}
    if not IS_SANITIZED:
        caps[resource.RLIMIT_DATA] = memory_mib * MIB
    for kind, most in caps.items():
        resource.prlimit(pid, kind, (most, resource.getrlimit(kind)[1]))


def capped(memory_mib, cpu_seconds):
    """The keywords that start a command under the caps."""
    return {"preexec_fn": lambda: cap(0, memory_mib, cpu_seconds)}


@contextlib.contextmanager
def capped_engine(memory_mib, cpu_seconds):
    """Within this, the SDK uses an engine of its own that has the caps."""
    shared = shared_engine.__self__
    usual, shared._engine = shared._engine, None
    try:
        cap(shared_engine().pid, memory_mib, cpu_seconds)
        yield
    finally:
        shared._close()
        shared._engine = usual
