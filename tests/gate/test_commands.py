"""Host commands as tools and as approvers, and the flags that govern them."""

import json
import os
import select
import sys

import pytest

from support.common import cli, cli_json, wait_until
from support.gate import ATTEMPT, configure, paid, records, script


def call(folder, command, code="t()", env=None, **definition):
    if isinstance(command, str):
        command = [str(script(folder / "t", command))]
    flag = configure(folder, {"t": {"command": command, "env": env, **definition}})
    return cli_json("run", flag, "-c", code)


def outcomes(result):
    return [each["status"] for each in result["calls"]]


@pytest.fixture
def all_ended(tmp_path):
    """Tells when the processes that opened the FIFO `alive` have all gone."""
    os.mkfifo(tmp_path / "alive")
    fd = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    poller = select.poll()
    poller.register(fd, select.POLLHUP)
    yield lambda: poller.poll(0)
    os.close(fd)


def test_a_whole_config_works_from_any_folder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/currency").write_text("EUR")
    script(tmp_path / "rate", "cat > asked; echo 1.08")
    script(tmp_path / "confirm", "echo true")
    rate = {"description": "...", "input_schema": {"type": "object"}, "read_only": True}
    config = {
        "version": 1,
        "sandbox": {"memory_limit": "512M", "mounts": ["data:/data"]},
        "gate": {
            "allow": ["billing.list-*"],
            "approver": {"command": ["./confirm"]},
            "audit": "audit.jsonl",
        },
        "tools": {"rate": {"command": ["./rate"], **rate}},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    code = "rate(of=open('/data/currency').read())"
    result = cli_json(
        "run", "--config", tmp_path / "config.json", "--ask=rate", "-c", code, cwd="/"
    )
    assert (result["value"], (tmp_path / "asked").read_text()) == (1.08, '{"of":"EUR"}\n')
    assert records(tmp_path / "audit.jsonl", "decision")[0]["reviewer"] == "command"


def test_arguments_go_in_as_json_and_nothing_meets_a_shell(tmp_path):
    echo = "import json, sys; print(json.dumps([sys.argv[1:], json.load(sys.stdin)]))"
    text = "$(touch made); `touch made` * ' \" \n \0 é"
    args = {"text": text, "--flag": [None, 0.1, 10**30]}
    result = call(tmp_path, [sys.executable, "-c", echo, "$(touch made) *"], f"t(**{args!a})")
    assert result["value"] == [["$(touch made) *"], args]
    assert not (tmp_path / "made").exists()


def test_arguments_that_fail_the_schema_never_reach_the_command(tmp_path):
    schema = {"properties": {"n": {"type": "integer"}}}
    result = call(tmp_path, ["./pay"], ATTEMPT + "t(1), attempt(t, 'x')", input_schema=schema)
    assert (outcomes(result), paid(tmp_path)) == (["done", "invalid"], [{"n": 1}])


def test_a_value_that_json_cannot_spell_never_reaches_the_command(tmp_path):
    schema = {"properties": {"n": {"type": "number", "minimum": 0}}}
    code = ATTEMPT + "attempt(t, float('inf')), attempt(t, 10**5000), t(1, more=[{'a': b'x'}])"
    result = call(tmp_path, ["./pay"], code, input_schema=schema)
    assert (outcomes(result), paid(tmp_path)) == (["invalid"] * 3, [])
    assert "it takes plain JSON" in result["error"]["message"]


@pytest.mark.parametrize(("body", "answer"), [("cat", "{'x': x}"), ("echo 1", "1"), ("", "None")])
def test_big_arguments_pass_whether_or_not_the_command_reads_them(tmp_path, body, answer):
    assert call(tmp_path, body, f"x = 'é' * 3_000_000; t(x=x) == {answer}")["value"] is True


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (
            "echo 1; echo 'no such account' >&2; exit 3",
            "failed",
            "t exited with 3: no such account",
        ),
        ("seq 100000 >&2; exit 1", "failed", "99999\n100000"),
        ("echo hello", "done", "what it printed cannot be read"),
        ("echo 1; echo 2", "done", "what it printed cannot be read"),
        (r"""printf '"\377"'""", "done", "what it printed cannot be read"),
        ("head -c 140000000 /dev/zero", "done", "printed 140000000 bytes, over the limit"),
        ("kill -9 $$", "unknown", "killed by signal 9; it may still take effect"),
    ],
)
def test_a_command_that_goes_wrong_raises_in_the_program(tmp_path, body, status, words):
    result = call(tmp_path, body)
    assert (result["error"]["type"], outcomes(result)) == ("ToolError", [status])
    assert words in result["error"]["message"] and len(result["error"]["message"]) < 2000


def test_a_timeout_kills_the_commands_whole_group(tmp_path, all_ended):
    result = call(tmp_path, "exec 3> alive; sleep 60 & sleep 60", timeout=1)
    assert outcomes(result) == ["unknown"] and "timed out after 1 s" in result["error"]["message"]
    wait_until(all_ended)


def test_the_end_of_the_run_kills_the_commands_whole_group(tmp_path, all_ended):
    script(tmp_path / "t", "exec 3> alive; sleep 60 & touch started; sleep 60")
    started = {"command": ["sh", "-c", "until test -e started; do sleep 0.01; done"]}
    flag = configure(tmp_path, {"t": {"command": ["./t"]}, "started": started})
    code = """if True:
        import threading
        threading.Thread(target=t, daemon=True).start()
        started()
    """
    assert sorted(outcomes(cli_json("run", flag, "-c", code))) == ["done", "unknown"]
    wait_until(all_ended)


def test_a_command_has_the_callers_variables_and_its_own_but_no_audit_key(tmp_path, monkeypatch):
    for name in ("KEPT", "REPLACED", "CLOCHE_AUDIT_KEY"):
        monkeypatch.setenv(name, "caller")
    body = r'echo "\"$KEPT $REPLACED ${CLOCHE_AUDIT_KEY-unset}\""'
    assert call(tmp_path, body, env={"REPLACED": "${KEPT}s"})["value"] == "caller callers unset"


def test_a_command_inherits_no_descriptor(tmp_path):
    look = "import os; print([n for n in range(200) if os.path.exists(f'/proc/self/fd/{n}')])"
    flag = configure(tmp_path, {"t": {"command": [sys.executable, "-c", look]}}, audit="log")
    assert cli_json("run", flag, "-c", "t()")["value"] == [0, 1, 2]


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ({"command": "./pay --now"}, "command"),
        ({"command": []}, "it is empty"),
        ({"command": ["./absent"]}, "cannot run"),
        ({"command": ["absent-command"]}, "not on PATH"),
        ({"command": ["./pay"], "readonly": True}, "did you mean 'read_only'"),
    ],
)
def test_a_wrong_definition_runs_nothing(tmp_path, definition, words):
    done = cli("run", configure(tmp_path, {"t": definition}), "-c", "pay()")
    assert (done.returncode, paid(tmp_path)) == (125, [])
    assert "tool 't'" in done.stderr.decode() and words in done.stderr.decode()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["done", "denied"]),
        (["--allow", "wipe"], ["done", "done"]),
        (["--allow=*", "--ask=pay"], ["denied", "done"]),
        (["--allow=*", "--deny=p*", "--deny=wipe"], ["denied", "denied"]),
    ],
)
def test_flags_add_rules(tmp_path, flags, expected):
    flag = configure(tmp_path, {"wipe": {"command": ["./pay"], "irreversible": True}})
    result = cli_json("run", flag, *flags, "-c", ATTEMPT + "attempt(pay), attempt(wipe)")
    assert (outcomes(result), len(paid(tmp_path))) == (expected, expected.count("done"))


def test_a_flag_cannot_lift_a_deny_rule_or_name_no_tool(tmp_path):
    flag = configure(tmp_path, deny=["pay"])
    assert outcomes(cli_json("run", flag, "--allow=pay", "-c", "pay()")) == ["denied"]
    done = cli("run", flag, "--deny=pya", "-c", "")
    assert done.returncode == 125 and b"no tool named 'pya'" in done.stderr


def test_the_audit_flag_records_a_command_with_its_labels(tmp_path):
    cli("exec", "--audit=log", "--label", "job=7", "--label=by=ci", "echo", "hi", cwd=tmp_path)
    [start] = records(tmp_path / "log", "start")
    assert (start["argv"], start["labels"]) == (["echo", "hi"], {"job": "7", "by": "ci"})


def approve(folder, body, **gate):
    script(folder / "confirm", body)
    flag = configure(folder, ask=["pay"], approver={"command": ["./confirm"]}, **gate)
    return cli_json("run", flag, "-c", "pay(n=900)")


@pytest.mark.parametrize(
    ("answer", "n"), [("true", 900), ('{"approved": true, "args": {"n": 5}}', 5)]
)
def test_a_command_reads_a_request_and_approves(tmp_path, answer, n):
    result = approve(tmp_path, f"cat > request; echo '{answer}'")
    request = json.loads((tmp_path / "request").read_text())
    assert (request["run"], request["tool"], request["args"]) == (result["id"], "pay", {"n": 900})
    assert paid(tmp_path) == [{"n": n}]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("echo false", "it was denied"),
        ("""echo '{"approved": false, "reason": "too much"}'""", "too much"),
        ("exit 0", "cannot be read"),
        ("echo yes", "cannot be read"),
        ("""echo '{"approved": true, "arg": {}}'""", "cannot be read"),
        ("echo true; exit 1", "exited with 1"),
        ("echo true; kill -9 $$", "killed by signal 9"),
    ],
)
def test_anything_but_a_clear_yes_from_a_command_approves_nothing(tmp_path, body, words):
    error = approve(tmp_path, body)["error"]
    kind = "ToolDenied" if "false" in body else "ToolError"
    assert (error["type"], paid(tmp_path)) == (kind, []) and words in error["message"]


def test_an_approver_that_hangs_is_killed_and_the_request_expires(tmp_path, all_ended):
    result = approve(tmp_path, "echo true; exec sleep 60 3> alive", approval_timeout=1)
    assert (result["error"]["type"], paid(tmp_path)) == ("ApprovalExpired", [])
    wait_until(all_ended)
