"""Approval at a real terminal."""

import contextlib
import os
import select
import subprocess
import sys

import pytest

from support.common import BINARY, SDK_ENV, wait_until
from support.gate import ATTEMPT, configure, paid, records

QUESTION = "[c]ode: "
RESET = "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h"
NASTY = "A\x1b[2K\r\x08\x9b\u202e\u2066\x07é"
CALLER = """
import cloche, json, sys
def pay(**args):
    with open("paid", "a") as file:
        print(json.dumps(args), file=file)
    return "ok"
with open("config.json") as file:
    gate = cloche.Gate([pay], approver="terminal", **json.load(file)["gate"])
print(cloche.run(sys.argv[1], gate=gate).stdout)
"""


class Terminal:
    def __init__(self, folder, front):
        self.folder, self.front = folder, front
        self.ours, self.theirs = os.openpty()
        self.screen, self.seen, self.process = b"", 0, None

    def start(self, code, **gate):
        flag = configure(self.folder, ask=["pay"], audit="log", **gate)
        command = (
            [BINARY, "run", flag, "-c"] if self.front == "cli" else [sys.executable, "-c", CALLER]
        )
        self.process = subprocess.Popen(
            [*command, ATTEMPT + code],
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.theirs),
            cwd=self.folder,
            env={**SDK_ENV, "USER": "u1", "XDG_STATE_HOME": str(self.folder)},
            start_new_session=True,
        )

    def read(self):
        while select.select([self.ours], [], [], 0)[0]:
            self.screen += os.read(self.ours, 65536)
        return self.screen

    def expect(self, words):
        """Return what is shown up to the next `words`."""
        wait_until(lambda: words.encode() in self.read()[self.seen :], 60)
        start, self.seen = self.seen, self.screen.index(words.encode(), self.seen) + len(words)
        return self.screen[start : self.seen].decode()

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def answer(self, *lines):
        for line in lines:
            self.expect(QUESTION)
            self.type(line + "\n")

    def finish(self):
        wait_until(lambda: (self.read(), self.process.poll())[1] is not None, 60)
        os.write(self.theirs, b"[the end]")
        self.expect("[the end]")
        assert self.process.returncode == 0, self.screen
        return self.screen.decode().replace("\r\n", "\n")

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        os.close(self.ours)
        os.close(self.theirs)


@pytest.fixture(params=["cli", "sdk"])
def terminal(request, tmp_path):
    with contextlib.closing(Terminal(tmp_path, request.param)) as terminal:
        yield terminal


only_cli = pytest.mark.parametrize("terminal", ["cli"], indirect=True)


def test_yes_no_and_always(terminal, tmp_path):
    terminal.start("print(*[attempt(pay, n=n) for n in range(7)])")
    terminal.answer("y", "no", "", "yesterday", "YES", "a")
    screen = terminal.finish()
    assert 'call "pay" {"n":0}\nYou are asked because the ask rule \'pay\' matches.' in screen
    assert "ok ToolDenied ToolDenied ok ok ok ok" in screen and screen.count(QUESTION) == 6
    assert [args["n"] for args in paid(tmp_path)] == [0, 3, 4, 5, 6]
    assert {each["reviewer"] for each in records(tmp_path / "log", "decision")} == {
        "u1 at the terminal"
    }


def test_the_code_can_be_read_and_the_arguments_edited(terminal, tmp_path):
    terminal.start("pay(n=900)  # a remark")
    terminal.answer("c")
    assert "pay(n=900)  # a remark" in terminal.expect('The call is: "pay" {"n":900}')
    for edit in ("y", '{"n": 5}'):
        terminal.answer("e")
        terminal.expect("(JSON): ")
        terminal.type(edit + "\n")
    assert "That is not a JSON object" in terminal.finish()
    assert paid(tmp_path) == [{"n": 5}]


def test_what_was_typed_before_a_question_does_not_answer_it(terminal, tmp_path):
    terminal.type("y\ny")
    terminal.start("print(attempt(pay, n=1), attempt(pay, n=2))")
    terminal.answer("\ny\ny", "n")
    assert "ToolDenied ToolDenied" in terminal.finish() and paid(tmp_path) == []


def test_the_end_of_input_denies(terminal):
    terminal.start("print(attempt(pay))")
    terminal.expect(QUESTION)
    terminal.type("\x04")
    assert "ToolDenied" in terminal.finish()


def test_a_question_that_nobody_answers_expires(terminal, tmp_path):
    terminal.start("print(attempt(pay))", approval_timeout=0.5)
    screen = terminal.finish()
    assert "withdrawn" in screen and "ApprovalExpired" in screen and paid(tmp_path) == []


def test_calls_at_once_are_asked_one_at_a_time(terminal, tmp_path):
    terminal.start(
        "from concurrent.futures import ThreadPoolExecutor as Pool\n"
        "list(Pool(4).map(lambda n: attempt(pay, n=n), range(4)))"
    )
    for _ in range(4):
        shown = terminal.expect(QUESTION)
        assert shown.count("wants to call") == 1
        terminal.type("n\n" if '{"n":2}' in shown else "y\n")
    terminal.finish()
    assert sorted(args["n"] for args in paid(tmp_path)) == [0, 1, 3]


def test_arguments_and_code_are_shown_as_inert_text(terminal, tmp_path):
    terminal.start(f"pay(**{{{NASTY!a}: {NASTY!a}}})  # \x1b[8m\u202e")
    terminal.answer("c", "y")
    screen = terminal.finish().replace(RESET, "", 1)
    assert screen.replace("\n", "").isprintable() and r"\u202e\u2066\u0007é" in screen
    assert paid(tmp_path) == [{NASTY: NASTY}]


def test_arguments_too_long_to_show_are_denied(terminal):
    terminal.start("print(attempt(pay, note='x' * 100_000))")
    screen = terminal.finish()
    assert "ToolDenied" in screen and QUESTION not in screen


@only_cli
def test_the_programs_own_output_is_inert_where_a_person_may_be_asked(terminal):
    terminal.start(
        f"import os\nfor byte in {NASTY.encode()!a}: os.write(1, bytes([byte]))\n"
        f"os.write(2, {NASTY.encode()!a}); pay(); final_answer({NASTY!a})"
    )
    terminal.answer("y")
    screen = terminal.finish().replace(RESET, "", 1)
    assert screen.replace("\n", "").isprintable() and screen.count("é") == 3


@only_cli
def test_the_program_cannot_scroll_a_question_away(terminal):
    terminal.start(
        "import threading\nasking = threading.Thread(target=pay)\nasking.start()\n"
        "while asking.is_alive(): print('noise', flush=True)"
    )
    terminal.expect("wants to call")
    terminal.answer("c", "c")
    terminal.expect(QUESTION)
    assert b"noise\r\n" not in terminal.read().partition(b"wants to call")[2]
    terminal.type("y\n")
    terminal.finish()


@pytest.mark.parametrize("front", ["cli", "sdk"])
def test_with_no_terminal_that_approver_is_refused(tmp_path, front):
    flag = configure(tmp_path, **({"approver": "terminal"} if front == "cli" else {}))
    command = [BINARY, "run", flag, "-c"] if front == "cli" else [sys.executable, "-c", CALLER]
    done = subprocess.run([*command, ""], input=b"", capture_output=True, cwd=tmp_path, env=SDK_ENV)
    assert done.returncode and b"there is no terminal to ask at" in done.stderr
