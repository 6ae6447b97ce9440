"""Runs on every node of a Ray cluster draw on one budget, and call one process's tool.

Start Ray with Cloche on each node, and then: python examples/cluster.py
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import ray

import cloche
import cloche.ray

winners: list[int] = []


def claim_prize(entrant: int) -> None:
    """Give the entrant a prize."""
    winners.append(entrant)


def main() -> None:
    jobs = [cloche.Job("claim_prize(int(input()))", stdin=str(n)) for n in range(100)]
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "budget.json")
        gate = cloche.Gate([claim_prize], budget={"daily": {"calls": 25}}, state=state)
        with cloche.ray.Pool(gate=gate) as pool:
            results = list(pool.map(jobs))
    agrees = sorted(winners) == [n for n, result in enumerate(results) if result.status == "ok"]
    print(f"{len(results)} runs, {len(winners)} prizes, each given once: {agrees}")


if __name__ == "__main__":
    ray.init(address="auto")
    main()
