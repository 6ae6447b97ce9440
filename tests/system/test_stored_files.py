"""Files that an earlier Cloche wrote or read still open.

Those in tests/data/b3fd389 were made by that commit, with tests/data/make_samples.py.
"""

import json
import pickle
import shutil

import pytest

import cloche
from support.common import ROOT, cli, cli_json
from support.gate import Shop, paid, records, run_gated, statuses
from support.mcp_client import read_lines

DATA = ROOT / "tests/data"


@pytest.fixture(autouse=True)
def variables(private_audit_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("CLOCHE_AUDIT_KEY", "the key of a test")
    monkeypatch.setenv("REGION", "eu")


@pytest.fixture
def stored(tmp_path):
    """A config, beside the files that one run with it has left."""
    folder = shutil.copytree(DATA / "b3fd389", tmp_path / "stored")
    for name in ("workspace", "inputs"):
        (folder / name).mkdir()
    return folder


def run_with(stored, code):
    return cli_json("run", "--config", stored / "config.json", "-c", code)


def verified(log):
    done = cli("audit", "verify", log)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode().removeprefix(f"{log}: ").strip()


def test_a_config_means_what_it_did(stored):
    old = records(stored / "audit.jsonl")[1:]
    [logged] = read_lines(stored / "runs.jsonl")
    result = run_with(stored, logged["code"].replace("[redacted]", "hunter2"))
    assert result["stdout"] == logged["stdout"] == "eu ${REGION} 1.25 paid\n"
    assert paid(stored) == [{"cents": 500, "password": "hunter2"}]
    new = records(stored / "audit.jsonl")[1 + len(old) :]
    keys = ("event", "labels", "tool", "args", "status", "decision")
    assert [[*map(each.get, keys)] for each in new] == [[*map(each.get, keys)] for each in old]


def test_an_audit_log_verifies_and_is_continued(stored):
    log = stored / "audit.jsonl"
    assert verified(log) == "ok, 9 records"
    assert len(cli("audit", "show", log).stdout.splitlines()) == 9
    run_with(stored, "rate()")
    assert verified(log) == "ok, 13 records"


def test_an_audit_logs_head_still_shows_that_its_end_was_cut_off(stored):
    log = stored / "audit.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-1]))
    done = cli("audit", "verify", log)
    assert done.returncode == 1 and b"record 9 was cut off" in done.stdout + done.stderr


def test_a_days_counts_are_kept_and_added_to(stored):
    """Those of an earlier day would count as zero, so the sample is moved to a day yet to end."""
    path = stored / "state.json"
    path.write_text(path.read_text().replace(json.loads(path.read_text())["day"], "9999-12-31"))
    assert run_with(stored, "pay(1); pay(2)")["status"] == "budget"
    assert paid(stored) == [{"cents": 1}]
    used = json.loads(path.read_text())["used"]
    assert (used["runs"], used["calls"], used["cost_billionths"]) == (2, 3, 6 * 10**9)
    assert used["per_tool"] == {"rate": 1, "pay": 2}


def test_a_log_file_is_appended_to_in_the_same_format(stored):
    path = stored / "runs.jsonl"
    before = path.read_bytes()
    result = run_with(stored, "print(1)")
    old, new = read_lines(path)
    assert path.read_bytes().startswith(before)
    assert (new["v"], new["run"], new["stdout"]) == (old["v"], result["id"], "1\n")
    assert {key: type(new[key]) for key in old} == {key: type(old[key]) for key in old}


def test_a_pickled_result_is_read_and_resumed_and_repeats_no_effect(stored):
    sent = []

    def send(to: str, weight: float = 1):
        sent.append(to)

    old = pickle.loads((stored / "result.pickle").read_bytes())
    assert (old.status, old.stdout, old.error.type) == ("error", "sending\n", "ZeroDivisionError")
    assert old.to_dict()["displays"] == [{"text/plain": "7"}] and "done: send" in str(old)
    result = cloche.run("[send('a'), send('b', 0.1), send('c')]", tools=[send], resume=old)
    assert statuses(result) == ["replayed", "replayed", "done"]
    assert result.value == ["sent to a", "sent to b", None] and sent == ["c"]


def test_an_older_audit_log_of_version_1_verifies_and_is_continued(tmp_path):
    log = tmp_path / "log"
    shutil.copyfile(DATA / "audit-v1.jsonl", log)
    shutil.copyfile(DATA / "audit-v1.jsonl.head", tmp_path / "log.head")
    assert verified(log) == "ok, 7 records"
    assert run_gated("send('a'); send('b')", cloche.Gate(Shop().tools, audit=log)).status == "ok"
    assert verified(log) == "ok, 13 records"


def test_a_result_that_was_pickled_with_a_journal_of_version_1_is_resumed():
    made = []

    def send(to: str, weight: float = 1):
        made.append(to)

    def transfer(amount: str):
        made.append(amount)

    old = pickle.loads((DATA / "result-v1.pickle").read_bytes())
    assert 'done: send {"to":"b","weight":0.1}\noutcome unknown:\n  unknown: transfer ' in str(old)
    gate = cloche.Gate([send, transfer], budget={"calls": 4})
    code = """
    doubtful = attempt(send, 'a', weight=1)
    doubtful, send('a'), send('b', 0.1), attempt(transfer, '12.50'), send('c'), attempt(send, 'd')
    """
    result = run_gated(code, gate, resume=old)
    assert result.value == [
        "ToolDenied",
        "sent to a",
        "sent to b",
        "ToolDenied",
        None,
        "BudgetExceeded",
    ]
    assert statuses(run_gated("send('b', 0.1); send('c')", gate, resume=old)) == ["replayed"] * 2
    assert made == ["c"]
