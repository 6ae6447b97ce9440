"""A refund tool that records what it paid, and fails on demand."""

from decimal import Decimal

import cloche
from cloche import Decision
from support.gate import run_gated


class Bank:
    """`faults` are raised one for each call, and all but NotDone after the money has moved."""

    def __init__(self, *faults, **traits):
        self.paid, self.keys, self.asked, self.faults = [], [], [], list(faults)
        self.tool = cloche.tool(self.refund, **{"irreversible": True, **traits})

    def refund(
        self, order: str, amount: Decimal, call: cloche.Call, note: str = "", pin: int = 0
    ) -> str:
        fault = self.faults.pop(0) if self.faults else None
        self.keys.append(call.key)
        if not isinstance(fault, cloche.NotDone):
            self.paid.append((order, amount))
        if fault:
            raise fault
        return f"receipt {len(self.paid)}"

    def gate(self, answer=None, **settings):
        def approve(request):
            self.asked.append(request.reason)
            return answer(request) if callable(answer) else answer

        settings = {"allow": ["*"], "approver": None if answer is None else approve, **settings}
        return cloche.Gate([self.tool], **settings)


def attempts(gate, *programs):
    attempt = cloche.Attempt()
    return [run_gated("import uuid\n" + code, gate, resume=attempt) for code in programs]


def to_500(request):
    return Decision(True, args={**request.args, "amount": "500"})
