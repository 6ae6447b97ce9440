"""Compare the throughput of `cloche serve`, under many clients, with that of a local Pool.

Usage: PYTHONPATH=python CLOCHE_BINARY=build/release/src/cloche python3 bench/serve.py [RUNS]
"""

import contextlib
import http.client
import json
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cloche

CLIENTS = 64
ROUNDS = 3
AT_ONCE = 4 * len(os.sched_getaffinity(0))
TOKEN = secrets.token_hex()


@contextlib.contextmanager
def serving() -> Iterator[int]:
    """Start a server, and give its port."""
    flags = ["--listen=127.0.0.1:0", f"--max-runs={AT_ONCE}", f"--python={sys.executable}"]
    with subprocess.Popen(
        [os.environ.get("CLOCHE_BINARY", "cloche"), "serve", *flags],
        env={**os.environ, "CLOCHE_TOKEN": TOKEN},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as server:
        try:
            assert server.stderr
            yield int(server.stderr.readline().rpartition(b":")[2])
        finally:
            server.terminate()


def post_each(port: int, numbers: range) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for number in numbers:
            connection.request("POST", f"/t/{TOKEN}/v1/run", json.dumps({"code": str(number)}))
            assert json.load(connection.getresponse())["value"] == number


def served_rate(runs: int) -> float:
    with serving() as port, ThreadPoolExecutor(CLIENTS) as clients:
        post_each(port, range(AT_ONCE))
        shares = [range(client, runs, CLIENTS) for client in range(CLIENTS)]
        start = time.perf_counter()
        list(clients.map(post_each, [port] * CLIENTS, shares))
        return runs / (time.perf_counter() - start)


def pooled_rate(runs: int) -> float:
    with cloche.Pool(size=AT_ONCE) as pool:
        list(pool.map(map(str, range(AT_ONCE))))
        start = time.perf_counter()
        assert [result.value for result in pool.map(map(str, range(runs)))] == list(range(runs))
        return runs / (time.perf_counter() - start)


def main(runs: int = 2000) -> None:
    ratios = []
    for _ in range(ROUNDS):
        pooled, served = pooled_rate(runs), served_rate(runs)
        ratios.append(served / pooled)
        print(f"Pool: {pooled:.0f} runs/s   serve, {CLIENTS} clients: {served:.0f} runs/s")
    print(f"serve / Pool: {statistics.median(ratios):.2f} (median of {ROUNDS} rounds of {runs})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
