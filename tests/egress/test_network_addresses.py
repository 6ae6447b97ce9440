"""What the host resolves, and connects to. Each test has a network namespace of its own."""

import json
import os
import subprocess
import sys

import pytest

from support.common import BINARY, SUPPORT_ENV
from support.mock_internet import PRIVATE, PUBLIC
from support.mock_network import LOOPBACK, Proxy

pytestmark = pytest.mark.also_unprivileged

PROXY = f"http://{Proxy.LOGIN}@{LOOPBACK}:3128"
FETCH = """
import urllib.request
def fetch(host):
    try:
        return urllib.request.urlopen(f"http://{{host}}/").read().decode()
    except OSError:
        return None
[fetch(host) for host in {!r}]
"""


@pytest.fixture
def on_mock_internet(tmp_path):
    def run(hosts, flags, zone, routes=()):
        """The result's value has the address at which each host was reached, or None."""
        user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        script = [sys.executable, "-m", "support.mock_internet", tmp_path]
        cloche = [BINARY, "run", "--json", "--host-env", "A=b", *flags.split(), "-"]
        done = subprocess.run(
            ["unshare", *user, "--net", "--mount", *script, *cloche],
            input=json.dumps({"code": FETCH.format(hosts), "zone": zone, "routes": dict(routes)}),
            env=SUPPORT_ENV,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_only_an_allowed_name_reaches_the_resolver(on_mock_internet):
    zone = {"yes.test": [[PUBLIC]], "no.test": [[PUBLIC]]}
    flags = "--allow-host yes.test --allow-host gone.test"
    seen = on_mock_internet(["yes.test", "no.test", "gone.test", PUBLIC], flags, zone)
    assert seen["value"] == [PUBLIC, None, None, None] and seen["accepted"] == 1
    assert seen["asked"] == ["gone.test", "yes.test"]
    assert "the host cannot look up gone.test" in seen["notes"][1]


def test_an_allowed_name_that_resolves_to_a_special_address_is_refused(on_mock_internet):
    answers = [[LOOPBACK], [PRIVATE], ["169.254.1.1"], ["0.0.0.0"], ["::1"], ["fd00::1"]]
    answers += [[f"::ffff:{PRIVATE}"], [PUBLIC, PRIVATE], [PUBLIC, "fe80::1"]]
    zone = {f"n{number}.yes.test": [each] for number, each in enumerate(answers)}
    flags = "--allow-host *.yes.test --gateway llm=http://n1.yes.test"
    seen = on_mock_internet([*zone, "llm"], flags, zone)
    assert seen["value"] == [None] * 10 and seen["accepted"] == 0
    assert ["was refused" in note and "extra_hosts" in note for note in seen["notes"]] == [
        True
    ] * 10
    assert f"n6.yes.test resolves to the private address {PRIVATE};" in seen["notes"][6]


def test_the_address_that_was_checked_is_the_one_connected_to(on_mock_internet):
    zone = {name: [[PUBLIC], [PRIVATE]] for name in ("yes.test", "api.test")}
    flags = "--allow-host yes.test --gateway llm=http://api.test"
    seen = on_mock_internet(["yes.test", "llm", "yes.test", "llm"], flags, zone)
    assert seen["value"] == [PUBLIC, PUBLIC, None, None]


def test_extra_hosts_allows_an_address_or_a_range_for_its_name_alone(on_mock_internet):
    zone = {"in.test": [[PRIVATE]], "out.test": [[LOOPBACK]], "other.test": [[PRIVATE]]}
    flags = f"--allow-host *.test --extra-host pin.test={PRIVATE}"
    flags += " --extra-host in.test=10.0.0.0/8 --extra-host out.test=10.0.0.0/8"
    seen = on_mock_internet(["pin.test", *zone], flags, zone)
    assert seen["value"] == [PRIVATE, PRIVATE, None, None] and "pin.test" not in seen["asked"]


def test_a_full_network_reaches_any_public_host_and_no_private_one(on_mock_internet):
    zone = {"any.test": [[PUBLIC]], "inner.test": [[PRIVATE]]}
    hosts = ["any.test", "any.test:8080", "inner.test", "0x7f.1", "2130706433."]
    seen = on_mock_internet(hosts, "--network full --allow-host *:8080", zone)
    assert seen["value"] == [PUBLIC, PUBLIC, None, None, None]
    assert seen["layers"]["network"] == "full"


def test_a_proxy_is_given_only_checked_addresses_for_names_that_the_program_chose(on_mock_internet):
    zone = {"any.test": [[PUBLIC]], "inner.test": [[PRIVATE]]}
    hosts = ["any.test:8080", "inner.test:8080", "listed.test:8080"]
    routes = {f"{PUBLIC}:8080": 8080, "listed.test:8080": 8080}
    flags = "--network full --allow-host *:8080 --allow-host listed.test:8080"
    seen = on_mock_internet(hosts, f"{flags} --host-env https_proxy={PROXY}", zone, routes)
    assert seen["value"] == [LOOPBACK, None, LOOPBACK]
    assert seen["proxied"] == list(routes) and seen["asked"] == list(zone)


def test_a_resolver_that_is_silent_does_not_outlast_the_timeout(on_mock_internet, monkeypatch):
    monkeypatch.setitem(SUPPORT_ENV, "RES_OPTIONS", "timeout:30 attempts:5")
    seen = on_mock_internet(
        ["slow.test"], "--allow-host slow.test --timeout 1", {"slow.test": "silence"}
    )
    assert seen["status"] == "timeout" and "gave up" in seen["notes"][0]
