"""Run a suite on one side of the boundary, and keep what happened."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("CLOCHE_BINARY", ROOT / "build/release/src/cloche"))
SUPPLEMENT = ROOT / "build/compat-supplement"
SECONDS = 3600  # only bounds a hang
# For both sides: the same names for parameters, and no test that takes all the host's memory.
VARIABLES = {"PYTHONHASHSEED": "0", "NPY_AVAILABLE_MEM": "1GB", "OPENBLAS_NUM_THREADS": "1"}
WORSE = ["passed", "skipped", "failed", "left out", "stopped"]


@dataclass(frozen=True)
class Outcome:
    word: str
    reason: str


@dataclass(frozen=True)
class Record:
    outcomes: dict[str, Outcome]
    finished: bool
    notes: list[str]

    @classmethod
    def read(cls, folder: Path) -> Record:
        """A test that is reported more than once has the worst of its outcomes."""
        outcomes: dict[str, Outcome] = {}
        log = folder / "outcomes.jsonl"
        for line in log.read_text().split("\n")[:-1] if log.exists() else ():
            test, word, reason = json.loads(line)
            if test not in outcomes or WORSE.index(word) > WORSE.index(outcomes[test].word):
                outcomes[test] = Outcome(word, reason)
        output = (folder / "output").read_text(errors="replace").splitlines()
        notes = [line.removeprefix("cloche: ") for line in output if line.startswith("cloche: ")]
        return cls(outcomes, (folder / "finished").exists(), notes)

    def outcome(self, test: str) -> Outcome:
        """A test that did not run has the outcome of what was to set up its class or its file."""
        group = test.rpartition(".")[0]
        module = group.rpartition(".")[0]
        for name in (test, f"setUpClass ({group})", f"setUpModule ({module})", test.split("::")[0]):
            if name in self.outcomes:
                return self.outcomes[name]
        return Outcome("not run", "")

    def having(self, word: str) -> set[str]:
        return {test for test, outcome in self.outcomes.items() if outcome.word == word}

    def passed(self) -> set[str]:
        return self.having("passed")


def _interpreter(suite: str, folder: Path) -> str:
    """CPython's suite expects no virtual environment, and numpy is in this one."""
    if not suite.startswith("numpy"):
        return os.path.realpath(sys.executable)
    prefix = Path(sys.prefix).resolve()
    if prefix.is_relative_to(ROOT):
        prefix = folder / "checkout" / prefix.relative_to(ROOT)
    return str(prefix / "bin/python")


def _command(side: str, suite: str, folder: Path) -> list[str]:
    python = _interpreter(suite, folder)
    program = shutil.copy(Path(__file__).with_name("record.py"), folder)
    if side == "outside":
        return ["timeout", "-k10", str(SECONDS), python, str(program), suite, f"{folder}/results"]
    flags = [f"--python={python}", f"--timeout={SECONDS}", "--memory-limit=4G"]
    flags += [f"--mount={folder}/results:/results:rw"]
    flags += [f"--env={name}={value}" for name, value in VARIABLES.items()]
    return [str(shutil.copy(BINARY, folder)), "run", *flags, str(program), "--", suite, "/results"]


def run(side: str, suite: str, kept: Path, only: Collection[str] | None = None) -> Record:
    """`side` is "inside" or "outside". The outcomes and the output replace the folder `kept`."""
    with tempfile.TemporaryDirectory(prefix="compat-") as name:
        folder = Path(name)
        results = folder / "results"
        results.mkdir()
        if SUPPLEMENT.exists() and suite == "test.test_sqlite3":
            shutil.copytree(SUPPLEMENT, results / "supplement")
        if only is not None:
            (results / "only.json").write_text(json.dumps(sorted(only)))
        variables = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", **VARIABLES}
        variables |= {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp"}
        with (folder / "output").open("wb") as output:
            subprocess.run(
                ["tests/system/compat/unprivileged.sh", folder, *_command(side, suite, folder)],
                cwd=ROOT,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                umask=0o022,
            )
        shutil.move(folder / "output", results)
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(results, kept, ignore=shutil.ignore_patterns("supplement"))
    return Record.read(kept)
