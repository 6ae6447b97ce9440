import asyncio
import socket

import pytest
from autogen_agentchat.agents import ApprovalResponse, CodeExecutorAgent
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeExecutor, with_requirements
from autogen_ext.models.openai import OpenAIChatCompletionClient

import cloche
from cloche.autogen import ClocheCodeExecutor
from support.mock_llm import program


async def run(executor, *codes, language="python", token=None):
    blocks = [CodeBlock(code, language) for code in codes]
    return await executor.execute_code_blocks(blocks, token or CancellationToken())


async def test_a_code_executor_agent_finishes_a_task_after_a_mistake(server):
    server.say(
        program("print(6 / 0)"),
        '{"retry": true, "reason": "a slip"}',
        program("print(6 * 7)"),
        lambda seen: f"I found: {seen.last}",
    )
    model = OpenAIChatCompletionClient(model="gpt-4o-2024-08-06", base_url=server.url)
    async with ClocheCodeExecutor() as executor:
        agent = CodeExecutorAgent(
            "coder",
            executor,
            model_client=model,
            max_retries_on_error=1,
            approval_func=lambda request: ApprovalResponse(approved=True, reason="sealed"),
        )
        result = await agent.run(task="Six times seven?")
    await model.close()
    assert result.messages[-1].content == "I found: 42\n"
    assert "ZeroDivisionError" in str(server.seen[1].body)


async def test_blocks_are_saved_and_run_in_order_until_one_fails(tmp_path):
    first = "# filename: lib/a.py\nimport os\nfor n in 1, 2, 1: os.write(n, b'%d\\xff' % n)"
    async with ClocheCodeExecutor(work_dir=tmp_path) as executor:
        result = await run(executor, first, "import sys; sys.exit(3)", "print('never')")
        assert (result.exit_code, result.output) == (3, "1\ufffd2\ufffd1\ufffd")
        assert result.code_file == str(tmp_path / "lib/a.py")
        assert (await run(executor, "a = 1", "a")).output.endswith("'a' is not defined\n")
        assert (await run(executor, "ls lib", language="Bash")).output == "a.py\n"
        with pytest.raises(ValueError, match="Unsupported language"):
            await run(executor, "1", language="../a")
    assert (tmp_path / "lib/a.py").read_text() == first
    assert len(list(tmp_path.glob("tmp_code_*.python"))) == 3


async def test_a_block_is_never_saved_outside_the_folder(tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("mine")
    async with ClocheCodeExecutor(work_dir=tmp_path / "work") as executor:
        for name in ("../outside", outside):
            result = await run(executor, f"# filename: {name}\n1")
            assert (result.exit_code, result.output) == (1, "Filename is not in the workspace")
        await run(executor, f"ln -s {outside} link.py", language="sh")
        assert (await run(executor, "# filename: link.py\n1")).exit_code == 1
    assert outside.read_text() == "mine"


@pytest.mark.parametrize("stateful", [False, True])
async def test_a_timeout_keeps_the_output_and_a_cancel_ends_the_block(stateful):
    token, loop = CancellationToken(), asyncio.get_running_loop()
    stop = cloche.tool(lambda: loop.call_soon_threadsafe(token.cancel) and None, name="stop")
    async with ClocheCodeExecutor(timeout=2, stateful=stateful, tools=[stop]) as executor:
        late = await run(executor, "import time; print('begun'); time.sleep(600)")
        assert late.exit_code == 124
        assert late.output.startswith("begun\n") and late.output.endswith("\n Timeout")
        cancelled = await run(executor, "import time; stop(); time.sleep(600)", token=token)
        assert (cancelled.exit_code, cancelled.output) == (1, "Code execution was cancelled.")
        assert (await run(executor, "print(1)")).output == "1\n"


async def test_variables_last_until_a_restart_which_initialises_again():
    async with ClocheCodeExecutor(stateful=True, init_command="echo x >> began") as executor:
        assert (await run(executor, "n = 41", "n + 1")).output == "42\n"
        await executor.restart()
        assert "NameError" in (await run(executor, "n")).output
        assert (executor.work_dir / "began").read_text() == "x\nx\n"
    with pytest.raises(ValueError, match="init_command failed"):
        await ClocheCodeExecutor(init_command="exit 3").start()


@with_requirements(global_imports=["math"])
def root(n: float) -> float:
    return math.sqrt(n)  # noqa: F821


@pytest.mark.parametrize("mode", ["rw", "ro"])
@pytest.mark.parametrize("stateful", [False, True])
async def test_functions_and_the_projects_modules_can_be_imported(tmp_path, mode, stateful):
    (tmp_path / "own.py").write_text("N = 16")
    volumes = {tmp_path: {"bind": "/workspace", "mode": mode}}
    keywords = {"extra_volumes": volumes, "stateful": stateful, "delete_tmp_files": True}
    async with ClocheCodeExecutor(functions=[root], **keywords) as executor:
        result = await run(executor, "import functions, own; print(functions.root(own.N))")
    assert result.output == "4.0\n"
    left = {each.name for each in tmp_path.iterdir()}
    assert left == ({"own.py", "functions.py"} if mode == "rw" else {"own.py"})


@pytest.mark.parametrize("mode", ["rw", "ro"])
async def test_a_block_can_make_room_on_a_full_disk(tmp_path, mode):
    async with ClocheCodeExecutor(workspace=f"{tmp_path}:{mode}", disk_limit="1M") as executor:
        filling = "head -c 2000000 /dev/zero > /tmp/a"
        assert "disk_limit is 1 MiB" in (await run(executor, filling, language="sh")).output
        long_block = "import os; os.remove('/tmp/a'); print('room')" + " " * 20_000
        assert (await run(executor, long_block)).output.startswith("room\n")


async def test_an_approver_sees_the_block_and_a_model_is_told_of_the_tools():
    asked = []

    @cloche.tool(irreversible=True)
    def refund(order: str) -> str:
        return "refunded"

    gate = cloche.Gate([refund], approver=lambda request: not asked.append(request))
    async with ClocheCodeExecutor(gate=gate) as executor:
        tool = executor.as_tool()
        result = await tool.run_json({"code": "final_answer(refund('A1'))"}, CancellationToken())
    assert (result.success, result.output) == (True, "'refunded'\n")
    assert "final_answer(refund('A1'))" in asked[0].code
    assert "refund(order: str) -> str" in tool.schema["description"]


async def test_extra_hosts_resolve_and_open_nothing_of_the_host():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"socket.create_connection(('db.test', {listener.getsockname()[1]}))"
        async with ClocheCodeExecutor(extra_hosts={"db.test": "127.0.0.1"}) as executor:
            result = await run(executor, f"import socket; {connect}")
    assert "ConnectionRefusedError" in result.output


async def test_the_log_keeps_to_its_size_and_count(tmp_path):
    config = {"type": "json-file", "config": {"max-size": "1k", "max-file": "2"}}
    executor = ClocheCodeExecutor(
        container_kwargs={"log_config": config}, log_file=tmp_path / "log"
    )
    async with executor:
        await run(executor, *(f"print({n}, 'x' * 1024)" for n in range(5)), "print('last')")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["log", "log.1"]
    assert [record["stdout"][:4] for record in executor.logs()] == ["4 xx", "last"]
    with pytest.raises(cloche.ConfigError, match="no log is kept"):
        ClocheCodeExecutor().logs()


async def test_a_config_loads_again_and_shows_no_secret(tmp_path):
    gateways = {"api": {"url": "http://127.0.0.1:1", "headers": {"Key": "secret"}}}
    limits = {"container_kwargs": {"pids_limit": 9}, "env": {"A": "b"}, "gateways": gateways}
    dumped = ClocheCodeExecutor(work_dir=tmp_path, stateful=True, **limits).dump_component()
    assert "secret" not in dumped.model_dump_json()
    loaded = CodeExecutor.load_component(dumped)
    assert loaded.dump_component() == dumped
    async with loaded:
        assert (await run(loaded, "import os", "os.environ['A']")).output == "'b'\n"


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("privileged", True, "would weaken"),
        ("cap_add", ["SYS_ADMIN"], "would weaken"),
        ("user", "root", "would weaken"),
        ("user", 0, "would weaken"),
        ("user", "1000:0", "would weaken"),
        ("read_only", False, "would weaken"),
        ("pid_mode", "host", "would weaken"),
        ("security_opt", ["seccomp=unconfined"], "would weaken"),
        ("tmpfs", {"/tmp": "size=1m,exec"}, "exec on /tmp"),
        ("network_mode", "agent-net", 'gateways={"egress-proxy:8080"'),
        ("network_disabled", False, "allow_hosts"),
        ("memswap_limit", "1g", "no swap"),
        ("log_config", {"type": "syslog"}, "json-file"),
        ("volumes", {"/a": "/b"}, "not in the form"),
        ("mem_limt", "1g", "did you mean 'mem_limit'"),
    ],
)
def test_what_would_weaken_the_sandbox_is_refused_by_name(key, value, words):
    with pytest.raises(cloche.ConfigError) as caught:
        ClocheCodeExecutor(container_kwargs={key: value})
    assert key in str(caught.value)
    assert words in str(caught.value)


async def test_so_are_the_executors_own_arguments(tmp_path):
    with pytest.raises(cloche.ConfigError, match="device_requests"):
        ClocheCodeExecutor(device_requests=[{"Count": -1}])
    with pytest.raises(cloche.ConfigError, match="host-gateway is refused"):
        await ClocheCodeExecutor(extra_hosts={"a.test": "host-gateway"}).start()
    with pytest.raises(cloche.ConfigError, match="did you mean 'memory_limit'"):
        await ClocheCodeExecutor(memory_limt="1G").start()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "s"))
        with pytest.raises(cloche.ConfigError, match="is a socket"):
            ClocheCodeExecutor(extra_volumes={tmp_path / "s": {"bind": "/s"}})
