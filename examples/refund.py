"""A program refunds two orders and crashes. Its repair runs from the top, yet repeats nothing."""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

import cloche

ORDERS = {"A1": 500, "A2": 12_000, "A3": 800}
REFUND_MAX_CENTS = 10_000


@cloche.tool(read_only=True)
def damaged_orders() -> dict[str, int]:
    """Return the cents paid for each order that arrived damaged."""
    return ORDERS


@cloche.tool(irreversible=True)
def refund(order: str, cents: int) -> int:
    """Send money back, and return how much."""
    print(f"  bank      refunded {cents} for {order}")
    return cents


def review(request: cloche.ApprovalRequest) -> cloche.Decision:
    """Stand in for a person. With approver="terminal", you would be asked."""
    print(f"  reviewer  is asked about {request}")
    if request.args["cents"] <= REFUND_MAX_CENTS:
        return cloche.Decision(True, reviewer="example")
    lowered = {**request.args, "cents": REFUND_MAX_CENTS}
    return cloche.Decision(True, args=lowered, reason="over the cap", reviewer="example")


FIRST_ATTEMPT = """\
total = 0
for order, cents in damaged_orders().items():
    total += refund(order, cents)
    if cents > 1000:
        print("a large one: " + cents)
total
"""
REPAIR = FIRST_ATTEMPT.replace('" + cents', '", cents')


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "audit.jsonl")
        gate = cloche.Gate(
            [damaged_orders, refund],
            allow=[{"tool": "refund", "when": {"properties": {"cents": {"maximum": 1000}}}}],
            approver=review,
            budget={"irreversible": 3},
            audit=log,
        )
        print("The first attempt:\n")
        first = cloche.run(FIRST_ATTEMPT, gate=gate)
        print(f"\nWhat a model would be told:\n\n{first}\n\nThe repair:\n")
        second = cloche.run(REPAIR, gate=gate, resume=first)
        print(f"\nRefunded in all: {second.value}")

        third = cloche.run("refund('A4', 100)", gate=gate, resume=second)
        print(f"A fourth refund ends with the status {third.status!r}")

        records = map(json.loads, log.read_text().splitlines())
        outcomes = [each for each in records if each["event"] == "outcome"]
        refunds = [each["status"] for each in outcomes if each["tool"] == "refund"]
        print("The refunds in the audit log:", ", ".join(refunds))
    return 0 if second.status == "ok" else 1


if __name__ == "__main__":
    sys.exit(main())
