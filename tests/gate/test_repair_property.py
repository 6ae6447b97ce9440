"""Seeded random programs fail at random points, and are repaired with random respellings, orders,
edits and faults. No effect happens twice or exceeds its rule, and a faithful repair needs no
person.

Each effect is the refund of one order, so the bank can tell a repeat however the call was spelled.
"""

import collections
import dataclasses
import os
import random
from decimal import Decimal

import pytest

import cloche
from support.gate import run_gated
from support.seeds import seeds

SEEDS = int(os.environ.get("CLOCHE_REPAIR_SEEDS", "40"))
LIMIT, EDITED_TO = 100, 150
KINDS = {
    "plain": {},
    "keyed": {"key": ["order"]},
    "idempotent": {"idempotent": True},
    "both": {"key": ["order"], "idempotent": True},
}
IN_TURN = """
for tool, args in CALLS:
    try:
        tools[tool](**args)
    except ToolError:
        if RETRIES: attempt(tools[tool], **args)
"""
AT_ONCE = """
import threading
threads = [threading.Thread(target=attempt, args=[tools[t]], kwargs=args) for t, args in CALLS]
for step in "start", "join":
    for thread in threads: getattr(thread, step)()
"""


@dataclasses.dataclass
class Order:
    name: str
    tool: str
    amount: Decimal
    verdict: str  # the reviewer's, if it is over the limit
    faults: list[str]

    @property
    def allowed(self):
        if self.amount <= LIMIT or self.verdict == "yes":
            return self.amount
        return EDITED_TO if self.verdict == "edit" else None

    @property
    def is_idempotent(self):
        return "idempotent" in KINDS[self.tool]


class Simulation:
    def __init__(self, rng):
        self.rng = rng
        self.orders = {f"o{i}": self.order(f"o{i}") for i in range(rng.randrange(2, 9))}
        self.paid, self.keys = collections.defaultdict(list), collections.defaultdict(set)
        self.asked, self.doubts, self.is_calm = collections.Counter(), [], False
        self.done = set()
        rule = {"tool": "*", "when": {"properties": {"amount": {"maximum": LIMIT}}}}
        tools = [
            cloche.tool(self.refund, name=name, irreversible=True, **traits)
            for name, traits in KINDS.items()
        ]
        self.gate = cloche.Gate(tools, allow=[rule], approver=self.review, redact=["pin"])

    def order(self, name):
        rng = self.rng
        amount = Decimal(rng.choice(["20", "99.5", "100", "100.01", "900", "5000"]))
        faults = rng.choices(["not done", "timeout", "crash"], k=rng.choice([0, 0, 1, 2]))
        verdict = rng.choice(["yes", "edit", "edit", "no"])
        return Order(name, rng.choice(list(KINDS)), amount, verdict, faults)

    def refund(
        self,
        order: str,
        pin: str,
        call: cloche.Call,
        amount: Decimal = Decimal(5000),
        note: str = "",
    ):
        known = self.orders[order]
        fault = known.faults.pop() if known.faults and not self.is_calm else None
        if fault == "not done":
            raise cloche.NotDone("try later")
        if not (known.is_idempotent and call.key in self.keys[order]):
            self.paid[order].append((amount, pin))
        self.keys[order].add(call.key)
        if fault:
            raise TimeoutError if fault == "timeout" else KeyError("receipt")

    def review(self, request):
        """This reviewer keeps no records, and relies on the gate to say what may be a repeat."""
        order = self.orders[request.args["order"]]
        if request.reason != "the tool is irreversible":
            self.doubts.append((order, request.reason))
            return False
        self.asked[order.name] += order.verdict == "no"
        edit = {**request.args, "amount": EDITED_TO} if order.verdict == "edit" else None
        return cloche.Decision(order.verdict != "no", args=edit)

    def spell(self, order, is_faithful):
        """A repair may copy from its prompt what a reviewer changed, and the mark for a secret."""
        rng, is_made = self.rng, order.name in self.done
        amount = Decimal(order.allowed) if is_made and rng.random() < 0.5 else order.amount
        spellings = [str(amount), f"{amount:.3f}", float(amount), f"{amount:e}"]
        args = {"order": order.name, "amount": rng.choice(spellings), "pin": f"pin-{order.name}"}
        if amount == 5000 and rng.random() < 0.5:
            del args["amount"]
        if is_made and rng.random() < 0.5:
            args["pin"] = "[redacted]"
        if rng.random() < 0.3:
            args["note"] = ""
        if not is_faithful and order.name in self.paid and rng.random() < 0.5:
            args.update(rng.choice([{"note": f"fresh {rng.random()}"}, {"amount": "7"}]))
        return order.tool, dict(rng.sample(list(args.items()), len(args)))

    def attempt(self, attempt, *, is_faithful, is_whole):
        rng = self.rng
        orders = rng.sample(list(self.orders.values()), len(self.orders))
        is_at_once = is_faithful and rng.random() < 0.4
        earlier = [each for each in orders if each.name in self.paid]
        if is_faithful and not is_at_once:
            orders = earlier + [each for each in orders if each not in earlier]
        if not is_whole and not is_at_once:
            orders = orders[: rng.randrange(len(orders) + 1)]
        calls = [self.spell(order, is_faithful) for order in orders]
        code = f"CALLS, RETRIES = {calls}, {rng.random() < 0.5}" + (
            AT_ONCE if is_at_once else IN_TURN
        )
        result = run_gated(code + "assert " + str(is_whole), self.gate, resume=attempt)
        assert result.status == ("ok" if is_whole else "error"), result
        self.done |= {c.args["order"] for c in result.calls if c.status in ("done", "replayed")}
        return result


@pytest.mark.parametrize("seed", seeds(SEEDS, repeated=10))
def test_no_effect_happens_twice_or_exceeds_its_rule_and_a_faithful_repair_needs_no_person(seed):
    simulation, attempt = Simulation(random.Random(seed)), cloche.Attempt()
    rng, always_faithful = simulation.rng, seed % 2
    for _ in range(rng.randrange(1, 4)):
        is_faithful = always_faithful or not simulation.paid or rng.random() < 0.3
        simulation.attempt(attempt, is_faithful=is_faithful, is_whole=False)
    if not always_faithful:  # the reviewer has said no to calls that only looked like repeats
        attempt.ask_again()
    simulation.is_calm = True
    doubts_before = len(simulation.doubts)
    simulation.attempt(attempt, is_faithful=True, is_whole=True)

    for order in simulation.orders.values():
        expected = [] if order.allowed is None else [(order.allowed, f"pin-{order.name}")]
        assert simulation.paid.get(order.name, []) == expected, order
    # Only a person can say whether a call that nobody knows the end of should be made again.
    for order, reason in simulation.doubts[0 if always_faithful else doubts_before :]:
        assert "whether it took effect is unknown" in reason and not order.is_idempotent
    assert len({key for keys in simulation.keys.values() for key in keys}) == len(simulation.paid)
    if always_faithful:
        assert (
            max(simulation.asked.values(), default=0) <= 2
        )  # a call and its retry, in one attempt
