"""`log_file` keeps what ran and what it printed."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import cloche
from support.common import cli

FILE_MAX = 10 << 20


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs.jsonl"


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_record_has_the_code_the_output_and_the_outcome(log):
    code = "open('a', 'w'); print('é'); raise ValueError('bad')"
    result = cloche.run(code, log_file=log, labels={"user": "ann"})
    (record,) = records(log)
    assert (record["run"], record["code"], record["labels"]) == (result.id, code, {"user": "ann"})
    assert (record["status"], record["exit_code"], record["files"]) == ("error", 1, ["a"])
    assert (record["stdout"], record["stderr"]) == ("é\n", result.stderr)
    assert record["usage"] == result.usage and record["time"].endswith("Z")
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_each_turn_has_the_sandboxs_labels_and_its_own(log):
    with cloche.Sandbox(log_file=log, labels={"user": "ann"}) as box:
        box.run("1", labels={"step": "1"})
        box.exec(["echo", "a b"])
        box.run("while True: pass", timeout=0.1)
    first, second, third = records(log)
    assert (first["labels"], second["labels"]) == ({"user": "ann", "step": "1"}, {"user": "ann"})
    assert "echo" in json.dumps(second) and third["status"] == "timeout"


def test_the_command_logs_what_it_streams(log):
    done = cli("exec", "--log-file", log, "--label", "job=7", "--", "echo", "hi")
    (record,) = records(log)
    assert (done.stdout, record["stdout"], record["labels"]) == (b"hi\n", "hi\n", {"job": "7"})


def test_output_cannot_forge_a_record_or_steer_a_terminal(log):
    cloche.run(r"""import os; os.write(1, b'\n{"v": 1}\n\x1b[2J\xc2\x9b\xff')""", log_file=log)
    (record,) = records(log)
    assert record["stdout"] == '\n{"v": 1}\n\x1b[2J\x9b\ufffd'
    assert not {"\x1b", "\x9b"} & set(log.read_text())


def test_a_redacted_argument_is_not_in_the_code(log):
    def login(password: str) -> None:
        pass

    code = "word = 'correct horse'; login(password=word)"
    cloche.run(code, gate=cloche.Gate([login], redact=["password"]), log_file=log)
    (record,) = records(log)
    assert record["code"] == code.replace("correct horse", "[redacted]")
    assert "correct horse" not in log.read_text()


def test_a_full_file_is_rotated_and_three_older_ones_are_kept(log):
    for n in range(5):
        with log.open("ab") as file:
            file.truncate(FILE_MAX)
        cloche.run(f"echo {n}", language="sh", log_file=log)
    assert [record["stdout"] for record in records(log)] == ["4\n"]
    older = sorted(log.parent.glob("runs.jsonl.*"))
    firsts = [json.loads(path.read_bytes().partition(b"\n")[0]) for path in older]
    assert [record["stdout"] for record in firsts] == ["3\n", "2\n", "1\n"]


@pytest.mark.once
def test_one_run_cannot_write_more_than_a_file_holds(log):
    code = "echo first; head -c 7M /dev/zero; echo last; head -c 7M /dev/zero >&2"
    result = cloche.run(code, language="sh", log_file=log, output_limit="8M")
    (record,) = records(log)
    assert record["stdout"].replace("\0", "") == "first\nlast\n"
    assert result.dropped_bytes == 0 < record["dropped_bytes"] and log.stat().st_size <= FILE_MAX


def test_writers_in_many_processes_lose_nothing_over_a_rotation(log):
    def write(n):
        code = f"echo {n}; head -c 50000 /dev/zero | tr '\\0' x"
        return cli("run", "--log-file", log, "--language", "sh", "-c", code).returncode

    log.write_text(json.dumps({"stdout": "x" * (FILE_MAX - 300_000)}) + "\n")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write, range(16))) == {0}
    kept = records(log.with_name("runs.jsonl.1"))[1:] + records(log)
    assert sorted(int(record["stdout"].split()[0]) for record in kept) == list(range(16))


def test_a_log_that_a_program_could_rewrite_is_refused(log):
    with pytest.raises(cloche.ConfigError, match="log_file"):
        cloche.run("open('ran', 'w')", workspace=log.parent, log_file=log)
    assert not log.with_name("ran").exists()


def test_a_log_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(cloche.ConfigError, match="log_file: cannot write"):
        cloche.run("1", log_file=tmp_path)
