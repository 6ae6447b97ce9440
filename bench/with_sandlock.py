"""The benchmarks on sandlock. It confines a process with Landlock and seccomp, not namespaces."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import sandlock
import work
from work import Rounds

_PYTHON = [work.python_of("plain"), "-I", "-c"]
_CLONES_AT_ONCE = 100


def _sandbox(**more: object) -> Any:
    folders = ["/usr", "/lib", "/lib64", "/bin", "/etc", str(work.VENVS)]
    return sandlock.Sandbox(fs_readable=list(filter(os.path.exists, folders)), **more)


def _output(done: Any) -> str:
    if not done.success:
        raise RuntimeError(done.error or done.stderr.decode()[-200:])
    return str(done.stdout.decode())


def command(count: int) -> Rounds:
    return work.time_each(count, lambda: _output(_sandbox().run(["true"])), "")


def cold(count: int) -> Rounds:
    return work.time_each(count, lambda: _output(_sandbox().run([*_PYTHON, work.PRINT])), work.ONE)


ready = cold  # it keeps none ready


def batch(count: int, code: str = work.PRINT) -> Rounds:
    """Its fastest way: clones of the caller, which has done the imports."""

    def run_some(count: int) -> list[str]:
        box = _sandbox(init_fn=lambda: None, work_fn=lambda _: exec(code, {}))
        return _output(_sandbox().reduce(["cat"], box.fork(count))).splitlines(keepends=True)

    def run_all(count: int) -> list[str]:
        sizes = [min(_CLONES_AT_ONCE, left) for left in range(count, 0, -_CLONES_AT_ONCE)]
        return [line for size in sizes for line in run_some(size)]

    return work.time_batch(count, run_all)


def pandas(count: int) -> Rounds:
    __import__("pandas")
    return batch(count, work.FRAME)


def memory(count: int) -> Rounds:
    def open_one(pool: Any, stack: contextlib.ExitStack) -> None:
        piped = sandlock.StdioMode.PIPED
        box = stack.enter_context(_sandbox())
        process = stack.enter_context(box.popen([*_PYTHON, work.IDLE], stdin=piped, stdout=piped))
        work.expect(process.stdout.readline().decode(), work.ONE)

    return work.memory_of_each(count, open_one)


def download(count: int) -> Rounds:
    with work.download_server() as port:

        def run(program: str) -> str:
            return _output(_sandbox(net_allow=[f"127.0.0.1:{port}"]).run([*_PYTHON, program]))

        yield from work.self_timed(work.download_program("127.0.0.1", port), run)
