"""The fenced blocks of the manual, and the running of those that are examples.

docs/internals/testing.md says how to write one.
"""

import ast
import contextlib
import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from support.common import BINARY, ROOT, SDK_ENV

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^( *)(`{3,}|~{3,})([^`\n]*)\n(.*?)^\1\2 *$", re.M | re.S)
STATUS = "\0status "


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    attribute: str
    text: str = field(repr=False)

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"

    @property
    def file_name(self):
        return self.attribute.partition("file=")[2]

    @property
    def files(self):
        """The latest block of each name on the page so far, if this one or those name it."""
        earlier = {each.file_name: each for each in blocks(self.page) if each.line < self.line}
        used = [self]
        for user in used:
            used += [b for n, b in earlier.items() if n and n in user.text and b not in used]
        return used[1:]

    @property
    def output(self):
        """The `text output` block that comes next, if one does."""
        following = next((each for each in blocks(self.page) if each.line > self.line), None)
        return following if following and following.attribute == "output" else None

    @property
    def session(self):
        """A console's commands, each with what it is shown to print."""
        return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", self.text, re.M)

    def replacing(self, old, new):
        assert old in self.text
        return replace(self, text=self.text.replace(old, new))

    def check(self, folder, *, prefix=(), **variables):
        """Run it in `folder` beside its files, and compare what it prints with what it shows."""
        for each in self.files:
            (folder / each.file_name).write_text(each.text)
        run = functools.partial(_run, prefix, folder, {**prepare_folder(folder), **variables})
        if self.language == "python":
            (folder / "example.py").write_text(self.text)
        {"python": self._check_python, "console": self._check_console}[self.language](run)

    def _check_python(self, run):
        comments = re.findall(r"print\(.*\)  # (.*\n)", self.text)
        shown = self.output.text if self.output else "".join(comments)
        assert shown, f"{self} does not show what it prints"
        code, printed, errors = run([sys.executable, "example.py"])
        assert code == 0, errors
        assert matches(shown, printed), f"{self} printed:\n{printed}\n{errors}"

    def _check_console(self, run):
        assert self.text.startswith("$ "), f"{self} does not start with a command"
        ends = [f"{command}\nprintf '\\0status %d\\n' $?\n" for command, _ in self.session]
        script = "exec 2>&1; set -o pipefail\n" + "".join(ends) + "kill $(jobs -p) 2>&-; wait"
        _, printed, errors = run(["bash", "-c", script])
        done = re.findall(rf"(.*?){STATUS}(\d+)\n", printed, re.S)
        assert len(done) == len(self.session), printed + errors
        for (command, shown), (said, code) in zip(self.session, done):
            expected = re.search(r"# exits with (\d+)|$", command)[1] or "0"
            assert code == expected and matches(shown, said), f"$ {command}\n{said}exit {code}"


def name_of(page):
    """Such as guide/mcp.md, since the guide and the reference have pages of one name."""
    return str(page.relative_to(ROOT)).removeprefix("docs/")


@functools.cache
def blocks(page):
    text, found = page.read_text(), []
    for fence in FENCE.finditer(text):
        language, _, attribute = fence[3].strip().partition(" ")
        line = text.count("\n", 0, fence.start()) + 1
        found.append(Block(page, line, language, attribute, textwrap.dedent(fence[4])))
    return found


def matches(shown, printed):
    """`...` stands for any text within a line or, alone on one, for any lines."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.rstrip().splitlines()
    )
    return bool(re.fullmatch(pattern, printed.rstrip() + "\n" if printed.strip() else ""))


def prepare_folder(folder):
    """Make `folder` like the root of a clone, and return the variables of an active venv."""
    with contextlib.suppress(FileExistsError):
        (folder / "examples").symlink_to(ROOT / "examples")
    path = [Path(BINARY).parent, Path(sys.executable).parent, os.environ["PATH"]]
    return {
        **os.environ,
        **{name: SDK_ENV[name] for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")},
        "PATH": os.pathsep.join(map(str, path)),
    }


def _run(prefix, folder, environment, command):
    """In a session of its own, so that it has no terminal and leaves no process."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        with subprocess.Popen(
            [*prefix, *command], cwd=folder, env=environment, start_new_session=True, **streams
        ) as process:
            try:
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
        out.seek(0)
        err.seek(0)
        return process.returncode, out.read(), err.read()


def find(page, words):
    found = [each for each in blocks(ROOT / page) if words in each.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} have {words!r}"
    return found[0]


def runs(page, words):
    """Mark a test as the one that runs a block, which it gets as `example`."""
    return pytest.mark.parametrize("example", [find(page, words)], ids=lambda each: each.page.name)


@functools.cache
def suite_files():
    return {path: path.read_text() for path in sorted(ROOT.glob("tests/**/test_*.py"))}


def claimed():
    """The blocks that some suite's test is marked to run. Those suites cannot be imported here."""
    return {
        find(*map(ast.literal_eval, mark.args))
        for source in suite_files().values()
        if "@manual.runs(" in source
        for test in ast.parse(source).body
        if getattr(test, "name", "").startswith("test_")
        for mark in test.decorator_list
        if isinstance(mark, ast.Call) and ast.unparse(mark.func) == "manual.runs"
    }
