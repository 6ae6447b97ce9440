"""The schema checker against Python's jsonschema, on seeded schemas and values."""

import random
import re
from collections import Counter

import pytest
from jsonschema import Draft202012Validator

import cloche
from support.common import ROOT
from support.gate import run_gated, statuses
from support.seeds import seeds

SCHEMAS, VALUES = 150, 12
KEYS = ["a", "b", "ab", "é", "1"]
STRINGS = [*KEYS, "", "abc", "ba", "a b", "😀", "😀😀", "\0", "a\0b", "\ufdd0#1", "12"]
# Fractions are sums of powers of two: jsonschema holds that 0.3 is no multiple of 0.1.
SMALL = [0, 1, 2, 3, 4, 6, -1, -2, 1.0, 2.0, 0.5, 1.5, -0.25, -0.0]
NUMBERS = [*SMALL, *SMALL, 2**53, 2**53 + 1, 2.0**53, 10**20, -(10**20) - 1, 1e20]
# Those that mean the same in Python and in ECMAScript.
PATTERNS = ["^a", "b$", "^.$", "^[a-z]+$", "[0-9]", "^(a|b){2}$", "é", "^$", "[^a]"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
ANNOTATIONS = {"$comment", "$schema", "default", "deprecated", "description", "examples"}
ANNOTATIONS |= {"readOnly", "title", "writeOnly"}


class Maker(random.Random):
    def some(self, items, least=0):
        return self.sample(items, self.randint(least, 3))

    def value(self, depth=2):
        kind = self.randrange(5 if depth else 3)
        if kind == 3:
            return [self.value(depth - 1) for _ in range(self.randrange(5))]
        if kind == 4:
            return {key: self.value(depth - 1) for key in self.some(KEYS)}
        return self.choice([NUMBERS, STRINGS, [None, True, False, 0, 1, 1.0]][kind])

    def assertions(self):
        sizes = ["Items", "Length", "Properties"]
        bounds = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
        return {
            **{end + size: lambda: self.randrange(4) for end in ("min", "max") for size in sizes},
            **dict.fromkeys(bounds, lambda: self.choice(NUMBERS)),
            "type": lambda: self.choice([self.choice(TYPES), self.some(TYPES, 1)]),
            "const": lambda: self.value(1),
            "enum": lambda: [self.value(1) for _ in range(8)],
            "multipleOf": lambda: self.choice([1, 2, 3, 0.5, 0.25]),
            "pattern": lambda: self.choice(PATTERNS),
            "uniqueItems": lambda: self.random() < 0.8,
            "required": lambda: self.some(KEYS),
            "dependentRequired": lambda: {key: self.some(KEYS) for key in self.some(KEYS)},
        }

    def applicators(self, part):
        single = ["additionalProperties", "contains", "if", "items", "not", "propertyNames"]
        lists = ["allOf", "anyOf", "oneOf", "prefixItems"]
        maps = ["properties", "dependentSchemas"]
        return {
            **dict.fromkeys([*single, "then", "else"], part),
            **dict.fromkeys(lists, lambda: [part() for _ in range(self.randint(1, 3))]),
            **dict.fromkeys(maps, lambda: {key: part() for key in self.some(KEYS)}),
            **dict.fromkeys(["minContains", "maxContains"], lambda: self.randrange(3)),
            "patternProperties": lambda: {key: part() for key in self.some(PATTERNS)},
            "$ref": lambda: self.choice(["#/$defs/plain", "#/$defs/tree", "#/definitions/plain"]),
        }

    def schema(self, depth):
        if self.random() < 0.08:
            return self.random() < 0.5
        makers = self.assertions()
        names = self.sample(list(makers), self.randint(0 if depth else 1, 2))
        if depth:
            applicators = self.applicators(lambda: self.schema(self.randrange(depth)))
            groups = [[name] for name in applicators] + 2 * [
                ["if", "then", "else"],
                ["contains", "minContains", "maxContains"],
                ["prefixItems", "items"],
                ["properties", "patternProperties", "additionalProperties"],
            ]
            names += [name for group in self.sample(groups, 2) for name in group]
            makers |= applicators
        return {name: makers[name]() for name in names}

    def root(self):
        tree = {"allOf": [self.schema(0)], "items": {"$ref": "#/$defs/tree"}}
        return {
            "properties": {"x": self.schema(self.randrange(4))},
            "$defs": {"plain": self.schema(0), "tree": tree},
            "definitions": {"plain": self.schema(0)},
        }


def test_every_keyword_of_the_checker_is_tried():
    table = re.findall(r'\{"(\S+)", SHAPE_', (ROOT / "src/json/schema/schema.c").read_text())
    maker = Maker(0)
    assert set(table) - ANNOTATIONS == {
        *maker.assertions(),
        *maker.applicators(None),
        *maker.root(),
    }


def outcomes(cases, gate):
    result = run_gated(f"for name, x in {cases!a}: attempt(tools[name], x=x)", gate)
    assert len(result.calls) == len(cases)
    return statuses(result)


def tool(name, schema, **traits):
    return cloche.tool(lambda x: None, name=name, input_schema=schema, **traits)


@pytest.mark.parametrize("seed", seeds(4, repeated=1))
def test_the_checker_agrees_with_jsonschema(seed):
    maker = Maker(f"input_schema {seed}")
    schemas = {f"t{n}": maker.root() for n in range(SCHEMAS)}
    cases = [(name, maker.value()) for name in schemas for _ in range(VALUES)]
    gate = cloche.Gate([tool(name, schema) for name, schema in schemas.items()])
    valid = [Draft202012Validator(schemas[name]).is_valid({"x": x}) for name, x in cases]
    assert 0.25 < sum(valid) / len(valid) < 0.75
    for (name, x), is_valid, status in zip(cases, valid, outcomes(cases, gate)):
        assert status == ("done" if is_valid else "invalid"), (schemas[name], x)


class RuleMaker(Maker):
    """An alternative of a rule counts only for the types that it speaks of, so each names them."""

    def schema(self, depth):
        schema = super().schema(depth)
        for name in ("anyOf", "oneOf") if isinstance(schema, dict) else ():
            for branch in filter(lambda each: isinstance(each, dict), schema.get(name, ())):
                branch.setdefault("type", self.some(TYPES, 2))
        return schema


def gate_that_can_work(use, schemas):
    """Takes out of `schemas` those that are refused as rules."""
    while True:
        tools = [tool(name, {}, irreversible=use == "allow") for name in schemas]
        rules = [{"tool": name, "when": schema} for name, schema in schemas.items()]
        try:
            return cloche.Gate(tools, **{use: rules})
        except cloche.ConfigError as error:
            del schemas[re.search(r"the rule for (\w+) cannot work", str(error))[1]]


def has_null_member(value):
    if isinstance(value, dict):
        return any(each is None or has_null_member(each) for each in value.values())
    return isinstance(value, list) and any(map(has_null_member, value))


@pytest.mark.parametrize("seed", seeds(2, repeated=1))
def test_a_rule_differs_from_jsonschema_only_by_being_stricter(seed):
    maker = RuleMaker(f"rules {seed}")
    schemas = {f"t{n}": maker.root() for n in range(SCHEMAS)}
    allowing, denying = (gate_that_can_work(use, schemas) for use in ("allow", "deny"))
    cases = [(name, maker.value()) for name in schemas for _ in range(VALUES)]
    cases = [(name, x) for name, x in cases if not has_null_member({"x": x})]
    seen = Counter()
    for (name, x), *both in zip(cases, outcomes(cases, allowing), outcomes(cases, denying)):
        is_valid = Draft202012Validator(schemas[name]).is_valid({"x": x})
        sure = ["done", "denied"] if is_valid else ["denied", "done"]
        assert both in (sure, ["denied", "denied"]), (schemas[name], x)
        seen[is_valid, both == sure] += 1
    assert min(seen[True, True], seen[False, True]) > 50, seen
