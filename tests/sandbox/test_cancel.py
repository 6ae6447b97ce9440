"""A cancelled run stops, and does nothing more."""

import asyncio
import fcntl
import json
import signal
import subprocess
import sys

import pytest

import cloche
from support.common import BINARY, SDK_ENV, run_ok, wait_until

pytestmark = [pytest.mark.also_unprivileged, pytest.mark.also_forked]

# The lock is held for as long as any process of the program lives.
STUBBORN = """
trap '' INT TERM HUP
exec 9> lock; flock 9; touch started; echo started
sleep 100; touch after_cancel
"""


def has_ended(workspace):
    with open(workspace / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return not (workspace / "after_cancel").exists()


def interrupt(command, workspace, number):
    with subprocess.Popen(
        command,
        env=SDK_ENV,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        # A suite that was started in the background inherits SIGINT as ignored.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        try:
            wait_until((workspace / "started").exists, 30)
            process.send_signal(number)
            return process.communicate(timeout=30)[0], process.returncode
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_command_cancels_the_run(tmp_path, number):
    command = [BINARY, "exec", "--json", "--workspace", tmp_path, "bash", "-c", STUBBORN]
    output, exit_code = interrupt(command, tmp_path, number)
    result = json.loads(output)
    assert (result["status"], result["exit_code"]) == ("cancelled", 128 + number)
    assert exit_code == 128 + number
    assert has_ended(tmp_path)


@pytest.mark.parametrize(
    "call", ["cloche.run(code, **how)", "asyncio.run(cloche.arun(code, **how))"]
)
def test_ctrl_c_cancels_the_run_and_leaves_the_sdk_usable(tmp_path, call):
    script = f"""if True:
        import asyncio, cloche
        code, how = {STUBBORN!r}, dict(language="bash", workspace={str(tmp_path)!r})
        try:
            {call}
        except KeyboardInterrupt:
            print(cloche.run("flock -n lock echo free", **how).stdout, end="")
    """
    assert interrupt([sys.executable, "-c", script], tmp_path, signal.SIGINT) == (b"free\n", 0)
    assert has_ended(tmp_path)


def test_cancelling_the_task_cancels_the_run(tmp_path):
    async def main():
        started = asyncio.Event()
        task = asyncio.create_task(
            cloche.arun(
                STUBBORN, language="bash", workspace=tmp_path, on_output=lambda *_: started.set()
            )
        )
        await started.wait()
        assert not has_ended(tmp_path)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert has_ended(tmp_path)

    asyncio.run(main())


def test_a_task_can_be_cancelled_at_any_point_of_start_up():
    async def main():
        for delay_ms in range(12):
            task = asyncio.create_task(cloche.arun("sleep 100", language="sh"))
            await asyncio.sleep(delay_ms / 1000)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert run_ok("6 * 7").value == 42


def test_cancelling_the_task_cancels_an_async_tool():
    async def main():
        entered, cancelled = asyncio.Event(), asyncio.Event()

        async def hang():
            entered.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        task = asyncio.create_task(cloche.arun("hang()", tools=[hang]))
        await entered.wait()
        task.cancel()
        await asyncio.wait_for(cancelled.wait(), 30)
        await asyncio.wait([task])

    asyncio.run(main())


def test_an_exception_in_on_output_cancels_the_run(tmp_path):
    with pytest.raises(ZeroDivisionError):
        cloche.run(STUBBORN, language="bash", workspace=tmp_path, on_output=lambda *_: 1 / 0)
    assert has_ended(tmp_path)
