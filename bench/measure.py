"""Measures each row beside its baseline and its peers, and writes docs/evidence/performance.md."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import platform
import select
import statistics
import subprocess
import sys
import time
from pathlib import Path

import report
import work
from report import Figure, Measurement
from rows import PEERS, ROWS, Benchmark, Row

_ROUND_WAIT_S = 300
_EXIT_WAIT_S = 60
_ENVIRONMENT = {
    "CLOCHE_BINARY": work.CLOCHE,
    "PYTHONPATH": str(work.ROOT / "python"),
    # As in a sandbox with one core. Idle threads of numpy would slow the unsandboxed runs.
    "OPENBLAS_NUM_THREADS": "1",
    # No peer may report to its makers.
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
}


def _install_failure(venv: str) -> str | None:
    folder = work.VENVS / venv
    if (folder / "ready").exists():
        return None
    return "did not install: " + (folder / "install.log").read_text()


class Worker:
    """The process of one benchmark. It is idle except during its own rounds."""

    def __init__(self, row: Row, benchmark: Benchmark, scale: float) -> None:
        self.rounds = math.ceil((benchmark.rounds or row.rounds) * scale**0.5)
        self.samples: list[float] = []
        self._failure = _install_failure(benchmark.venv)
        script, count = work.ROOT / "bench/worker.py", math.ceil(benchmark.count * scale)
        python = work.python_of(benchmark.venv)
        path = os.pathsep.join([os.path.dirname(python), os.environ["PATH"]])
        self._process = subprocess.Popen(
            [python, "-B", script, benchmark.module, row.name, str(count)],
            env={**os.environ, **_ENVIRONMENT, "PATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def _ask(self, line: bytes) -> None:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with contextlib.suppress(BrokenPipeError):
            requests.write(line)
        if not select.select([answers], [], [], _ROUND_WAIT_S)[0]:
            self._failure = f"gave no answer in {_ROUND_WAIT_S} s"
        elif "samples" in (answer := json.loads(answers.readline() or "{}")):
            self.samples += answer["samples"]
        else:
            self._failure = "failed: " + answer.get("failure", "its process ended")

    def wait_for_imports(self) -> None:
        if not self._failure:
            self._ask(b"")

    def run_round(self, number: int) -> None:
        if not self._failure and number < self.rounds:
            work.pause()
            self._ask(b"\n")

    def figure(self) -> Figure:
        """The median, or why there is none."""
        if self._failure:
            return " ".join(self._failure.split())[:240]
        return statistics.median(self.samples)

    def close(self) -> None:
        try:
            self._process.communicate(timeout=_EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _interleave(row: Row, benchmarks: dict[str, Benchmark], scale: float) -> dict[str, Worker]:
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(contextlib.closing(Worker(row, benchmark, scale)))
            for name, benchmark in benchmarks.items()
        }
        order = list(workers.values())
        for worker in order:
            worker.wait_for_imports()
        for number in range(max(worker.rounds for worker in order)):
            for worker in order:
                worker.run_round(number)
            order.reverse()  # so that none always follows the same other
    return workers


def _version(package: str, venv: str) -> str:
    pattern = f"lib/*/site-packages/{package.replace('-', '_')}-*.dist-info"
    return next((path.stem.split("-")[1] for path in (work.VENVS / venv).glob(pattern)), "")


def _field(path: str, name: str) -> str:
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return next((value.strip() for key, _, value in lines if key.strip() == name), "")


def _describe_machine() -> str:
    memory_gib = int(_field("/proc/meminfo", "MemTotal").split()[0]) / (1 << 20)
    processor = _field("/proc/cpuinfo", "model name") or platform.machine()
    kind = ", in a virtual machine" if "hypervisor" in _field("/proc/cpuinfo", "flags") else ""
    docker = work.output_of("docker", "version", "--format", "{{.Server.Version}}")
    return (
        f"{work.CORES} cores of {processor} with {memory_gib:.0f} GiB{kind}; "
        f"Linux {platform.release().split('-')[0]}, Python {platform.python_version()}, "
        f"pandas {_version('pandas', 'pandas')}, {work.output_of('bwrap', '--version').strip()}, "
        f"Docker {docker.strip().split('+')[0]}, AutoGen {_version('autogen-ext', 'autogen')}"
    )


def measure(row: Row, scale: float, with_peers: bool) -> Measurement:
    peers = row.peers if with_peers else {}
    plans = {"cloche": row.cloche, "baseline": row.against, **peers}
    benchmarks = {name: plan for name, plan in plans.items() if isinstance(plan, Benchmark)}
    workers = _interleave(row, benchmarks, scale)
    figures = {name: worker.figure() for name, worker in workers.items()}
    if not row.against:
        samples = workers["cloche"].samples
        figures["baseline"] = figures["cloche"]
        if not isinstance(figures["cloche"], str):
            figures = {"cloche": max(samples), "baseline": samples[0]}
    return Measurement(
        cloche=figures["cloche"],
        baseline=figures["baseline"],
        peers={
            f"{name} {_version(PEERS[name], name.lower())}".strip(): (
                plan if isinstance(plan, str) else figures[name]
            )
            for name, plan in peers.items()
        },
        setting=_describe_machine(),
    )


def _arguments() -> argparse.Namespace:
    names = [row.name for row in ROWS]
    parser = argparse.ArgumentParser(prog="bench/run.sh", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help=f"of {', '.join(names)}; by default all but endurance")
    add("--scale", type=float, default=1.0, help="a trial, with this share of the runs in a round")
    add("--no-peers", action="store_true", help="a trial of Cloche and the baselines alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(names):
        parser.error(f"there is no row named {min(unknown)}")
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0, and at most 1")
    arguments.rows = arguments.rows or [name for name in names if name != "endurance"]
    return arguments


def main() -> int:
    arguments = _arguments()
    is_trial = arguments.scale < 1 or arguments.no_peers
    folder = work.VENVS / "trial" if is_trial else work.ROOT / "docs/evidence"
    has_failed = False
    for row in (row for row in ROWS if row.name in arguments.rows):
        start = time.monotonic()
        measured = measure(row, arguments.scale, not arguments.no_peers)
        print(f"{report.summary(row, measured)} [{time.monotonic() - start:.0f} s]", flush=True)
        report.write(folder, row, measured)
        has_failed |= measured.ratio is None
    print(f"Wrote {folder / report.PAGE}")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
