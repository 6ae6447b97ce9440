"""What lasts in an open sandbox, and what a timeout, a cancel or a crash takes away."""

import asyncio
import gc
import os
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cloche
from cloche._transport._engine import shared_engine
from support.common import wait_until

pytestmark = [pytest.mark.also_unprivileged, pytest.mark.also_forked]

COMMANDS = "import glob; sorted(open(p).read().strip() for p in glob.glob('/proc/[0-9]*/comm'))"


def sleepers(box):
    return box.run(COMMANDS).value.count("sleep")


def test_variables_last_through_an_error_and_belong_to_one_sandbox(box):
    box.run("import sqlite3; db = sqlite3.connect(':memory:'); rows = (i * i for i in range(5))")
    box.run("next(rows)")
    assert box.run("1 / 0").error.type == "ZeroDivisionError"
    assert box.run("next(rows), db.execute('select 7').fetchone()[0]").value == [1, 7]
    with cloche.Sandbox() as other:
        assert other.run("rows").error.type == "NameError"


def test_a_traceback_shows_the_lines_of_each_turn_that_it_passes_through(box):
    box.run("def half(n):\n    return n / 0")
    result = box.run("x = 1\nhalf(x)")
    assert result.stderr == result.error.traceback
    assert '"<turn 2>", line 2' in result.stderr and "    half(x)" in result.stderr
    assert '"<turn 1>", line 2' in result.stderr and "    return n / 0" in result.stderr
    assert "cloche" not in result.stderr


def test_each_turn_has_its_own_streams_and_exit_code(box):
    assert box.run("n = input()", stdin="first\nunread\n").status == "ok"
    assert box.run("input()").error.type == "EOFError"
    assert box.run("import sys; sys.stdout.close(); sys.exit(3)").exit_code == 3
    result = box.run("print(n, input()); sys.exit('why')", stdin="second\n")
    assert (result.stdout, result.stderr, result.exit_code) == ("first second\n", "why\n", 1)


def test_top_level_await_uses_one_loop_for_every_turn(box):
    box.run(
        "import asyncio; q = asyncio.Queue(); task = asyncio.create_task(q.get())\nawait q.join()"
    )
    assert box.run("await asyncio.to_thread(int); q.put_nowait(5); await task").value == 5
    assert box.run("asyncio.run(asyncio.sleep(0, 'own loop'))").value == "own loop"


def test_a_background_job_lasts_and_its_later_output_neither_blocks_nor_kills_it(box):
    job = "(until [ -e go ]; do sleep 0.02; done; head -c 9M /dev/zero && touch wrote) &"
    assert box.exec(f"setsid sleep 300 & {job} echo started").stdout == "started\n"
    result = box.exec("touch go; until [ -e wrote ]; do sleep 0.02; done", timeout=30)
    assert (result.status, result.stdout) == ("ok", "")
    wait_until(lambda: sleepers(box) == 1)


def test_a_server_started_in_one_turn_answers_in_the_next(box):
    box.exec("echo hello > page; python -m http.server 8000 >/dev/null 2>&1 &")
    get = "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/page').read()"
    assert wait_until(lambda: box.run(get).value, 30) == b"hello\n"


def test_orphans_are_reaped(box):
    before = box.stats().processes
    box.exec("for i in $(seq 50); do (true &); done")
    wait_until(lambda: box.stats().processes == before)


@pytest.mark.parametrize(
    "stuck",
    [
        "time.sleep(60)",
        "while True: pass",
        "while True:\n    try: time.sleep(60)\n    except BaseException: pass",
        "import asyncio; await asyncio.sleep(60)",
        "import os; os.read(os.pipe()[0], 1)",
        "import threading; threading.Event().wait()",
        "import os; os.system('sleep 60')",
        "from concurrent.futures import ProcessPoolExecutor as P\n"
        "with P(2) as p: p.submit(time.sleep, 60)",
    ],
)
def test_a_timeout_keeps_the_variables_and_the_files(box, stuck):
    box.run("import time; n = 41; open('keep.txt', 'w').write('k')")
    result = box.run("print('so far')\n" + stuck, timeout=1)
    assert (result.status, result.exit_code, result.stdout) == ("timeout", 124, "so far\n")
    assert len(result.notes) == 1 and "timeout of 1 s" in result.notes[0]
    after = box.run("print(n + 1, open('keep.txt').read())")
    assert (after.stdout, after.stderr, after.notes) == ("42 k\n", "", [])


def test_a_timeout_names_the_line_and_runs_the_programs_clean_up(box):
    box.run("import threading, time; lock = threading.Lock()")
    result = box.run("with lock:\n    x = 1\n    time.sleep(60)", timeout=0.5)
    assert "at line 3" in result.notes[0] and box.run("lock.locked()").value is False


@pytest.mark.parametrize("language", ["bash", "python"])
def test_a_timeout_ends_what_that_turn_started_and_spares_the_rest(box, language):
    box.exec("(until [ -e go ]; do sleep 0.02; done; sleep 300; true) &")
    box.run("import subprocess; old = subprocess.Popen(['sleep', '300'])")
    script = "touch go; trap '' TERM; setsid sleep 301 & (sleep 302 &); sleep 303"
    code = script if language == "bash" else f"subprocess.run({script!r}, shell=True)"
    assert box.run(code, language=language, timeout=1.5).status == "timeout"
    assert (sleepers(box), box.run("old.poll() is None").value) == (2, True)


def test_a_timeout_ends_the_threads_and_tasks_that_the_turn_started(box):
    code = """
    import asyncio, threading
    def spin():
        while True: pass
    thread = threading.Thread(target=spin); thread.start()
    task = asyncio.create_task(asyncio.sleep(60)); await asyncio.sleep(60)
    """
    assert box.run(textwrap.dedent(code), timeout=1).status == "timeout"
    assert box.run("thread.join(10); thread.is_alive(), task.cancelled()").value == [False, True]


def test_a_timeout_ends_a_thread_that_catches_everything_and_leaves_a_pool_usable(box):
    code = """
    import concurrent.futures, threading, time
    def stubborn():
        while True:
            try: time.sleep(0.01)
            except BaseException: pass
    thread = threading.Thread(target=stubborn); thread.start()
    pool = concurrent.futures.ThreadPoolExecutor(1)
    pool.submit(stubborn).result()
    """
    assert box.run(textwrap.dedent(code), timeout=1).status == "timeout"
    after = box.run("thread.join(10); thread.is_alive(), pool.submit(lambda: 7).result(10)")
    assert (after.value, after.stderr) == ([False, 7], "")


@pytest.mark.parametrize(
    "ending", ["os._exit(3)", "signal.signal(signal.SIGXCPU, signal.SIG_DFL); time.sleep(60)"]
)
def test_an_interpreter_that_dies_takes_what_its_last_turn_started_and_no_more(box, ending):
    box.run("import os, signal, subprocess, time; subprocess.Popen(['sleep', '300'])")
    result = box.run(f"subprocess.Popen(['sleep', '301']); {ending}", timeout=1)
    assert "the variables are gone" in result.notes[-1] and sleepers(box) == 1


HOPPER = """
#include <fcntl.h>
#include <time.h>
#include <unistd.h>
int main(void) {
    for (time_t end = time(0) + 20; time(0) < end && access("check", F_OK); setsid())
        if (fork() > 0) _exit(0);
    creat("survived", 0600);
}
"""


def test_a_timeout_ends_a_process_that_keeps_changing_its_id():
    with cloche.Sandbox(cpu_limit=2) as box:
        before = box.stats().processes
        assert box.exec("cc -xc -o hop -", stdin=HOPPER).status == "ok"
        box.exec("for i in $(seq 100); do sleep 300 & done")  # so that a roll call takes a while
        for _ in range(4):
            assert box.exec("./hop; sleep 60", timeout=0.2).status == "timeout"
        box.write_file("check", "")
        wait_until(lambda: box.stats().processes == before + 100)
        assert box.list_files() == ["check", "hop"]


def test_a_timeout_leaves_earlier_jobs_running_or_stopped_as_they_were(box):
    pids = box.exec("sleep 300 & echo $!; sleep 300 & kill -STOP $!; echo $!").stdout.split()
    states = f"[open(f'/proc/{{pid}}/stat').read().split()[2] for pid in {pids}]"
    wait_until(lambda: box.run(states).value == ["S", "T"])
    assert box.exec("sleep 60", timeout=0.2).status == "timeout"
    wait_until(lambda: box.run(states).value == ["S", "T"])


def test_a_fork_bomb_within_its_limit_is_ended_with_its_turn():
    with cloche.Sandbox(pids_limit=40) as box:
        box.run("n = 1")
        bomb = (
            "import os, time\nwhile True:\n    try: os.fork()\n    except OSError: time.sleep(0.01)"
        )
        assert box.run(bomb, timeout=1).status == "timeout"
        assert box.run("n").value == 1 and box.exec("echo fine").stdout == "fine\n"


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("sum(range(10**13))", "timeout"),
        ("import os; os._exit(3)", "error"),
        ("import ctypes; ctypes.string_at(0)", "error"),
        ("keep = [b'm' * (8 << 20) for _ in range(64)]; __import__('time').sleep(9)", "memory"),
    ],
)
def test_if_the_interpreter_dies_the_result_says_so_and_the_files_remain(code, status):
    with cloche.Sandbox(memory_limit="128M") as box:
        box.run("n = 1; open('keep.txt', 'w').write('k')")
        result = box.run(code, timeout=1 if status == "timeout" else 30)
        assert result.status == status
        assert "the variables are gone; the files remain" in result.notes[-1]
        after = box.run("'n' in globals(), open('keep.txt').read()")
        assert (after.status, after.value, after.notes) == ("ok", [False, "k"], [])


def test_an_interpreter_that_died_between_turns_is_reported_by_the_next(box):
    pid = box.run("import os; os.getpid()").value
    box.exec(f"kill -9 {pid}; while [ -e /proc/{pid} ]; do sleep 0.01; done")
    result = box.run("6 * 7")
    assert result.value == 42 and "earlier variables are gone" in result.notes[0]


def test_variables_that_a_cancelled_task_took_with_it_are_reported_by_the_next_turn():
    async def main():
        async with cloche.AsyncSandbox() as box:
            await box.run("n = 1")
            started = asyncio.Event()
            code = "import signal as s; s.signal(s.SIGXCPU, s.SIG_IGN); print(); sum(range(10**11))"
            task = asyncio.create_task(box.run(code, on_output=lambda *_: started.set()))
            await started.wait()
            task.cancel()
            await asyncio.wait([task])
            return await box.run("'n' in globals()"), await box.run("1")

    told, later = asyncio.run(main())
    assert (told.value, len(told.notes), later.notes) == (False, 1, [])
    assert "was cancelled" in told.notes[0] and "the variables are gone" in told.notes[0]


@pytest.mark.once
def test_a_job_left_by_each_turn_does_not_use_up_the_guests_descriptors(box):
    for _ in range(240):
        assert box.exec("sleep 300 & echo started").stdout == "started\n"


def test_a_lost_sandbox_is_reported_and_started_afresh():
    def guests():
        tasks = Path(f"/proc/{shared_engine().pid}/task").iterdir()
        return {pid for task in tasks for pid in (task / "children").read_text().split()}

    before = guests()
    with cloche.Sandbox() as box:
        [guest] = guests() - before
        box.run("n = 1")
        os.kill(int(guest), 9)
        wait_until(lambda: guest not in guests())
        result = box.run("'n' in globals()")
        assert result.value is False and "was lost before this run" in result.notes[0]


def test_cancel_interrupts_the_turn_from_another_thread_and_does_nothing_between_turns(box):
    started = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        code = "n = 1; print('go'); __import__('time').sleep(60)"
        running = pool.submit(box.run, code, on_output=lambda *_: started.set())
        assert started.wait(30)
        box.cancel()
        assert running.result().status == "cancelled"
    box.cancel()
    assert box.run("n").value == 1


def test_final_answer_ends_the_turn_whatever_is_caught_and_keeps_the_variables(box):
    code = """
    n = 1
    for attempt in range(3):
        try: final_answer(attempt)
        except BaseException: print("caught")
        n = 2
    """
    result = box.run(textwrap.dedent(code))
    assert (result.status, result.value, result.stdout, result.notes) == ("ok", 0, "", [])
    assert box.run("n").value == 1
    in_thread = "import threading, time; threading.Thread(target=final_answer, args=[5]).start()"
    assert box.run(in_thread + "; time.sleep(60)").value == 5
    assert box.run("n").value == 1


def test_tools_belong_to_the_sandbox_or_to_one_turn_and_to_no_time_between(tmp_path):
    called = []
    first, second = (cloche.tool(lambda n=n: called.append(n), name=n) for n in ("one", "two"))
    with cloche.Sandbox(tools=[first], workspace=tmp_path) as box:
        assert box.run("one(); list(tools)").value == ["one"]
        assert box.run("two(); one()", tools=[second]).error.type == "NameError"
        box.exec("(until [ -e go ]; do sleep 0.02; done; tool one 2> said; mv said told) &")
        (tmp_path / "go").touch()
        wait_until((tmp_path / "told").exists)
    assert "only during a run" in (tmp_path / "told").read_text() and called == ["one", "two"]


def test_a_turn_can_resume_another(box):
    sent = []

    def send(to: str) -> None:
        sent.append(to)

    gate = cloche.Gate([send])
    first = box.run("send('a'); 1 / 0", gate=gate)
    assert box.run("send('a'); send('b')", gate=gate, resume=first).status == "ok"
    assert sent == ["a", "b"]


def test_limits_and_usage_are_counted_for_each_turn(box):
    burn = "import time; end = time.process_time() + 0.6\nwhile time.process_time() < end: pass"
    for _ in range(3):
        result = box.run(burn, cpu_timeout=1)
        assert result.status == "ok" and 500 <= result.usage.cpu_ms < 1000
    assert box.run("while True: pass", cpu_timeout=0.3).status == "timeout"


def test_a_full_disk_is_noted_and_can_be_cleared():
    with cloche.Sandbox(disk_limit="1M") as box:
        assert "disk was full" in box.exec("head -c 2M /dev/zero > big").notes[0]
        assert box.run("import os; os.remove('big')\n" + "#" * 20000).status == "ok"
        assert box.run("1").notes == []


def test_stats_are_live(box):
    # A fork of a template has one from the start.
    has_interpreter = box.exec("grep -qsx 'python.*' /proc/[0-9]*/comm").status == "ok"
    before = box.stats()
    box.run("keep = b'm' * (64 << 20); open('f', 'wb').write(bytes(4 << 20))")
    box.exec("sleep 300 & sleep 300 &")
    after = box.stats()
    assert (before.processes, after.processes) == (has_interpreter, 3)
    assert (
        after.peak_memory_bytes >= after.memory_bytes - (1 << 20) > 64 << 20 > before.memory_bytes
    )
    assert after.cpu_ms > before.cpu_ms and after.disk_bytes >= 4 << 20


def test_reset_starts_afresh(box):
    box.run("n = 1; open('f', 'w').close()")
    box.exec("sleep 300 &")
    box.reset()
    result = box.run("'n' in globals()")
    assert (result.value, result.notes, box.list_files(), sleepers(box)) == (False, [], [], 0)


def test_a_sandbox_outlives_the_thread_that_opened_it_and_threads_take_turns():
    with ThreadPoolExecutor(1) as opener:
        box = opener.submit(cloche.Sandbox).result()
    with box, ThreadPoolExecutor(8) as pool:
        box.run("n = 0")
        counts = pool.map(lambda _: box.run("n += 1; n").value, range(40))
        assert sorted(counts) == list(range(1, 41))


def test_bad_input_is_an_error_and_the_sandbox_stays_usable(box):
    box.run("n = 1")
    for call, words in [
        (lambda: box.run("1", language="cobol"), "unknown language 'cobol'"),
        (lambda: box.run("1", memory_limit="2G"), "is set when a sandbox is opened"),
        (lambda: box.run("1", timout=1), "did you mean 'timeout'"),
        (lambda: box.run("1", files={"../x": ""}), "not a file within the workspace"),
        (lambda: box.exec([]), "a command is"),
        (lambda: box.exec(["echo", 1]), "not a string"),
    ]:
        with pytest.raises(cloche.ConfigError, match=words):
            call()
    assert box.exec(["no-such-program"]).exit_code == 127 and box.run("n").value == 1
    with pytest.raises(cloche.ConfigError, match="cannot mount"):
        cloche.Sandbox(mounts=["/no/such/folder:/data"])


def test_a_log_or_packages_that_the_program_could_write_are_refused_at_the_opening(tmp_path):
    (tmp_path / "within").mkdir()
    for options, words in [
        ({"workspace": tmp_path, "packages_dir": tmp_path / "within"}, "write the packages_dir"),
        ({"workspace": tmp_path / "within", "packages_dir": tmp_path}, "within the packages_dir"),
        ({"workspace": tmp_path, "log_file": tmp_path / "log"}, "write the log_file"),
        ({"log_file": tmp_path}, "log"),
    ]:
        with pytest.raises(cloche.ConfigError, match=words):
            cloche.Sandbox(**options)


def test_a_redacted_argument_is_kept_out_of_the_logged_output(tmp_path):
    def login(password: str) -> None: ...

    code = "word = 'correct horse'; login(password=word); print(word); raise ValueError(word)"
    gate, log = cloche.Gate([login], redact=["password"]), tmp_path / "log"
    with cloche.Sandbox(gate=gate, log_file=log) as box:
        assert box.run(code).stdout == "correct horse\n"
    assert '"[redacted]\\n"' in log.read_text() and "correct horse" not in log.read_text()


def test_closing_cancels_the_turn_and_then_all_is_an_error():
    box, started = cloche.Sandbox(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(box.exec, "echo go; sleep 60", on_output=lambda *_: started.set())
        assert started.wait(30)
        box.close()
        assert running.result().status == "cancelled"
    box.close()
    for call in (lambda: box.run("1"), box.stats, box.list_files, lambda: box.install("x")):
        with pytest.raises(cloche.SandboxError, match="closed"):
            call()


def open_descriptors():
    return len(os.listdir(f"/proc/{shared_engine().pid}/fd"))


def test_a_sandbox_that_is_dropped_is_closed():
    with cloche.Sandbox():
        while_open = open_descriptors()
    box = cloche.Sandbox()
    del box
    gc.collect()
    wait_until(lambda: open_descriptors() < while_open)


def test_the_async_form_and_cancelling_its_task():
    async def main():
        async with cloche.AsyncSandbox() as box:
            await box.write_file("a", "text")
            started = asyncio.Event()
            code = "n = 41; print('go'); __import__('time').sleep(60)"
            task = asyncio.create_task(box.run(code, on_output=lambda *_: started.set()))
            queued = asyncio.create_task(box.run("n = 0"))
            await started.wait()
            assert await box.read_file("a") == b"text" and (await box.stats()).processes == 1
            for each in (queued, task):
                each.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await each
            return (await box.run("n + 1")).value, await box.list_files()

    assert asyncio.run(main()) == (42, ["a"])


@pytest.mark.slow
def test_5000_turns_leave_the_engine_and_the_sandbox_as_they_were():
    def resident_kib():
        status = Path(f"/proc/{shared_engine().pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0])

    with cloche.Sandbox(tools=[cloche.tool(lambda n: n, name="echo")]) as box:
        box.run("import os; n = 0")
        turn = "n = echo(n + 1); print(n); len(os.listdir('/proc/self/fd'))"
        inside = [box.run(turn).value for _ in range(200)][-1]
        memory, descriptors = resident_kib(), open_descriptors()
        for _ in range(5000):
            result = box.run(turn)
        assert (result.stdout, result.value) == ("5200\n", inside)
        assert open_descriptors() <= descriptors and resident_kib() - memory < 256
