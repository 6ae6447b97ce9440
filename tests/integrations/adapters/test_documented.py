"""The manual's examples that need a framework, or another package of this suite's."""

from support import manual
from support.mock_llm import ToolCall, program


@manual.runs("docs/guide/frameworks.md", "cloche.autogen")
def test_autogen(example, tmp_path):
    example.check(tmp_path)


@manual.runs("docs/guide/frameworks.md", "cloche.promptise")
def test_promptise(example, tmp_path, server):
    server.say(program("final_answer(refund(invoice_id='INV-3'))"))
    example.check(tmp_path)


@manual.runs("docs/guide/frameworks.md", "cloche.smolagents")
def test_smolagents(example, tmp_path, server):
    server.say("Thought: so.\n<code>\nfinal_answer(4 * price('tea'))\n</code>")
    example.check(tmp_path)


@manual.runs("docs/guide/frameworks.md", "cloche.deepagents")
def test_deepagents(example, tmp_path, server):
    server.say(ToolCall("execute", {"command": "echo $((6 * 7)) > answer.txt"}), "It is written.")
    example.check(tmp_path)


@manual.runs("docs/guide/approvals.md", "standardwebhooks")
def test_a_webhook_service(example, tmp_path):
    example.check(tmp_path, no_proxy="*")
