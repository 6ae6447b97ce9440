"""A tool's exception says whether its effect may have been made."""

import asyncio
import concurrent.futures
import contextlib
import errno
import smtplib
import socket
import sqlite3
import ssl
import subprocess
import sys
import urllib.error
import urllib.request

import httpx
import pytest
import redis
import redis.backoff
import redis.retry
import requests
import urllib3

import cloche
from cloche._tools._failures import outcome_of
from support.common import run
from support.unreliable_server import ANSWERS, outcome_against


def caused(error, **links):
    for name, linked in links.items():
        setattr(error, f"__{name}__", linked)
    return error


class Awkward(Exception):
    @property
    def reason(self):
        raise RuntimeError

    status_code = response = reason


LOST = [
    TimeoutError(),
    ConnectionResetError(),
    BrokenPipeError(),
    OSError(errno.EHOSTUNREACH, "no route"),
    socket.timeout(),
    asyncio.TimeoutError(),
    asyncio.CancelledError(),
    asyncio.IncompleteReadError(b"", 1),
    concurrent.futures.TimeoutError(),
    concurrent.futures.BrokenExecutor(),
    subprocess.TimeoutExpired("pay", 1),
    ssl.SSLEOFError(),
    urllib.error.URLError(TimeoutError()),
    RuntimeError("cannot pay", [ConnectionError()]),
    caused(RuntimeError(), cause=caused(KeyError(), context=TimeoutError())),
    caused(RuntimeError(), context=TimeoutError(), suppress_context=True),
    caused(RuntimeError(), cause=caused(cloche.NotDone(), cause=TimeoutError())),
]
RAISED = [
    ValueError("timeout must be positive"),
    KeyError(500),
    FileNotFoundError(errno.ENOENT, "no file"),
    sqlite3.OperationalError("database is locked"),
    smtplib.SMTPDataError(554, b"refused"),
    subprocess.CalledProcessError(1, "pay"),
    caused(RuntimeError(), cause=cloche.NotDone()),
    Awkward(),
]


@pytest.mark.parametrize("error", LOST, ids=repr)
def test_a_timeout_or_a_lost_connection_anywhere_in_the_chain_is_lost(error):
    assert outcome_of(error) == "lost"


@pytest.mark.parametrize("error", RAISED, ids=repr)
def test_any_other_error_is_only_raised(error):
    assert outcome_of(error) == "raised"


def test_the_tools_own_promise_stands_whatever_caused_it():
    assert outcome_of(caused(cloche.NotDone(), cause=ConnectionRefusedError())) == "not_done"


@pytest.mark.skipif(sys.version_info < (3, 11), reason="exception groups came with Python 3.11")
def test_a_group_is_searched():
    group = ExceptionGroup  # noqa: F821
    assert outcome_of(group("", [KeyError(), group("", [TimeoutError()])])) == "lost"
    assert outcome_of(group("", [cloche.NotDone(), KeyError()])) == "raised"


def test_a_chain_may_be_a_circle():
    first, second = KeyError(), KeyError()
    assert outcome_of(caused(first, cause=caused(second, cause=first))) == "raised"


def with_urllib(url, timeout):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(url, timeout=timeout) as response:
        response.read()


def with_requests(url, timeout):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=timeout).raise_for_status()


def with_httpx(url, timeout):
    httpx.post(url, timeout=timeout, trust_env=False).raise_for_status()


@pytest.mark.parametrize("behaviour", ANSWERS)
@pytest.mark.parametrize("client", [with_urllib, with_requests, with_httpx])
def test_http_clients(client, behaviour):
    outcome = outcome_against(
        behaviour, lambda port, wait: client(f"http://127.0.0.1:{port}", wait)
    )
    assert outcome == ("raised" if behaviour == 400 else "lost")


def with_urllib3(port, timeout):
    with urllib3.HTTPConnectionPool("127.0.0.1", port, timeout=timeout, retries=0) as pool:
        pool.request("POST", "/")


def with_redis(port, timeout):
    once = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
    with redis.Redis("127.0.0.1", port, socket_timeout=timeout, retry=once) as client:
        client.incr("paid")


def with_smtplib(port, timeout):
    with contextlib.closing(smtplib.SMTP(local_hostname="localhost", timeout=timeout)) as client:
        client.connect("127.0.0.1", port)


@pytest.mark.parametrize("behaviour", ["stalls", "hangs up"])
@pytest.mark.parametrize("client", [with_urllib3, with_redis, with_smtplib])
def test_other_clients(client, behaviour):
    assert outcome_against(behaviour, client) == "lost"


@pytest.mark.parametrize(
    ("error", "irreversible", "status"),
    [
        (KeyError(), False, "failed"),
        (KeyError(), True, "unknown"),
        (caused(RuntimeError(), context=httpx.ReadTimeout("")), False, "unknown"),
        (caused(cloche.NotDone(), cause=TimeoutError()), True, "failed"),
    ],
)
def test_the_calls_status_follows(error, irreversible, status):
    def plain():
        raise error

    async def awaited():
        raise error

    for function in (plain, awaited):
        pay = cloche.tool(function, name="pay", irreversible=irreversible)
        result = run("pay()", gate=cloche.Gate([pay], allow=["pay"]))
        assert [call.status for call in result.calls] == [status]
