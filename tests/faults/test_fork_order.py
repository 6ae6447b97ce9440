"""A template's fork can reach its sandbox before the guest there listens for it."""

import os
from collections import Counter

import remains
from supervisor import Supervisor

import cloche
from cloche._engine import shared_engine
from forked import IS_FORKED


def test_a_fork_that_connects_before_its_guest_listens_is_served():
    def decide(call):
        """Each guest's `listen` waits until a `connect` in that sandbox has failed."""
        try:
            sandbox = os.readlink(f"/proc/{call.thread}/ns/pid")
        except OSError:  # it has been killed
            return
        connects[sandbox] += call.name == "connect"
        if call.name == "listen":
            held.setdefault(sandbox, []).append(call)
        else:
            supervisor.answer(call)
        for each in held.pop(sandbox, ()) if connects[sandbox] >= 2 else ():
            supervisor.answer(each)

    connects, held = Counter(), {}
    supervisor = Supervisor(["listen", "connect"], decide)
    supervisor.start(shared_engine)
    try:
        with cloche.Pool(1) as pool:
            code = f"{IS_FORKED}, __import__('os').readlink('/proc/self/ns/pid')"
            is_forked, sandbox = pool.run(code).value
        assert is_forked and connects[sandbox] >= 2
    finally:
        remains.end_engine()
        supervisor.stop()
