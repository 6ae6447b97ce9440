import pytest
from deepagents import create_deep_agent
from langchain_openai import ChatOpenAI
from langchain_tests.integration_tests import SandboxIntegrationTests

from cloche.deepagents import ClocheSandbox
from support.mock_llm import ToolCall


class TestTheStandardSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with ClocheSandbox() as backend:
            yield backend


def test_a_deep_agent_writes_a_file_and_runs_it(server):
    server.say(
        ToolCall("write_file", {"file_path": "/workspace/a.py", "content": "print(6 * 7)"}),
        ToolCall("execute", {"command": "python3 a.py"}),
        lambda seen: f"It printed {seen.last}",
    )
    with ClocheSandbox() as backend:
        agent = create_deep_agent(ChatOpenAI(model="m", base_url=server.url), backend=backend)
        state = agent.invoke({"messages": [{"role": "user", "content": "Multiply."}]})
    assert state["messages"][-1].content.startswith("It printed 42")


def test_a_limit_is_named_in_the_output():
    with ClocheSandbox(output_limit=100) as backend:
        late = backend.execute("echo a; echo b >&2; echo c; sleep 600", timeout=1)
        assert (late.exit_code, late.output[:6]) == (124, "a\nb\nc\n")
        assert "stopped by its timeout" in late.output
        assert backend.execute("seq 1000").truncated
