"""A template: it does its imports, and each new sandbox has a fork of it as its runner.

It never sees a program. src/jail/forkserver/server.c makes the sandboxes and the forks.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import atexit
import faulthandler
import gc
import os
import sys

import _cloche_ipc
import _cloche_repl
import _cloche_report
import _cloche_runner

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from typing import NoReturn

# What the runner may need later, and what most programs do.
_USUAL = ("_cloche_values", "collections", "json", "math", "re", "traceback")
_CALLS_TO_SPECIALISE = 9  # Python rewrites a function that it has run this often
_IDLE_S = 0.002
_EXIT_IF_UNFLUSHED = 120  # Python's own


def _reseed() -> None:
    """`random` sees to itself."""
    if numpy := sys.modules.get("numpy.random.mtrand"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)


class Fork:
    """What a fork does that a cold runner does not. It is made in the template."""

    def __init__(self, before: set[str], libc: ctypes.PyDLL) -> None:
        self._loaded_for_speed = set(sys.modules) - before - set(sys.builtin_module_names)
        self._last_module = next(reversed(sys.modules))
        self._flush_libc, self._shut_down = libc.fflush, libc.shutdown
        self._link = self._link_inode = self._pid = -1

    def _note_link(self, link: _socket.socket) -> None:
        self._link, self._pid = link.fileno(), os.getpid()
        self._link_inode = os.fstat(self._link).st_ino

    def on_arrival(self, link: _socket.socket) -> None:
        self._note_link(link)
        # In a cold interpreter, a json.py of the program's would be found ahead of Python's.
        hidden = self._loaded_for_speed.intersection(n.removesuffix(".py") for n in os.listdir())
        for name in list(sys.modules) if hidden else ():
            if name.partition(".")[0] in hidden:
                del sys.modules[name]

    def rehearse(self) -> None:
        """Do what a run will. In the template, Python's lazy set-up is then done for all forks.
        In a fork, pages are then copied before a program waits."""
        self._rehearse_arrival()
        _rehearse_program()

    def _rehearse_arrival(self) -> None:
        """The streams that it hands itself are the /dev/null that it has already."""
        guest, link = _socket.socketpair()
        streams = b"".join(fd.to_bytes(4, sys.byteorder) for fd in range(3))
        guest.sendmsg([b"\n[]"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
        guest.close()
        _stays_idle(link)
        _cloche_runner.check_in(link)
        self._note_link(link)
        faulthandler.register(_signal.SIGXCPU, link.fileno(), all_threads=False, chain=True)
        faulthandler.unregister(_signal.SIGXCPU)
        link.close()

    def run_once(self) -> NoReturn:
        link = _cloche_ipc.connect(_cloche_ipc.RUNNER)
        if _stays_idle(link):
            self.rehearse()
        try:
            exit_code = _cloche_runner.run(self.on_arrival, link)
        except SystemExit as leaving:
            exit_code = _cloche_runner.exit_code_of(leaving)
        try:
            exit_code = exit_code if self._finalise() else _EXIT_IF_UNFLUSHED
            # So the host need not wait while this process is torn down.
            if os.getpid() == self._pid and os.fstat(self._link).st_ino == self._link_inode:
                os.write(self._link, b"\ndone %d\n" % exit_code)
                self._shut_down(self._link, _socket.SHUT_RDWR)
        finally:
            os._exit(exit_code)

    def _finalise(self) -> bool:
        """All of Python's ending that a program could notice. The rest is slow."""
        if threading := sys.modules.get("threading"):
            threading._shutdown()
        atexit._run_exitfuncs()
        flushed = _cloche_runner.flush_streams()
        _cloche_report.flush_open_files()
        while self._last_module in sys.modules and next(reversed(sys.modules)) != self._last_module:
            sys.modules.popitem()
        sys.modules.pop("__main__", None)
        gc.collect()
        _cloche_runner.flush_streams()
        self._flush_libc(None)
        return flushed


def _stays_idle(link: _socket.socket) -> bool:
    """In a busy pool the program comes at once, and warming up would only delay it."""
    link.settimeout(_IDLE_S)
    try:
        link.recv(1, _socket.MSG_PEEK)
    except _socket.timeout:
        return True
    finally:
        link.settimeout(None)
    return False


def _rehearse_program() -> None:
    source = "n = [str(n) for n in range(2)]\nprint(n, end='')"
    with open(os.devnull, "w") as nowhere:
        _cloche_runner.execute(source, "", {"print": lambda *_, end: print(file=nowhere)})
    with open(__file__, "rb", buffering=0) as file:
        _cloche_runner.decode_source(file.read(1))
    os.listdir()
    _cloche_report.flush_open_files()
    gc.collect()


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
    fork = Fork(before, ctypes.PyDLL(None))
    serve_forks = ctypes.PyDLL(sys.argv[1]).cloche_serve_forks
    after_fork = ctypes.pythonapi.PyOS_AfterFork_Child
    for _ in range(_CALLS_TO_SPECIALISE):
        fork.rehearse()
    gc.freeze()  # or the first collection would copy every page
    ctypes.pythonapi.PyOS_BeforeFork()
    for_turns = serve_forks(control)
    if for_turns < 0:
        os._exit(0)

    after_fork()
    _reseed()
    if for_turns:
        _cloche_repl.main(fork.on_arrival)
    fork.run_once()


if __name__ == "__main__":
    main()
