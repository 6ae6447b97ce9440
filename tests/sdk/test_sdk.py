"""The SDK and its engine: many runs at once, forks, a lost engine, and wrong arguments."""

import asyncio
import dataclasses
import datetime
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from cloche._transport._engine import shared_engine
from support.common import SDK_ENV, run, run_ok


def script_output(script, **variables):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(
        command, env={**SDK_ENV, **variables}, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_many_sandboxes_run_at_once_and_keep_their_own_results():
    count = 24

    async def main():
        arrived, everyone = [], asyncio.Event()

        async def meet(number: int):
            arrived.append(number)
            if len(arrived) == count:
                everyone.set()
            await everyone.wait()
            return number

        runs = (cloche.arun(f"print({n}); meet({n})", tools=[meet]) for n in range(count))
        return await asyncio.gather(*runs)

    results = asyncio.run(main())
    assert [(r.value, r.stdout) for r in results] == [(n, f"{n}\n") for n in range(count)]
    assert len({result.id for result in results}) == count


def test_threads_can_run_sandboxes_at_once():
    everyone = threading.Barrier(6, timeout=30)

    def meet():
        everyone.wait()

    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda n: run_ok(f"meet(); {n}", tools=[meet]), range(6))
        assert [result.value for result in results] == list(range(6))


@pytest.mark.once
def test_runs_leave_no_descriptors_in_the_engine():
    script = """
        import cloche, os, time
        def descriptors_after(runs):
            for _ in range(runs): cloche.run("echo", language="sh")
            return len(os.listdir(f"/proc/{cloche._transport._engine.shared_engine().pid}/fd"))
        at_first = descriptors_after(1)
        descriptors_after(20)
        while descriptors_after(0) > at_first: time.sleep(0.01)
    """
    script_output(script)


def test_the_engine_outlives_the_thread_that_started_it():
    script = """
        import cloche, threading
        first = threading.Thread(target=cloche.run, args=["1"]); first.start(); first.join()
        pid = cloche._transport._engine.shared_engine().pid
        print(cloche.run("2").value, cloche._transport._engine.shared_engine().pid == pid)
    """
    assert script_output(script) == "2 True\n"


def test_parent_and_child_can_both_run_after_a_fork():
    script = """
        import cloche, os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        async def pid(): return os.getpid()
        def is_mine(): return cloche.run("pid()", tools=[pid]).value == os.getpid()
        is_mine()
        child = os.fork()
        at_once = is_mine()
        if not child: sys.exit(0 if at_once else 1)
        print(at_once, os.waitpid(child, 0)[1], is_mine())
    """
    assert script_output(script) == "True 0 True\n"


def test_a_killed_engine_fails_its_runs_and_is_replaced():
    engine = shared_engine()
    with pytest.raises(cloche.SandboxError, match="the engine ended unexpectedly"):
        run(
            "printf x; sleep 100",
            language="sh",
            on_output=lambda *_: os.kill(engine.pid, signal.SIGKILL),
        )
    assert run_ok("6 * 7").value == 42


def test_a_missing_engine_is_named(tmp_path):
    script = """
        import cloche
        try: cloche.run("1")
        except cloche.SandboxError as error: print(error)
    """
    printed = script_output(script, CLOCHE_BINARY=str(tmp_path / "gone"))
    assert printed == f"cannot start {tmp_path}/gone: No such file or directory\n"


def test_relative_paths_follow_the_callers_folder(tmp_path, monkeypatch):
    run_ok("1")
    (tmp_path / "a.txt").write_text("here")
    monkeypatch.chdir(tmp_path)
    assert run_ok("open('/a').read()", mounts=["a.txt:/a"]).value == "here"


def test_options_take_pythons_own_types(tmp_path):
    options = {"timeout": datetime.timedelta(minutes=1), "workspace": tmp_path, "mounts": ()}
    run_ok("open('made', 'w').close()", memory_limit=2**28, cpu_timeout=None, **options)
    assert (tmp_path / "made").exists()


def test_a_result_reads_well_and_can_be_pickled():
    def send(to: str):
        pass

    result = run("print('hi'); send('a'); 1 / 0", tools=[send])
    assert str(result).startswith("status: error (exit code 1)\nstdout:\nhi\nstderr:\nTraceback")
    assert str(result).endswith(
        'by zero\ntool calls: 1 done\nalready done:\n  done: send {"to":"a"}'
    )
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"audit": "log"}, "audit is a setting of the gate: pass gate="),
        ({"approver": print}, "approver is a setting of the gate: pass gate="),
        ({"timout": 1}, "unknown option 'timout'; did you mean 'timeout'?"),
        ({"timeout": 0}, "timeout: 0 is not a time"),
        ({"timeout": float("inf")}, "timeout"),
        ({"timeout": object()}, "timeout"),
        ({"memory_limit": "1 ton"}, 'memory_limit: "1 ton" is not a size'),
        ({"memory_limit": 10**40}, "memory_limit"),
        ({"language": "cobol"}, "unknown language 'cobol'"),
        ({"env": {"A": "a\0b"}}, "A must be a string without NUL"),
        ({"env": {"A": "x" * 200_000}}, "over the limit"),
        ({"code": None}, "code must be text or bytes"),
        ({"stdin": 5}, "stdin must be text or bytes"),
        ({"on_output": 5}, "on_output must be a function"),
        ({"files": ["a"]}, "files must be a map"),
        ({"files": {"../a": ""}}, "'../a' is not a file within the workspace"),
        ({"files": {"a": "", "a/b": ""}}, "cannot put /workspace/a/b"),
        ({"files": {"a": bytes(2**21)}, "disk_limit": "1M"}, "disk_limit is 1 MiB"),
    ],
)
def test_a_wrong_argument_is_a_config_error_that_names_it(arguments, cause):
    with pytest.raises(cloche.ConfigError) as caught:
        cloche.run(**{"code": "1", **arguments})
    assert cause in str(caught.value)


def test_a_result_that_lacks_the_engines_text_is_worded_the_same():
    result = cloche.run("print('before'); 1 / 0")
    assert str(dataclasses.replace(result, _text=None)) == str(result)
