"""What is measured, against what, and how often."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

# Each has a venv and a with_*.py, both named in lower case. The value is its package.
PEERS = {"Promptise": "promptise", "sandlock": "sandlock", "Monty": "pydantic-monty"}


@dataclasses.dataclass(frozen=True)
class Benchmark:
    """The function of `module` that has the row's name. It is run in `venv`."""

    module: str
    venv: str
    count: int  # runs in a round
    rounds: int | None = None  # if it is too slow for all of the row's


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    work: str
    baseline: str
    target: float
    rounds: int
    cloche: Benchmark
    against: Benchmark | None  # with none, the slowest round is compared with the first
    peers: Mapping[str, Benchmark | str] = dataclasses.field(default_factory=dict)  # or why not
    is_memory: bool = False


def _cloche(count: int, venv: str = "plain") -> Benchmark:
    return Benchmark("with_cloche", venv, count)


def _baseline(count: int, venv: str = "plain") -> Benchmark:
    return Benchmark("baselines", venv, count)


def _peers(*plans: int | tuple[int, int] | str) -> dict[str, Benchmark | str]:
    """For each of PEERS: its runs in a round, those and its rounds, or why it has no figure."""

    def benchmark(venv: str, plan: int | tuple[int, int]) -> Benchmark:
        return Benchmark(f"with_{venv}", venv, *((plan, None) if isinstance(plan, int) else plan))

    return {
        name: plan if isinstance(plan, str) else benchmark(name.lower(), plan)
        for name, plan in zip(PEERS, plans)
    }


_NO_CALLS = "has no calls to the host's functions"

ROWS = (
    Row(
        "command",
        "`cloche exec -- true`, whole process",
        "bubblewrap with all namespaces",
        target=1.0,
        rounds=20,
        cloche=_cloche(5),
        against=_baseline(5),
        peers=_peers((1, 5), 5, "runs no commands"),
    ),
    Row(
        "cold",
        "`cloche run` of `print(1)`, whole process",
        "hardened `docker run`",
        target=0.12,
        rounds=12,
        cloche=_cloche(5),
        against=_baseline(1),
        peers=_peers((1, 5), 3, 3),
    ),
    Row(
        "ready",
        '`Pool.run("print(1)")`, a sandbox ready',
        "unsandboxed `python -I -c`",
        target=0.15,
        rounds=20,
        cloche=_cloche(5),
        against=_baseline(5),
        peers=_peers((1, 5), 3, 3),
    ),
    Row(
        "batch",
        "`Pool.map` of 1,000 such runs, clean-up included",
        "the same, on as many cores",
        target=0.8,
        rounds=3,
        cloche=_cloche(1000),
        against=_baseline(1000),
        peers=_peers((10, 1), 500, 1000),
    ),
    Row(
        "pandas",
        'The same with `preload=["pandas"]` and a small frame',
        "unsandboxed, importing pandas",
        target=0.08,
        rounds=3,
        cloche=_cloche(1000, "pandas"),
        against=_baseline(12, "pandas"),
        peers=_peers("not measured, since the image has no pandas", 200, 10),
    ),
    Row(
        "turn",
        "One turn in an open sandbox, back to back",
        "AutoGen's Docker executor, one block",
        target=0.005,
        rounds=10,
        cloche=_cloche(200),
        against=Benchmark("with_autogen", "autogen", 3),
        peers=_peers(2, "has no interpreter that lasts between runs", 200),
    ),
    Row(
        "call",
        "One synchronous read-only tool call, gate and audit on",
        "a JSON round trip between two Python processes",
        target=5,
        rounds=15,
        cloche=_cloche(1000),
        against=_baseline(1000),
        peers=_peers((5, 2), _NO_CALLS, 1000),
    ),
    Row(
        "result",
        "A 20 MB tool result",
        "`json.dumps` plus `json.loads` of it",
        target=2,
        rounds=7,
        cloche=_cloche(1),
        against=_baseline(1),
        peers=_peers((1, 1), _NO_CALLS, (1, 3)),
    ),
    Row(
        "memory",
        "Memory of an idle Python sandbox (PSS, 500 open)",
        "an idle unsandboxed interpreter",
        target=0.7,
        rounds=1,
        cloche=_cloche(500),
        against=_baseline(500),
        peers=_peers("not measured, since it takes 500 containers", 500, 500),
        is_memory=True,
    ),
    Row(
        "download",
        "A download of 256 MiB through `allow_hosts`",
        "the same over loopback, direct",
        target=4,
        rounds=7,
        cloche=_cloche(1),
        against=_baseline(1),
        peers=_peers(
            "not measured, since a container cannot reach the host's loopback",
            (1, 3),
            "has no sockets",
        ),
    ),
    Row(
        "crowd",
        "A run beside 500 open sandboxes",
        "beside 50",
        target=1.5,
        rounds=3,
        cloche=_cloche(500),
        against=_cloche(50),
    ),
    Row(
        "endurance",
        "A run in the slowest tenth of 50,000",
        "in the first tenth",
        target=1.5,
        rounds=10,
        cloche=_cloche(5000),
        against=None,
    ),
)
