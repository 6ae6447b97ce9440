"""`cloche serve` with the programs that its users point at it."""

import asyncio
import base64
import subprocess
import sys
from pathlib import Path

import mcp
import pytest
import sandbox_fusion as fusion

from support.common import BINARY, ROOT, cli_json
from support.gate import configure, paid
from support.server import REVIEWER, TOKEN, Server

pytestmark = pytest.mark.filterwarnings("ignore:The `dict` method is deprecated")


@pytest.fixture
def server(tmp_path):
    with Server(configure(tmp_path, ask=["pay"]), "--label=team=a\\b") as running:
        yield running


def test_the_sandbox_fusion_client(server):
    def run(code, language="python", **more):
        request = fusion.RunCodeRequest(code=code, language=language, **more)
        return fusion.run_code(request, endpoint=f"{server.url}/t/{TOKEN}", max_attempts=1)

    good = run("print(int(input()) + 1)", stdin="41")
    assert (good.status, good.run_result.stdout) == (fusion.RunStatus.Success, "42\n")
    assert "ZeroDivisionError" in run("1 / 0").run_result.stderr
    late = run("while True: pass", run_timeout=0.3).run_result
    assert late.status == fusion.CommandRunStatus.TimeLimitExceeded
    content = base64.b64encode(bytes(range(256))).decode()
    assert run("cp a b", "bash", files={"a": content}, fetch_files=["b"]).files == {"b": content}


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_mcp_sdk(server, tmp_path, mode, revision):
    heard = []

    async def hear(progress, total, message):
        if not heard:
            heard.append(message)
            server.decide(server.pending(), approved=True)

    async def converse():
        async with mcp.Client(f"{server.url}/t/{TOKEN}/mcp", mode=mode) as client:
            assert client.protocol_version == revision
            assert "run_code" in [tool.name for tool in (await client.list_tools()).tools]
            box = {"sandbox_id": "mine"}
            await client.call_tool("write_file", {"path": "n", "content": "4100", **box})
            code = "tools.pay(cents=1); int(open('n').read()) + 1"
            return await client.call_tool("run_code", {"code": code, **box}, progress_callback=hear)

    result = asyncio.run(converse())
    assert not result.is_error and "4101" in result.content[0].text
    assert paid(tmp_path) == [{"cents": 1}]


def test_cloches_own_mcp_client(server, tmp_path):
    config = tmp_path / "client.json"
    config.write_text(f'{{"mcpServers": {{"far": {{"url": "{server.url}/t/{TOKEN}/mcp"}}}}}}')
    code = "tools.far.run_code(code='4100 + 1')"
    assert "4101" in cli_json("run", "--config", config, "--allow=far.*", "-c", code)["value"]


def test_promtool_finds_no_fault_in_the_metrics(server):
    server.run("1")
    server.open()
    metrics = server.ask("GET", "/metrics").body
    done = subprocess.run(["promtool", "check", "metrics"], input=metrics, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")
    assert b"cloche_run_duration_seconds_bucket" in metrics


@pytest.mark.parametrize(
    ("token", "which"), [(TOKEN, "--exclude-operation-id"), (REVIEWER, "--include-operation-id")]
)
def test_schemathesis_finds_no_5xx_and_no_undocumented_answer(server, tmp_path, token, which):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    # Without this, following the log would never end.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.follow" = false\n')
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
            *("--header", f"Authorization: Bearer {token}", which, "decide"),
            *("--checks", f"{checks},response_schema_conformance"),
            *("--max-examples=20", "--generation-deterministic", "--suppress-health-check=all"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    codes = [name for name in server.metrics() if name.startswith("cloche_http_responses_total")]
    assert any('code="400"' in name for name in codes)
    assert not any('code="5' in name for name in codes)


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "cloche.service"
    text = (ROOT / "packaging/cloche.service").read_text()
    unit.write_text(text.replace("/usr/local/bin/cloche", BINARY))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
