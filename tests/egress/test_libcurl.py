"""What Cloche asks of the system's libcurl, and what it does when that is refused."""

import os
import subprocess

import pytest

from support.common import cli
from support.mock_network import LOOPBACK, Server, Site


@pytest.mark.parametrize(
    ("function", "message"),
    [("curl_global_init", b"libcurl cannot start"), ("curl_easy_setopt", b"needs 7.59")],
)
def test_a_libcurl_that_refuses_is_named_and_nothing_is_sent(function, message, tmp_path):
    # All its other functions are those of the build that git brings.
    build = ["cc", "-xc", "-", "-shared", "-Wl,--no-as-needed", "-l:libcurl-gnutls.so.4", "-o"]
    source = f"int {function}(void) {{ return 48; }}"
    subprocess.run([*build, tmp_path / "libcurl.so.4"], input=source.encode(), check=True)
    env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "CLOCHE_TOKEN": "t"}
    with Server(Site) as site:
        done = cli("ps", f"--url=http://{LOOPBACK}:{site.port}", env=env)
    assert message in done.stderr and site.accepted == 0


def test_no_protocol_but_http_is_spoken():
    with Server(lambda *unused: None) as site:
        done = cli("ps", f"--url=gopher://{LOOPBACK}:{site.port}/t/token")
    assert b'Protocol "gopher"' in done.stderr and site.accepted == 0
