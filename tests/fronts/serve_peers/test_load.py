"""Many clients at once."""

import contextlib
import http.client
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.common import wait_until
from support.server import TOKEN, Server

CLIENTS, RUNS = 64, 10_000
# By then the server has filled all that it keeps of past runs.
SETTLED = 5_000
CODE = "import os; n = input(); print(n, os.listdir()); open(n, 'w'); {}"


def make_runs(server, numbers):
    """Return the runs' ids, having checked that each result is its own request's."""
    ids = []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        for n in numbers:
            body = json.dumps({"code": CODE.format(n), "stdin": str(n)})
            connection.request("POST", f"/t/{TOKEN}/v1/run", body)
            result = json.load(connection.getresponse())
            assert (result.get("value"), result.get("stdout")) == (n, f"{n} []\n"), result
            ids.append(result["id"])
    return ids


def resident_kib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1])


def run_on_all_clients(server, numbers):
    shares = [numbers[client::CLIENTS] for client in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS) as clients:
        return set().union(*clients.map(make_runs, [server] * CLIENTS, shares))


def assert_all_ended(server, ids, count):
    assert len(ids) == server.metrics()['cloche_runs_total{status="ok"}'] == count
    wait_until(lambda: len(os.listdir(f"/proc/{server.process.pid}/fd")) < 200)


def test_no_result_is_wrong_lost_or_crossed():
    with Server() as server:
        assert_all_ended(server, run_on_all_clients(server, range(5 * CLIENTS)), 5 * CLIENTS)


@pytest.mark.long
@pytest.mark.timeout(900)
def test_memory_is_flat_over_10000_runs(record_testsuite_property):
    ids, memory = set(), []
    with Server() as server:
        for numbers in (range(SETTLED), range(SETTLED, RUNS)):
            ids |= run_on_all_clients(server, numbers)
            memory.append(resident_kib(server))
        record_testsuite_property("resident_kib", memory)
        assert memory[1] - memory[0] < 3 * 1024
        assert_all_ended(server, ids, RUNS)
