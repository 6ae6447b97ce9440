"""A starting sandbox is killed, or held up, at each of its system calls in turn."""

import contextlib
import os
from collections import Counter

import leaks
import pytest
import workloads
from supervisor import supervising
from workloads import EffectCounter, Workload, assert_works

import cloche
from support.forked import IS_FORKED

# None that subprocess makes before its exec: it holds the GIL then, which the supervisor needs.
STEPS = ["sendmsg", "recvmsg", "unshare", "fsmount", "pivot_root", "capset", "seccomp"]
STEPS += ["execveat", "listen", "connect"]
CAUSE = "guest process ended|while it started|exit code 137"


class KillAtStep:
    """Kills at the chosen one of the calls that the engine's children make."""

    def __init__(self, targets):
        self.targets, self.engine, self.left, self.killed = targets, None, -1, None

    def decide(self, call):
        if self.left >= 0 and not os.path.exists(f"/proc/{self.engine}/task/{call.thread}"):
            self.left -= 1
            if self.left < 0:
                self.killed = call.name, [leaks.kill(pid) for pid in self.targets(call)]
        call.answer()


@pytest.mark.parametrize(
    ("targets", "templates", "cause"),
    [
        (lambda call: [call.thread], False, CAUSE),
        (lambda call: [call.thread], True, CAUSE),
        (lambda call: leaks.templates(), True, None),
    ],
    ids=["cold", "forked", "the template"],
)
def test_a_kill_at_each_step(targets, templates, cause, tmp_path, numbers, outcome_counts):
    counter, killer = EffectCounter(tmp_path), KillAtStep(targets)
    with (
        supervising(STEPS, killer.decide) as killer.engine,
        counter.gate() as gate,
        workloads.opener("Pool", gate, templates=templates) as open_pool,
    ):
        assert_works(counter, run := workloads.once(open_pool))
        with leaks.engine_settles(killer.engine) as settle:
            for number in numbers(3):
                killer.left, killer.killed = number, None
                workload = Workload(counter, run)
                is_past_the_end, killer.left = killer.left >= 0, -1
                print(number, killer.killed)
                outcome_counts[workload.judge(counter.payments(), cause)] += 1
                settle()
                if is_past_the_end:
                    break
        assert_works(counter, run)
    assert outcome_counts.total() > 5


def test_a_fork_that_connects_before_its_guest_listens_is_served():
    def decide(call):
        """Each guest's `listen` waits until a `connect` in that sandbox has failed."""
        with contextlib.suppress(OSError):  # it has been killed
            sandbox = os.readlink(f"/proc/{call.thread}/ns/pid")
            if call.name == "listen":
                held.setdefault(sandbox, []).append(call)
            else:
                connects[sandbox] += 1
                call.answer()
            for each in held.pop(sandbox, ()) if connects[sandbox] >= 2 else ():
                each.answer()

    connects, held = Counter(), {}
    with supervising(["listen", "connect"], decide), cloche.Pool(1) as pool:
        code = f"{IS_FORKED}, __import__('os').readlink('/proc/self/ns/pid')"
        is_forked, sandbox = pool.run(code).value
    assert is_forked and connects[sandbox] >= 2
