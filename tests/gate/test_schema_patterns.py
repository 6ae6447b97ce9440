"""A schema's patterns are ECMAScript's, and one that cannot be used is an error."""

import json
import random
import re
import subprocess

import pytest

import cloche
from support.gate import run_gated, size, size_checking, statuses
from support.mock_mcp import WebServer, tool

# Each pattern, what it finds, and what it does not.
ECMASCRIPT = [
    (r"drop\s+table", ["drop\xa0table", "drop\ufeff\u2028\vtable"], ["drop\x85table"]),
    (r"^\S$", ["\x85", "\u180e"], ["\xa0", "\u3000"]),
    (r"^[^\S\n]$", ["\xa0", " "], ["\n", "a"]),
    (r"^.$", ["😀", "\x85", "\ud800", "\0"], ["\r", "\n", "\u2028", "\u2029"]),
    (r"^\w\d$", ["_1"], ["é1", "a٣"]),
    (r"\bcole", ["école"], ["ecole"]),
    (r"^a$", ["a"], ["a\n", "\na"]),
    (r"^\v$", ["\v"], ["\n"]),
    (r"^\u{1F600}\ud83d\ude00[\ud83d\ude00]$", ["😀😀😀"], ["😀😀\ud83d"]),
    (r"\ud83d", ["\ud83d"], ["😀", "\ufffd", "\ud83e"]),
    (r"^\cJ\cj\0[\b]$", ["\n\n\0\b"], ["cJcj0b"]),
    (r"^\p{Letter}+$", ["éα"], ["a1"]),
    (r"^\p{Script=Greek}\P{sc=Grek}$", ["πa"], ["aa", "ππ", "\u0342a"]),
    (r"^\p{General_Category=Decimal_Number}\p{Assigned}$", ["٣a"], ["aa", "1\u0378"]),
    (r"^(?<$é>a|b)\k<$é>$", ["aa"], ["ab"]),
    (r"^(?:(a)|b)\1$", ["b", "aa"], ["a"]),
    (r"^(?:\1(a))+$", ["aa"], [""]),
    (r"""^(?:(['"]).\1)+$""", ["'a'\"b\""], ["'a\""]),
    (r"^[^]$|a[]", ["\n"], ["ab"]),
    (r"^[[:alpha:]$", [":", "["], ["b"]),
    (r"(|(?=a|a)){0}b", ["b"], ["a"]),
    (r"(?<=^|\s)a(?!b)", ["a", "\xa0ac"], ["ba", "ab"]),
]
OTHER_DIALECTS = [
    (r"(?i)^drop[\W]", ["DROP "], ["dropk"]),
    (r"^(?i:a)b$", ["Ab"], ["AB"]),
    (r"(?s)a.b", ["a\nb"], ["ab"]),
    (r"(?m)^a$", ["b\ra\nc"], ["ba"]),
    ("(?x) a \\  b + # why\n [ ]", ["a bb "], ["abb "]),
    (r"^(?P<x>a|b)(?P=x)$", ["bb"], ["ab"]),
    (r"\Aa\Z|\Ab\z", ["a", "b"], ["a\n", "b\n"]),
    (r"^\-\_\@[\w-.]{x}]$", ["-_@-{x}]"], ["-_@,{x}]"]),
    (r"^\pL\p{Greek}\x{41}\U00000041$", ["aπAA"], ["aaAA"]),
]
REFUSED = [
    ("(", "is not closed"),
    ("a)", "closes no group"),
    ("[a", "is not closed"),
    ("a**", "nothing to repeat"),
    ("(*ACCEPT)", "nothing to repeat"),
    ("(?R)", "no kind of group"),
    ("[b-a]", "ends before it starts"),
    ("a{3,2}", "out of order"),
    ("[[:alpha:]]", "no classes such as"),
    ("[]a]", "closes no class"),
    ("a{,3}", "lower bound"),
    (r"\h", "not an escape"),
    (r"\u{110000}", "hex digits"),
    (r"\p{Lettre}", "'Lettre' is not a Unicode property"),
    (r"(a)\2", "no group 2"),
    (r"\k<a>", "no group 'a'"),
    (r"(?<=a+)b", "lookbehind"),
    (r"(?:(a)|b)*\1", "backreference to group 1"),
    ("(" * 101 + ")" * 101, "over 100 deep"),
    ("(?i)" + r"[\S]" * 100, "too large"),
]


def found(cases):
    """Whether a deny rule with each pattern matches each of its subjects."""
    tools = [cloche.tool(size, name=f"t{n}") for n in range(len(cases))]
    rules = [
        {"tool": f"t{n}", "when": {"properties": {"of": {"pattern": pattern}}}}
        for n, (pattern, _) in enumerate(cases)
    ]
    calls = [(f"t{n}", each) for n, (_, subjects) in enumerate(cases) for each in subjects]
    code = f"for name, text in {calls!a}: attempt(tools[name], of=text)"
    verdicts = iter(statuses(run_gated(code, cloche.Gate(tools, deny=rules))))
    return [[next(verdicts) == "denied" for _ in subjects] for _, subjects in cases]


def found_by_node(cases):
    """The sticky flag keeps V8 from trying a match in the middle of a surrogate pair."""
    code = """
        const finds = (pattern, text) => [...text, ""].some((_, i, all) => {
            pattern.lastIndex = all.slice(0, i).join("").length;
            return pattern.test(text);
        });
        const cases = JSON.parse(require("fs").readFileSync(0, "utf8"));
        const found = cases.map(([p, texts]) => texts.map(t => finds(RegExp(p, "uy"), t)));
        console.log(JSON.stringify(found));
    """
    return json.loads(
        subprocess.check_output(["node", "-e", code], input=json.dumps(cases).encode())
    )


@pytest.mark.parametrize(
    ("table", "judge"), [(ECMASCRIPT, found), (ECMASCRIPT, found_by_node), (OTHER_DIALECTS, found)]
)
def test_a_pattern_finds_what_it_should(table, judge):
    verdicts = judge([(pattern, hits + misses) for pattern, hits, misses in table])
    for (pattern, hits, misses), verdict in zip(table, verdicts):
        assert verdict == [True] * len(hits) + [False] * len(misses), pattern


SETS = [r"\s", r"\S", r"\w", r"\W", r"\d", r"\D", r"\v", r"\p{L}", r"\P{Lu}", r"\u{1F600}", "a"]
CHARACTERS = "aaabbA_1 \n\r\v\0\xa0\x85\u2028\ufeff\ufdd0é٣😀\ud83d"


def random_term(rng, depth):
    if rng.random() < 0.15:
        return rng.choice(["^", "$", r"\b", r"\B", r"(?<!\s)", f"(?={random_pattern(rng, 0)})"])
    members = "".join(rng.sample([*SETS, "a-z"], rng.randrange(3)))
    atoms = [".", "a", "b", rng.choice(SETS), f"[{members}]", f"[^{members}]"]
    atom = f"({random_pattern(rng, depth - 1)})" if depth and rng.random() < 0.3 else None
    return (atom or rng.choice(atoms)) + rng.choice(["", "", "", "*", "+?", "?", "{2}", "{0}"])


def random_pattern(rng, depth):
    def terms():
        return "".join(random_term(rng, depth) for _ in range(rng.randrange(1, 4)))

    return "|".join(terms() for _ in range(rng.choice([1, 1, 2])))


def test_random_patterns_find_what_nodes_do():
    rng = random.Random(0)
    cases = [
        (
            rng.choice(["%s", "^(?:%s)$"]) % random_pattern(rng, 2),
            ["".join(rng.choices(CHARACTERS, k=rng.randrange(4))) for _ in range(8)],
        )
        for _ in range(250)
    ]
    for case, ours, theirs in zip(cases, found(cases), found_by_node(cases)):
        assert ours == theirs, case


def test_a_pattern_that_starts_with_any_text_is_cheap_on_a_long_subject():
    assert found([(".*secret.*", ["t" * 50_000 + "s"])]) == [[False]]


@pytest.mark.parametrize(("pattern", "reason"), REFUSED, ids=lambda each: each[:16])
def test_a_pattern_that_cannot_be_used_is_an_error_in_a_rule_and_in_a_tool(pattern, reason):
    named = re.escape(pattern[:100]) + ".*" + re.escape(reason)
    with pytest.raises(cloche.ConfigError, match=named):
        run_gated("1", cloche.Gate([size], deny=[{"tool": "*", "when": {"pattern": pattern}}]))
    with pytest.raises(cloche.ConfigError, match="tool 'size': input_schema: .*" + named):
        run_gated("1", cloche.Gate([size_checking({"pattern": pattern})]))


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {"(": {}}},
        {"x-odd": 1, "anyOf": [{"items": {"pattern": "("}}]},
        {"propertyNames": {"pattern": 7}},
    ],
)
def test_a_pattern_is_checked_wherever_a_tools_schema_has_it(schema):
    with pytest.raises(cloche.ConfigError, match="pattern"):
        run_gated("1", cloche.Gate([size_checking(schema)]))


def test_what_is_only_called_pattern_is_not_checked():
    schema = {"properties": {"pattern": {"default": {"pattern": "("}}}}
    assert run_gated("size({'pattern': '('})", cloche.Gate([size_checking(schema)])).value == 1


def test_a_servers_tool_with_such_a_pattern_is_left_out(capfd):
    with WebServer("modern") as server:
        server.mock.tools[1:] = [tool("odd", {"properties": {"a": {"pattern": "a{,3}"}}})]
        with cloche.mcp_tools({"m": {"url": server.url}}) as tools:
            assert [each.name for each in tools] == ["m.echo"]
    assert re.search("'odd' that is left out: .*lower bound", capfd.readouterr().err)
