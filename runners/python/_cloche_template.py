"""A template: it does its imports, and is then forked into each new sandbox to be the runner there.

It never sees a program. src/backend/native/join.c makes the forks, and locks each down.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import gc
import os
import sys

import _cloche_report
import _cloche_runner
import _cloche_turns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

# What the runner may need later, and what most programs do.
_USUAL = ("_cloche_values", "collections", "json", "math", "re", "traceback")
_EXIT_IF_UNFLUSHED = 120  # Python's own


def _give_way_to_the_workspace(ours: set[str]) -> None:
    """In a cold interpreter, a json.py of the program's would be found ahead of Python's."""
    hidden = ours.intersection(name.removesuffix(".py") for name in os.listdir())
    for name in list(sys.modules) if hidden else ():
        if name.partition(".")[0] in hidden:
            del sys.modules[name]


def _reseed() -> None:
    """`random` sees to itself."""
    if numpy := sys.modules.get("numpy.random.mtrand"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)


def _run_once(on_arrival: Callable[[], None]) -> int:
    try:
        return _cloche_runner.main(on_arrival)
    except SystemExit as leaving:
        return _cloche_runner.exit_code_of(leaving)


def _leave(exit_code: int, last_module: str, flush_libc: Callable[[None], object]) -> NoReturn:
    """All of Python's ending that a program could notice. Tearing down the rest is slow."""
    try:
        if threading := sys.modules.get("threading"):
            threading._shutdown()
        atexit._run_exitfuncs()
        if not _cloche_runner.flush_streams():
            exit_code = _EXIT_IF_UNFLUSHED
        _cloche_report.flush_open_files()
        # So that what the program made is finalised.
        while last_module in sys.modules and next(reversed(sys.modules)) != last_module:
            sys.modules.popitem()
        sys.modules.pop("__main__", None)
        gc.collect()
        _cloche_runner.flush_streams()
        flush_libc(None)
    finally:
        os._exit(exit_code)


def _warm_up() -> None:
    """A fork copies each page that it first writes to. Better now than once a program waits."""
    _cloche_runner.execute("", "", {})
    exec(_cloche_runner.compile_program("print(end=f'{[n for n in ()]}'[:0])", "")[-1], {})


def main() -> NoReturn:
    control = os.dup(0)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    _cloche_runner.silence()
    if _cloche_runner.preload() or len(sys._current_frames()) > 1:
        os._exit(1)
    before = set(sys.modules)
    import ctypes

    for name in _USUAL:
        __import__(name)
    ours = set(sys.modules) - before - set(sys.builtin_module_names)
    last_module = next(reversed(sys.modules))
    serve_forks = ctypes.PyDLL(sys.argv[1]).cloche_serve_forks
    flush_libc = ctypes.PyDLL(None).fflush
    after_fork = ctypes.pythonapi.PyOS_AfterFork_Child
    _warm_up()
    gc.freeze()  # or the first collection would copy every page
    ctypes.pythonapi.PyOS_BeforeFork()
    for_turns = serve_forks(control)
    if for_turns < 0:
        os._exit(0)

    after_fork()
    _reseed()
    if for_turns:
        _cloche_turns.main(lambda: _give_way_to_the_workspace(ours))
    _warm_up()
    _leave(_run_once(lambda: _give_way_to_the_workspace(ours)), last_module, flush_libc)


if __name__ == "__main__":
    main()
