"""The sandbox as plain functions for a model, and the example of an agent."""

import subprocess
import sys

import pytest

import cloche
from support.common import ROOT, SDK_ENV
from support.mock_llm import MockLLM, program


def functions_of(box):
    return {each.__name__: each for each in cloche.sandbox_tools(box)}


def test_the_functions_share_one_sandbox(box):
    tools = functions_of(box)
    assert tools["list_files"]() == "the folder is empty"
    assert tools["write_file"]("in/a.txt", "3 4") == "wrote 3 characters"
    assert "status: ok" in tools["run_code"]("n = sum(map(int, open('in/a.txt').read().split()))")
    assert "value: 7" in tools["run_code"]("n")
    assert "files: b" in tools["run_shell"]("seq 100000 > b")
    assert tools["list_files"](".") == "b\nin"
    text = tools["read_file"]("b")
    assert text.startswith("1\n2\n") and text.endswith("100000\n") and len(text) < 21_000


def test_a_failure_is_told_and_not_raised(box):
    tools = functions_of(box)
    assert "No such file" in tools["read_file"]("absent")
    assert "unknown language" in tools["run_code"]("1", "cobol")
    assert "allow_packages is not set" in tools["install_packages"](["rich"])


@pytest.mark.parametrize(
    ("package", "is_allowed"),
    [("Some_Lib[a]>=1", True), ("some.lib", True), ("some-lib2", False), ("--pre", False)],
)
def test_only_allowed_packages_are_installed(monkeypatch, package, is_allowed):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with cloche.Sandbox(allow_packages=["some-lib", "types-*"]) as box:
        said = functions_of(box)["install_packages"](["types-a", package])
    assert said.startswith("error") and ("cannot get the wheels" in said) == is_allowed


def test_the_example_answers_and_refunds_nothing_unasked():
    total = """
        paid = [each for each in map(get_invoice, list_invoices()) if each["status"] == "paid"]
        final_answer(round(sum(float(each["amount"]) for each in paid), 2))
    """
    with MockLLM() as server:
        server.say(program("refund('INV-3')"), program(total))
        done = subprocess.run(
            [sys.executable, ROOT / "examples/agent.py", "m", f"--base-url={server.url}"],
            env=SDK_ENV,
            input="",
            capture_output=True,
            text=True,
        )
    assert done.stdout.endswith("ok: '5387.35'\n"), done.stderr
    assert "refund(" not in done.stdout
    assert "ToolDenied" in server.seen[1].last
