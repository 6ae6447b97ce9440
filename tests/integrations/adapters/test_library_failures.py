"""The timeouts and lost connections of real client libraries are recognised."""

import asyncio

import aiohttp
import botocore.config
import botocore.session
import grpc
import openai
import psycopg
import pymongo
import pymysql
import pytest
import sqlalchemy
import stripe

from cloche._tools._failures import outcome_of
from support.unreliable_server import ANSWERS, outcome_against


def with_aiohttp(url, timeout):
    async def post():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session:
            response = await session.post(url, raise_for_status=True)
            await response.read()

    asyncio.run(post())


def with_botocore(url, timeout):
    config = botocore.config.Config(read_timeout=timeout, retries={"max_attempts": 0}, proxies={})
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    session = botocore.session.Session()
    session.create_client("sqs", "eu-west-1", endpoint_url=url, config=config, **keys).list_queues()


def with_openai(url, timeout):
    openai.OpenAI(api_key="test", base_url=url, timeout=timeout, max_retries=0).models.list()


def with_stripe(url, timeout):
    options = {"http_client": stripe.RequestsClient(timeout=timeout), "max_network_retries": 0}
    stripe.StripeClient("sk_test", base_addresses={"api": url}, **options).v1.refunds.create()


@pytest.fixture(autouse=True)
def straight_to_loopback(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.mark.parametrize("behaviour", ANSWERS)
@pytest.mark.parametrize("client", [with_aiohttp, with_botocore, with_openai, with_stripe])
def test_http_clients(client, behaviour):
    outcome = outcome_against(
        behaviour, lambda port, wait: client(f"http://127.0.0.1:{port}", wait)
    )
    assert outcome == ("raised" if behaviour == 400 else "lost")


def with_grpc(port, timeout):
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        channel.unary_unary("/bank/Pay")(b"", timeout=timeout)


def with_psycopg(port, timeout):
    psycopg.connect(host="127.0.0.1", port=port, connect_timeout=2)


def with_pymongo(port, timeout):
    with pymongo.MongoClient("127.0.0.1", port, timeoutMS=100) as client:
        client.bank.payments.insert_one({})


def with_pymysql(port, timeout):
    pymysql.connect(host="127.0.0.1", port=port, read_timeout=timeout)


def with_sqlalchemy(port, timeout):
    sqlalchemy.create_engine(f"postgresql+psycopg://127.0.0.1:{port}/?connect_timeout=2").connect()


@pytest.mark.parametrize("behaviour", ["stalls", "hangs up"])
@pytest.mark.parametrize(
    "client", [with_grpc, with_psycopg, with_pymongo, with_pymysql, with_sqlalchemy]
)
def test_other_clients(client, behaviour):
    assert outcome_against(behaviour, client) == "lost"


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (psycopg.errors.AdminShutdown(), "lost"),
        (psycopg.errors.DeadlockDetected(), "raised"),
        (psycopg.errors.UniqueViolation(), "raised"),
        (pymysql.OperationalError(1213, "Deadlock found"), "raised"),
        (sqlalchemy.exc.DBAPIError("", (), KeyError(), connection_invalidated=True), "lost"),
        (sqlalchemy.exc.IntegrityError("", (), psycopg.errors.UniqueViolation()), "raised"),
        (grpc.aio.AioRpcError(grpc.StatusCode.NOT_FOUND, None, None), "raised"),
        (stripe.CardError("declined", None, "card_declined", http_status=402), "raised"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_refusal_by_the_server_is_told_from_a_loss(error, outcome):
    assert outcome_of(error) == outcome
