"""What the audit log records, and that no call goes unrecorded."""

import hashlib
import json
import os
import random
import re
import signal
import subprocess
import time

import pytest

import cloche
from support.common import BINARY, cli, wait_until
from support.gate import ATTEMPT, Shop, configure, paid, records, run_gated, statuses


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.jsonl"


def assert_sound(log):
    done = cli("audit", "verify", log)
    assert done.returncode == 0, done


def test_the_records_of_a_run(log):
    shop, requests = Shop(), []

    def approve(request):
        requests.append(request.id)
        return cloche.Decision(True, {"order": "A", "cents": 5}, "too much", "desk 2")

    gate = cloche.Gate(shop.tools, deny=["send"], approver=approve, audit=log)
    code = "lookup('A'); attempt(send, 'a'); refund('A', 9); exit(3)"
    result = run_gated(code, gate, labels={"user": "u1"})
    every = records(log)
    for number, record in enumerate(every, 1):
        assert (record.pop("v"), record.pop("seq")) == (1, number)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", record.pop("time"))
        assert re.fullmatch("[0-9a-f]{64}", record.pop("mac"))
    assert re.fullmatch("log-[0-9a-f]{16}", every[0].pop("log"))
    for record in every[1:]:
        assert (record.pop("run"), record.pop("labels")) == (result.id, {"user": "u1"})
    lookup, send = {"call": 1, "tool": "lookup"}, {"call": 2, "tool": "send"}
    refund, edited = {"call": 3, "tool": "refund"}, {"order": "A", "cents": 5}
    assert every == [
        {"event": "log"},
        {
            "event": "start",
            "language": "python",
            "code": ATTEMPT + code,
            "code_sha256": hashlib.sha256((ATTEMPT + code).encode()).hexdigest(),
            "argv": [],
            "layers": result.layers,
        },
        {"event": "call", **lookup, "args": {"order": "A"}, "read_only": True},
        {"event": "outcome", **lookup, "status": "done"},
        {
            "event": "outcome",
            **send,
            "args": {"to": "a"},
            "status": "denied",
            "message": "send was denied: the deny rule 'send' matches",
        },
        {
            "event": "decision",
            **refund,
            "args": {"order": "A", "cents": 9},
            "request": requests[0],
            "decision": "approved",
            "reviewer": "desk 2",
            "reason": "too much",
            "edited": True,
            "remember": False,
        },
        {"event": "call", **refund, "args": edited, "read_only": False},
        {"event": "outcome", **refund, "status": "done"},
        {"event": "end", "status": "error", "exit_code": 3},
    ]
    assert log.stat().st_mode & 0o777 == 0o600
    assert_sound(log)


def test_a_resumed_run_names_the_attempt_before_and_what_it_replayed(log):
    gate = cloche.Gate(Shop().tools, audit=log)
    first = run_gated("send('a'); 1 / 0", gate)
    run_gated("send('a')", gate, resume=first)
    assert [start.get("resumes") for start in records(log, "start")] == [None, first.id]
    assert [each["status"] for each in records(log, "outcome")] == ["done", "replayed"]
    assert len(records(log, "call")) == 1


def test_a_call_is_in_the_file_and_under_the_head_before_the_tool_runs(log):
    def act(n: int):
        last = records(log)[-1]
        head = json.loads(log.with_name(log.name + ".head").read_text().splitlines()[0])
        return last["event"], last["args"], head["of"] == last["mac"]

    result = run_gated("[act(n) for n in range(20)]", cloche.Gate([act], audit=log))
    assert result.value == [["call", {"n": n}, True] for n in range(20)]


def test_one_chain_spans_restarts_and_writers_at_once(tmp_path, log):
    command = [BINARY, "run", configure(tmp_path, audit=log.name), "-c"]
    for _ in range(2):
        writers = [
            subprocess.Popen(
                [*command, f"for n in range(10): pay(by={writer}, n=n)"], stdin=subprocess.DEVNULL
            )
            for writer in range(4)
        ]
        assert [writer.wait() for writer in writers] == [0] * 4
    assert [record["seq"] for record in records(log)] == list(range(1, 2 + 8 * 22))
    logged = sorted(str(record["args"]) for record in records(log, "call"))
    assert logged == sorted(map(str, paid(tmp_path)))
    assert_sound(log)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda log: log.symlink_to(log.parent / "no/folder"), "cannot open it"),
        (lambda log: log.mkdir(), "cannot open it"),
        (os.mkfifo, "not a regular file"),
        (lambda log: log.write_text("my notes\n"), "not an audit log"),
        (lambda log: log.write_text("my notes"), "not an audit log"),
    ],
)
def test_no_program_starts_if_the_log_cannot_be_written(log, make, words):
    make(log)
    shop, before = Shop(), log.lstat().st_size
    with pytest.raises(cloche.ConfigError, match=words):
        run_gated("send('a')", cloche.Gate(shop.tools, audit=log))
    assert (shop.sent, log.lstat().st_size) == ([], before)


@pytest.mark.parametrize(
    ("spoil", "words"), [(os.unlink, "deleted"), (lambda log: os.truncate(log, 0), "cut off")]
)
def test_calls_are_refused_once_the_log_is_spoilt(log, spoil, words):
    shop = Shop()
    gate = cloche.Gate([*shop.tools, cloche.tool(lambda: spoil(log), name="spoil")], audit=log)
    result = run_gated("send('a'); spoil(); attempt(send, 'b'); lookup('c')", gate)
    assert (statuses(result), shop.sent) == (["done", "done", "refused", "refused"], ["a"])
    assert "the audit log cannot be written" in result.error.message
    assert any("not fully recorded" in note and words in note for note in result.notes)


def test_calls_are_refused_once_the_disk_is_full(tmp_path):
    (tmp_path / "small").mkdir()
    steps = 'mount -t tmpfs -o size=32k none small && "$@"; cp small/* .'
    code = ATTEMPT + "for n in range(30): attempt(pay, n=n, note='x' * 2000)"
    private = ["unshare", "--mount"]
    if os.geteuid():
        private += ["--map-current-user", "--keep-caps"]
    run = [BINARY, "run", "--json", configure(tmp_path, audit="small/log"), "-c", code]
    done = subprocess.run(
        [*private, "sh", "-c", steps, "-", *run], cwd=tmp_path, input=b"", capture_output=True
    )
    assert done.stdout, done.stderr
    result, made = json.loads(done.stdout), len(paid(tmp_path))
    assert 0 < made < 30 and "No space left" in result["notes"][-1]
    assert [call["status"] for call in result["calls"]] == ["done"] * made + ["refused"] * (
        30 - made
    )
    assert [record["args"] for record in records(tmp_path / "log", "call")] == paid(tmp_path)
    assert_sound(tmp_path / "log")


def test_huge_arguments_are_abridged_and_hide_no_small_one(log):
    gate = cloche.Gate([cloche.tool(lambda **args: len(args), name="post")], audit=log)
    run_gated(
        "post(body='x' * 2**21, to='a'); post(**{str(n): 'x' * 2**15 for n in range(40)})", gate
    )
    padded, many = (record["args"] for record in records(log, "call"))
    body = b'"' + b"x" * 2**21 + b'"'
    omitted = {"$cloche": "omitted", "bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()}
    assert padded == {"body": omitted, "to": "a"}
    assert many["$cloche"] == "omitted" and log.stat().st_size < 10_000


def test_the_log_and_audit_show_are_inert(log):
    nasty = "a\x1b[2K\r\x9b\u202e\x00\nb é"
    result = run_gated(f"send({nasty!a})  # \u202e\x1b", cloche.Gate(Shop().tools, audit=log))
    assert records(log, "call")[0]["args"] == {"to": nasty}
    assert log.read_text().replace("\n", "").isprintable()
    with log.open("a") as file:
        file.write('{"event":"\u202e\x9b","\u2066":1}\n\x1b[2J\n')
    lines = cli("audit", "show", log).stdout.decode().split("\n")[:-1]
    assert len(lines) == 7 and "".join(lines).isprintable()
    assert f" {result.id} call send " in lines[2] and "line 7 is not a whole record" in lines[6]


@pytest.mark.once
def test_every_effect_is_in_a_log_that_verifies_whenever_the_engine_is_killed(tmp_path, log):
    rng, flag = random.Random(3), configure(tmp_path, audit=log.name)
    effects = tmp_path / "paid"
    effects.touch()
    for attempt in range(200):
        code = f"for n in range(10**6): pay(attempt={attempt}, n=n, note='x' * (n % 3 * 3000))"
        size = effects.stat().st_size
        with subprocess.Popen(
            [BINARY, "run", flag, "-c", code], stdin=subprocess.DEVNULL
        ) as engine:
            try:
                if attempt % 4 != 3:  # the rest are killed as they start
                    wait_until(lambda size=size: effects.stat().st_size > size, 60)
                time.sleep(rng.uniform(0, 0.03))
            finally:
                engine.send_signal(signal.SIGKILL)
        assert_sound(log)
    assert cli("run", flag, "-c", "").returncode == 0
    assert_sound(log)
    logged = {(each["args"]["attempt"], each["args"]["n"]) for each in records(log, "call")}
    happened = re.findall(r'"attempt":(\d+),"n":(\d+),', effects.read_text())
    assert len(happened) >= 150 and {(int(a), int(n)) for a, n in happened} <= logged
