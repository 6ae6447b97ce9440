"""The gate against a simple model of it, over seeded random rules, budgets and attempts."""

import collections
import dataclasses
import fnmatch
import random

import pytest

import cloche
from support.common import cli
from support.gate import records, run_gated, statuses
from support.seeds import seeds

TRAITS = {
    "read": {"read_only": True, "cost": 0.5},
    "send": {"cost": 1},
    "sell": {"irreversible": True, "cost": 3},
}
GLOBS = [*TRAITS, "*", "se*", "?e[al]?", "none.*"]
FAILS_ON = 4
EDITED_TO = 3


def random_settings(rng):
    def rule():
        glob = rng.choice(GLOBS)
        when = {"properties": {"n": {"minimum": rng.randrange(6)}}}
        return rng.choice([glob, {"tool": glob, "when": when}, {"tool": glob, "when": when}])

    limits = {"calls": 25, "cost": 30, "irreversible": 4}
    budget = {key: rng.randrange(most) for key, most in limits.items() if rng.random() < 0.4}
    if rng.random() < 0.4:
        budget["per_tool"] = {rng.choice(GLOBS): rng.randrange(10)}
    sizes = {"allow": 3, "ask": 3, "deny": 2}
    rules = {kind: [rule() for _ in range(rng.randrange(most))] for kind, most in sizes.items()}
    return {**rules, "budget": budget}


def answer_for(n):
    return {0: "no", 1: "edit", 2: "remember", 5: "no"}.get(n, "yes")


@dataclasses.dataclass
class Effect:
    tool: str
    sent: int
    used: int
    is_known: bool
    failures_before: int
    is_matched: bool = True


class Model:
    def __init__(self, settings):
        self.settings = settings
        self.ran, self.asked, self.effects, self.denied = [], [], [], set()

    def matches(self, kind, tool, n):
        for rule in self.settings[kind]:
            glob, when = (rule, None) if isinstance(rule, str) else (rule["tool"], rule["when"])
            least = when["properties"]["n"]["minimum"] if when else 0
            if fnmatch.fnmatchcase(tool, glob) and n >= least:
                return True
        return False

    def affords(self, tool):
        tools, budget = [name for name, _ in self.ran] + [tool], self.settings["budget"]
        shares = {
            "calls": lambda name: 1,
            "cost": lambda name: TRAITS[name]["cost"],
            "irreversible": lambda name: name == "sell",
        }
        limits = [(shares[key], budget[key]) for key in shares if key in budget]
        for glob, most in budget.get("per_tool", {}).items():
            limits.append((lambda name, glob=glob: fnmatch.fnmatchcase(name, glob), most))
        return all(not share(tool) or sum(map(share, tools)) <= most for share, most in limits)

    def attempt(self, calls):
        for effect in self.effects:
            effect.is_matched = False
        self.failures = 0
        self.denied_before = set(self.denied)
        self.denials, self.remembered = collections.Counter(), set()
        outcomes = []
        for call in calls:
            outcomes.append(self.call(*call))
            self.failures += outcomes[-1] not in ("done", "replayed")
        return outcomes

    def unmatched(self, tool):
        return [each for each in self.effects if each.tool == tool and not each.is_matched]

    def find(self, tool, n):
        found = [each for each in self.unmatched(tool) if each.sent == n]
        found += [each for each in self.unmatched(tool) if each.used == n]
        found += [e for e in self.effects if (e.tool, e.sent, e.is_known) == (tool, n, False)]
        for effect in found[:1]:
            effect.is_matched, effect.failures_before = True, self.failures
            return effect
        return None

    def repeats(self, tool, n):
        """The irreversible effect that a program which starts over after a failure makes again."""
        done = [e for e in self.effects if e.tool == tool == "sell" and e.is_matched and e.is_known]
        older = [e for e in done if n in (e.sent, e.used) and e.failures_before < self.failures]
        return older[0] if older else None

    def review(self, tool, n, is_exceptional):
        """Return the argument to run with, or the status."""
        if (tool, n) in self.denied_before:
            return "denied"
        if tool in self.remembered and not is_exceptional:
            return n
        if self.denials[tool, n] == 3:
            return "not asked"
        self.asked.append((tool, n))
        answer = answer_for(n)
        if answer == "no":
            self.denials[tool, n] += 1
            self.denied.add((tool, n))
        if answer == "remember":
            self.remembered.add(tool)
        if answer == "edit":
            return "denied" if self.matches("deny", tool, EDITED_TO) else EDITED_TO
        return "denied" if answer == "no" else n

    def call(self, tool, n):
        if tool not in TRAITS or not isinstance(n, int):
            return "invalid"
        if self.matches("deny", tool, n):
            return "denied"
        earlier = self.find(tool, n)
        if earlier and earlier.is_known:
            return "replayed"
        if not self.affords(tool):
            return "refused"
        by_default = tool == "sell" and not self.matches("allow", tool, n)
        is_exceptional = bool(earlier or self.unmatched(tool) or self.repeats(tool, n))
        asks = is_exceptional or by_default or self.matches("ask", tool, n)
        used = self.review(tool, n, is_exceptional) if asks else n
        if isinstance(used, str):
            return used
        if used != n and self.find(tool, used):
            return "replayed"
        if self.repeats(tool, used) and not self.repeats(tool, n):
            self.review(tool, used, True)
        self.ran.append((tool, used))
        status = "done" if used != FAILS_ON else "unknown" if tool == "sell" else "failed"
        if status != "failed" and tool != "read" and not earlier:
            self.effects.append(Effect(tool, n, used, status == "done", self.failures))
        return status


@pytest.mark.parametrize("seed", seeds(40, repeated=8))
def test_the_gate_agrees_with_the_model(seed, tmp_path):
    rng, ran, asked = random.Random(seed), [], []

    def make_tool(name):
        def function(n: int):
            ran.append((name, n))
            return 1 // (n - FAILS_ON)

        return cloche.tool(function, name=name, **TRAITS[name])

    def approve(request):
        asked.append((request.tool, request.args["n"]))
        answer = answer_for(request.args["n"])
        edit = {"n": EDITED_TO} if answer == "edit" else None
        return cloche.Decision(answer != "no", args=edit, remember=answer == "remember")

    settings, log = random_settings(rng), tmp_path / "log"
    model = Model(settings)
    if seed % 2:  # within one run and its repairs, a day's budget must act as the run's does
        settings = {**settings, "budget": {"daily": settings["budget"]}, "state": tmp_path / "s"}
    gate = cloche.Gate(map(make_tool, TRAITS), approver=approve, audit=log, **settings)
    result, every_status = None, []
    for _ in range(3):
        names, values = [*TRAITS] * 4 + ["unknown"], [*range(6)] * 2 + ["text"]
        calls = [(rng.choice(names), rng.choice(values)) for _ in range(rng.randrange(25))]
        result = run_gated(f"for t, n in {calls}: attempt(tools[t], n=n)", gate, resume=result)
        expected = model.attempt(calls)
        assert result.status == ("budget" if "refused" in expected else "ok")
        expected = ["refused" if status == "not asked" else status for status in expected]
        assert statuses(result) == expected
        every_status += expected
    assert (ran, asked) == (model.ran, model.asked)
    assert [(each["tool"], each["args"]["n"]) for each in records(log, "call")] == ran
    assert [each["status"] for each in records(log, "outcome")] == every_status
    assert cli("audit", "verify", log).returncode == 0
