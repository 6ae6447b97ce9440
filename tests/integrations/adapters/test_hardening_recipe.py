"""examples/hardened_autogen.py, with the image of its Dockerfile and with none."""

import ast
import subprocess
import sys
import uuid

import hardened_autogen
import pytest
from autogen_ext.models.openai import OpenAIChatCompletionClient

from support.common import ROOT, SDK_ENV
from support.images import base_image
from support.mock_llm import MockLLM, Raw, ToolCall

POST = "from urllib.request import urlopen; urlopen('http://{}/data', b'{{}}').read()"


@pytest.fixture(scope="module")
def image():
    name = f"cloche-test-recipe:{uuid.uuid4().hex}"
    build = ["docker", "build", "--network=none", f"--build-arg=BASE={base_image()}", "-t", name]
    with open(ROOT / "examples/hardened.Dockerfile") as dockerfile:
        subprocess.run([*build, "-"], stdin=dockerfile, check=True)
    yield name
    subprocess.run(["docker", "image", "rm", "--force", name], check=True)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/data.csv").write_text("3\n4\n")
    (tmp_path / "secret").write_text("of the host")
    return tmp_path / "project"


@pytest.mark.parametrize("has_image", [True, False])
async def test_the_whole_recipe(server, project, has_image, request, monkeypatch, capsys):
    monkeypatch.setenv("PROXY_KEY", "key-of-the-proxy")
    with MockLLM() as proxy:
        proxy.say(Raw(200, "from the proxy"))
        codes = {
            "first": "total = sum(map(int, open('data.csv')))",
            "persistent": "total",
            "who": "import os; os.getuid() > 0, *map(os.getenv, ['ANALYSIS_IMAGE', 'PROXY_KEY'])",
            "host file": f"open('{project.parent}/secret').read()",
            "write": "open('data.csv', 'w')",
            "noexec": "import shutil, subprocess; subprocess.run(shutil.copy('/bin/true', '/tmp'))",
            "network": POST.format(f"other.test:{proxy.server_port}"),
            "gateway": POST.format("egress-proxy:8080"),
            "disk": "with open('/tmp/a', 'wb') as file: file.write(bytes(101 << 20))",
            "memory": "os.remove('/tmp/a'); hog = b'x' * 600_000_000",
            "after": "print('alive')",
        }
        server.say(*(ToolCall("CodeExecutor", {"code": code}) for code in codes.values()))
        executor = hardened_autogen.make_executor(
            request.getfixturevalue("image") if has_image else None,
            str(project),
            proxy.url,
            extra_hosts={"other.test": "127.0.0.1"},
        )
        model = OpenAIChatCompletionClient(model="gpt-4o-2024-08-06", base_url=server.url)
        await hardened_autogen.converse(executor, model, list(codes))
        await model.close()
    lines = capsys.readouterr().out.splitlines()
    said = {task: ast.literal_eval(lines[lines.index(task) + 1].strip()) for task in codes}
    for task, words in {
        "persistent": "7\n",
        "who": "[True, '1', None]" if has_image else "[True, None, None]",
        "host file": "No such file or directory",
        "write": "Read-only file system",
        "noexec": "Permission denied",
        "network": "allow_hosts",
        "gateway": "from the proxy",
        "disk": "disk_limit is 100",
        "memory": "out of memory: memory_limit is 512",
        "after": "alive",
    }.items():
        assert words in said[task], task
    [seen] = proxy.seen
    assert (seen.path, seen.headers["authorization"]) == ("/v1/data", "Bearer key-of-the-proxy")
    assert any(line.startswith("stats:") and "peak_memory_bytes" in line for line in lines)
    logged = {record["code"]: record for record in executor.logs()}
    assert logged[codes["memory"]]["status"] == "memory"
    assert logged[codes["after"]]["stdout"] == "alive\n"
    assert [each.name for each in project.iterdir()] == ["data.csv"]


def test_the_example_as_a_command(server, project):
    server.say(ToolCall("CodeExecutor", {"code": "open('data.csv').read().split()"}))
    done = subprocess.run(
        [
            sys.executable,
            hardened_autogen.__file__,
            f"--project={project}",
            f"--proxy={server.url}",
            "Read it.",
        ],
        env={**SDK_ENV, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "sk-of-the-tests"},
        capture_output=True,
        text=True,
    )
    assert "['3', '4']" in done.stdout, done.stderr
    assert "analysis ok" in done.stdout
