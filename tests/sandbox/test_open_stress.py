"""Open sandboxes under work that overlaps, is cancelled and is lost at any moment."""

import asyncio
import contextlib
import os
import random
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

import cloche
from boundary.test_parent_death import Host
from cloche._transport._engine import shared_engine
from support.common import wait_until
from support.isolation import descendants

SECONDS = 3
BLOB = random.Random(0).randbytes(700_000)


async def echo(n: int) -> int:
    await asyncio.sleep(0.002)
    return n


def was_disturbed(result):
    """For a result that is not ok: it must say why."""
    return result.status == "cancelled" or any("sandbox was lost" in n for n in result.notes)


class ConcurrentUsers:
    """Each action checks its own outcome, whatever the others do to the sandbox meanwhile."""

    def __init__(self, seed, **options):
        self.random = random.Random(seed)
        self.options = {"tools": [echo], **options}
        self.box = cloche.AsyncSandbox(**self.options)
        self.outcomes = Counter()

    async def python(self, box, n):
        result = await box.run(f"print({n}); echo({n})", files={"in": BLOB} if n % 3 == 0 else None)
        if result.status == "ok" and not was_disturbed(result):
            assert (result.stdout, result.value) == (f"{n}\n", n)
        else:
            assert was_disturbed(result) and f"{n}\n".startswith(result.stdout), result
        return result.status

    async def shell(self, box, n):
        result = await box.exec("sleep 0.2 & cat", stdin=str(n), on_output=lambda *_: None)
        assert (result.status, result.stdout) == ("ok", str(n)) or was_disturbed(result), result
        return result.status

    async def overrun(self, box, n):
        result = await box.run("while True: print(echo(1))", timeout=0.03)
        assert result.status == "timeout" or was_disturbed(result), result
        return result.status

    async def crash(self, box, n):
        result = await box.run("import os; os._exit(7)")
        assert result.exit_code == 7 or was_disturbed(result), result

    async def transfer(self, box, n):
        await box.write_file(f"f{n}", BLOB)
        with contextlib.suppress(FileNotFoundError):  # after a reset
            assert await box.read_file(f"f{n}") == BLOB
            return "ok"

    async def look(self, box, n):
        assert (await box.stats()).processes < 256
        await box.list_files(recursive=True)

    async def cancel(self, box, n):
        await box.cancel()

    async def reset(self, box, n):
        await box.reset()

    async def reopen(self, box, n):
        if box is self.box:
            self.box = cloche.AsyncSandbox(**self.options)
        await box.close()

    async def lose(self, box, n):
        for pid in descendants(shared_engine().pid):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if Path(f"/proc/{pid}/comm").read_text() == "cloche-guest\n":  # noqa: ASYNC240
                    os.kill(pid, signal.SIGKILL)

    async def act(self):
        weights = {self.python: 16, self.shell: 8, self.overrun: 2, self.crash: 1, self.transfer: 8}
        weights |= {self.look: 4, self.cancel: 2, self.reset: 1, self.reopen: 1, self.lose: 1}
        [action] = self.random.choices(list(weights), list(weights.values()))
        task = asyncio.create_task(action(self.box, self.random.randrange(1 << 30)))
        if self.random.random() < 0.3:
            await asyncio.wait([task], timeout=self.random.expovariate(50))
            task.cancel()
        await asyncio.wait([task], timeout=60)
        assert task.done(), f"{action.__name__} hangs"
        try:
            self.outcomes[action.__name__, None if task.cancelled() else task.result()] += 1
        except cloche.SandboxError as error:
            assert any(word in str(error) for word in ("closed", "lost", "cancelled")), error

    async def run_all(self):
        loop = asyncio.get_running_loop()
        end = loop.time() + SECONDS

        async def member():
            while loop.time() < end or not self.outcomes["python", "ok"]:
                await self.act()

        await asyncio.gather(*(member() for _ in range(4)))
        await self.box.reset()
        assert (await self.box.run("echo(42)")).value == 42
        await self.box.close()


@pytest.mark.parametrize("seed", range(2))
def test_overlapping_work_neither_hangs_nor_leaks_nor_misreports(seed, tmp_path):
    engine = shared_engine()
    with cloche.Sandbox() as box:
        box.run("1")
    descriptors = len(os.listdir(f"/proc/{engine.pid}/fd"))
    # With records to write, a run takes longer to prepare and to finish.
    recorded = {"tools": None, "log_file": tmp_path / "log"}
    recorded["gate"] = cloche.Gate([echo], audit=tmp_path / "audit")
    users = ConcurrentUsers(seed, **(recorded if seed % 2 else {}))
    asyncio.run(users.run_all())
    assert engine.is_alive and not engine._listeners
    wait_until(lambda: not descendants(engine.pid))
    wait_until(lambda: len(os.listdir(f"/proc/{engine.pid}/fd")) <= descriptors)


CALLER = """
import cloche, time
print("starting", flush=True)
box = cloche.Sandbox()
box.exec("trap '' HUP TERM; setsid sleep 600 & sleep 600 &")
box.run("import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN)")
def say(*unused):
    print("running", flush=True)
    time.sleep(600)
{last}
"""


@pytest.mark.parametrize(
    "last",
    [
        "say()",
        "box.run('print(1); sum(range(10**11))', timeout=600, on_output=say)",
        "box.write_file('f', type('Stuck', (), {'read': say})())",
    ],
    ids=["idle", "running", "writing"],
)
def test_a_killed_caller_leaves_nothing_of_an_open_sandbox(last):
    with Host([sys.executable, "-c", CALLER.format(last=last)]) as host:
        host.await_program()
        host.kill()
        host.assert_nothing_is_left()
