"""The network's own tests, on every kind of sandbox. Those of its rules run only in `make test`."""

# ruff: noqa: F401, F811

import pytest

from egress.test_network import (
    test_a_connection_lasts_between_turns_and_is_recorded_as_the_run_that_made_it,
    test_a_reset_does_not_look_like_the_end,
    test_an_allowed_host_is_reached_with_verified_tls,
    test_another_name_fails_to_resolve_and_the_note_names_the_option,
    test_bytes_pass_unchanged_both_ways_and_are_counted,
    test_port_443_takes_only_tls_for_the_allowed_name,
    test_stalled_transfers_hold_up_neither_output_nor_tool_calls,
    test_the_hosts_own_address_leads_nowhere,
    test_what_is_sent_just_before_the_program_ends_arrives,
)
from egress.test_network_clients import fetch
from egress.test_network_gateways import (
    site,
    test_events_arrive_as_they_are_sent,
    test_the_secret_is_nowhere_even_if_the_server_repeats_it,
)
from support.mock_network import authority, net


@pytest.fixture(scope="module")
def backend(backend):
    return backend.options


@pytest.mark.parametrize("client", ["curl", "node"])
def test_a_client_works_behind_a_proxy_with_a_private_ca(net, client):
    site, proxy = net.serve(tls=True), net.proxy()
    proxy.routes["pkgs.test:443"] = site.port
    result = fetch(net, client, "https://pkgs.test/", allow_hosts=["pkgs.test"], extra_hosts={})
    assert result.stdout.strip() == "hello", str(result)
