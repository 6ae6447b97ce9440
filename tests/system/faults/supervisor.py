"""Holds up chosen system calls of a new engine and of all that it starts, or makes them fail."""

import contextlib
import ctypes
import fcntl
import functools
import os
import select
import struct
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import leaks

from support.isolation import call_numbers

LOAD, IF_EQUAL, RETURN, NOTIFY, ALLOW = 0x20, 0x15, 0x06, 0x7FC00000, 0x7FFF0000
SET_FILTER, NEW_LISTENER, CONTINUE = 1, 8, 1
RECEIVE, SEND = 0xC0502100, 0xC0182101


class Call(NamedTuple):
    thread: int
    name: str
    args: tuple
    answer: Callable  # lets it go on, or takes the errno with which it is to fail


@contextlib.contextmanager
def supervising(names, decide):
    """Gives the new engine's pid. `decide(call)` runs on a thread of its own."""
    leaks.end_engine()
    supervisor = _Supervisor(names, decide)
    try:
        yield supervisor.start(leaks.new_engine).pid
    finally:
        leaks.end_engine()
        supervisor.stop()


class _Supervisor:
    def __init__(self, names, decide):
        numbers = call_numbers()
        self._names = {numbers[name]: name for name in names if name in numbers}
        self._decide = decide
        self._thread = threading.Thread(target=self._serve)
        self._is_over = False

    def start(self, function):
        """Returns what `function` does. A filter binds one thread, and what that starts."""
        with ThreadPoolExecutor(1) as thread:
            self._listener = thread.submit(self._install).result()
            self._thread.start()
            return thread.submit(function).result()

    def stop(self):
        self._is_over = True
        self._thread.join()
        os.close(self._listener)

    def _answer(self, number, errnum=0):
        response = struct.pack("QqiI", number, 0, -errnum, 0 if errnum else CONTINUE)
        self._ioctl(SEND, bytearray(response))

    def _install(self):
        program = [(LOAD, 0, 0, 0)]
        for number in self._names:
            program += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, NOTIFY)]
        program.append((RETURN, 0, 0, ALLOW))
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in program))
        header = struct.pack("HP", len(program), ctypes.addressof(code))
        seccomp = call_numbers()["seccomp"]
        listener = ctypes.CDLL(None).syscall(seccomp, SET_FILTER, NEW_LISTENER, header)
        assert listener >= 0
        return listener

    def _ioctl(self, request, buffer):
        try:
            fcntl.ioctl(self._listener, request, buffer)
        except (FileNotFoundError, InterruptedError):  # its caller has been killed
            return False
        return True

    def _serve(self):
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        while not self._is_over:
            is_waiting = any(events & select.POLLIN for _, events in poll.poll(10))
            if is_waiting and self._ioctl(RECEIVE, notice := bytearray(80)):
                number, thread, _, call, _, _, *args = struct.unpack("QIIiIQ6Q", notice)
                answer = functools.partial(self._answer, number)
                self._decide(Call(thread, self._names[call], tuple(args), answer))
