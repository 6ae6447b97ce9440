"""The limits of docs/reference/limits.md on lists and maps, and inputs of a costly shape.

The engine has little memory and CPU time here, so work that is out of proportion kills it.
"""

import json
import os

import pytest

import cloche
from support.caps import capped, capped_engine
from support.common import cli, run_ok
from support.gate import run_gated, statuses

KIB, GIB = 1 << 10, 1 << 30
pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def caps():
    with capped_engine(memory_mib=512, cpu_seconds=5):
        yield


def names(count, form="n{}"):
    return [form.format(n) for n in range(count)]


def numbered(count, value="x"):
    return dict.fromkeys(names(count), value)


def gateway(**fields):
    return {"gateways": {"api": {"url": "http://api.test", **fields}}}


def tool(name="t", schema=None):
    return cloche.tool(lambda **args: 1, name=name, input_schema=schema or {"type": "object"})


def at_most(what, count):
    return f"{what}: there can be at most {count}, and there are {count + 1}"


LONG_PATH = "/" + "p" * 4095
TOO_LONG = ": .* too long for a path, which can have at most 4095 bytes"
OPTIONS = {
    at_most("env", 10_000): lambda: {"env": numbered(10_001)},
    "env: .* over the limit of 128 KiB": lambda: {"env": {"A": "x" * 128 * KIB}},
    at_most("host_env", 10_000): lambda: {"host_env": numbered(10_001)},
    at_most("labels", 1000): lambda: {"labels": numbered(1001)},
    "labels: .* over the limit of 256 KiB": lambda: {"labels": {"a": "x" * 256 * KIB}},
    at_most("mounts", 1000): lambda: {"mounts": names(1001, "/usr:/m{}")},
    at_most("preload", 1000): lambda: {"preload": names(1001)},
    at_most("allow_packages", 10_000): lambda: {"allow_packages": names(10_001)},
    at_most("allow_hosts", 100_000): lambda: {"allow_hosts": names(100_001)},
    at_most("extra_hosts", 10_000): lambda: {"extra_hosts": numbered(10_001, "127.0.0.1")},
    at_most("gateways", 1000): lambda: {"gateways": numbered(1001, "http://api.test")},
    at_most("headers", 100): lambda: gateway(headers=numbered(101)),
    at_most("methods", 1000): lambda: gateway(methods=["GET"] * 1001),
    at_most("paths", 1000): lambda: gateway(paths=names(1001, "/{}")),
    "X: it is over the limit of 64 KiB": lambda: gateway(headers={"X": "x" * (64 * KIB + 1)}),
    "url: it is over the limit of 64 KiB": lambda: {
        **gateway(url="http://api.test/" + "${A}" * 100_000),
        "host_env": {"A": "a" * 60 * KIB},
    },
    at_most("files", 100_000): lambda: {"files": numbered(100_001, "")},
    "workspace" + TOO_LONG: lambda: {"workspace": LONG_PATH},
    "mounts" + TOO_LONG: lambda: {"mounts": [f"/usr:{LONG_PATH}"]},
    "log_file" + TOO_LONG: lambda: {"log_file": LONG_PATH},
    "python" + TOO_LONG: lambda: {"python": LONG_PATH},
}


@pytest.mark.parametrize("refusal", OPTIONS)
def test_an_option_past_its_limit_is_named_with_the_limit(refusal):
    with pytest.raises(cloche.ConfigError, match=refusal):
        cloche.run("1", **OPTIONS[refusal]())


def command(**fields):
    return {"tools": {"t": {"command": ["true"], **fields}}}


CONFIGS = {
    at_most("tools", 50_000): lambda: {"tools": numbered(50_001, {"command": ["true"]})},
    at_most("tool 't': env", 10_000): lambda: command(env=numbered(10_001)),
    at_most("tool 't': command", 100_000): lambda: command(command=["true"] * 100_001),
    at_most("a gate's rules", 50_000): lambda: {
        **command(),
        "gate": {"allow": ["t"], "deny": ["t"] * 50_000},
    },
    at_most("rules with wildcards", 1000): lambda: {
        "gate": {"allow": ["*"], "deny": [{"tool": "a*"}] * 1000}
    },
    at_most("per_tool", 10_000): lambda: {"gate": {"budget": {"per_tool": numbered(10_001, 1)}}},
    at_most("redact", 1000): lambda: {"gate": {"redact": names(1001)}},
}


def refusal_of(*words, **keywords):
    done = cli(*words, **capped(memory_mib=128, cpu_seconds=5), **keywords)
    assert (done.returncode, done.stdout) == (125, b""), done.stderr
    return done.stderr.decode()


@pytest.mark.parametrize("refusal", CONFIGS)
def test_a_config_past_a_limit_is_named_with_the_limit(tmp_path, refusal):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(CONFIGS[refusal]()))
    assert refusal in refusal_of("run", f"--config={config}", "-c", "print('ran')")


def test_flags_and_arguments_have_the_same_limits():
    labels = names(1001, "--label=n{}=x")
    assert at_most("labels", 1000) in refusal_of("run", *labels, "-c", "print('ran')")
    assert at_most("argv", 100_000) in refusal_of("exec", "echo", *["x"] * 100_000)


def test_a_config_or_a_script_past_1_gib_is_refused_unread(tmp_path):
    file = tmp_path / "file"
    file.touch()
    os.truncate(file, GIB + 1)
    for words in ([f"--config={file}", "-c", "print('ran')"], [file]):
        assert f"{file} is over the limit of 1 GiB" in refusal_of("run", *words)
    file.unlink()


def ask(history):
    """Return the messages that the model is sent."""
    sent = []
    agent = cloche.Agent(lambda messages: sent.extend(messages) or "No.", max_repairs=0)
    agent.run("?", history=history)
    return sent


def test_a_history_may_have_100000_messages_even_of_one_role():
    history = [{"role": role, "content": "text"} for role in ("user", "system")] * 50_000
    system, user = ask(history)
    assert system["content"].endswith("\n\ntext" * 50_000)
    assert user["content"] == "text\n\n" * 50_000 + "?"
    with pytest.raises(cloche.ConfigError, match=at_most("history", 100_000)):
        ask([*history, history[0]])


@pytest.mark.slow
def test_each_option_works_at_its_limit(tmp_path):
    for name in names(1000):
        (tmp_path / name).mkdir()
    code = "import os; len(os.listdir('/m')), os.environ['n9999'], os.environ['LANG']"
    result = run_ok(
        code,
        env={**numbered(9999, ""), "n9999": "last"},
        labels=numbered(1000),
        mounts=[f"{tmp_path}/{name}:/m/{name}:rw" for name in names(1000)],
    )
    assert list(result.value) == [1000, "last", "C.UTF-8"]


def test_a_look_up_does_not_go_through_every_allowed_host():
    """A look-up is answered from the list alone, so nothing leaves the sandbox."""
    code = """
        import contextlib, socket
        for n in range(4000):
            with contextlib.suppress(socket.gaierror):
                socket.gethostbyname(f"a.b.c.other{n}.test")
        bool(socket.gethostbyname("a.h99999.test"))
    """
    assert run_ok(code, allow_hosts=names(100_000, "*.h{}.test"), host_env={}).value


def test_a_call_meets_only_the_rules_for_its_tool():
    one, other = "t" * 60 + "a", "t" * 60 + "b"
    gate = cloche.Gate([tool(one), tool(other)], allow=[one] * 49_999, deny=[other])
    result = run_gated(f"for n in range(1500): attempt({other}, n=n)", gate)
    assert set(statuses(result)) == {"denied"}


@pytest.mark.parametrize("rules", [["t", "s.t", "s.*"], ["s.*", "t", "s.t"], ["s.t", "s.*", "t"]])
def test_the_first_of_the_strongest_rules_gives_the_reason(rules):
    gate = cloche.Gate([tool("s.t"), tool("t")], ask=["*"], deny=rules)
    result = cloche.run("tools.s.t()", gate=gate)
    assert f"the deny rule '{rules[0]}' matches" in str(result.error)


def with_argument(schema):
    return {"type": "object", "properties": {"of": schema}}


def required_at_each_level(depth):
    schema = {"type": "object"}
    for _ in range(depth):
        schema = {**with_argument(schema), "required": ["of"]}
    return schema, schema


RULES = {
    "required at each level": lambda: required_at_each_level(50),
    "an enum within an enum": lambda: [with_argument({"enum": names(20_000)})] * 2,
    "alternatives that refer to each other": lambda: (
        {"anyOf": [{"$ref": "#"}] * 20_000},
        {"required": ["of"]},
    ),
}


@pytest.mark.parametrize("what", RULES)
def test_a_rule_is_compared_with_its_tools_schema_in_linear_time(what):
    schema, when = RULES[what]()
    run_ok("1", gate=cloche.Gate([tool(schema=schema)], deny=[{"tool": "t", "when": when}]))


def test_defaults_do_not_go_through_an_enum_for_each_item(tmp_path):
    item = {"anyOf": [{"enum": list(range(50_000))}, {"type": "null"}]}
    schema = with_argument({"items": item, "default": []})
    config = tmp_path / "config.json"
    config.write_text(json.dumps(command(input_schema=schema)))
    caps = capped(memory_mib=512, cpu_seconds=5)
    done = cli("run", f"--config={config}", "-c", "t(of=[0] * 100_000)", **caps)
    assert done.returncode == 0, done.stderr


def test_alternatives_do_not_look_for_a_similar_name_for_each_item():
    closed = {"additionalProperties": False, "properties": numbered(5000, {})}
    schema = with_argument({"items": {"anyOf": [closed, {}]}})
    run_ok("t(of=[{'x' * 60: 0}] * 10_000)", tools=[tool(schema=schema)])


def test_a_stub_does_not_go_through_the_required_names_for_each_parameter():
    schema = {"properties": numbered(60_000, {}), "required": names(60_000)}
    agent = cloche.Agent(lambda messages: "No.", tools=[tool(schema=schema)], max_repairs=0)
    assert agent.run("?").status == "no_code"
