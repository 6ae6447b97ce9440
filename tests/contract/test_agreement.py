"""Cases that a front with its own copy of an operation would be likely to get wrong.

Each asserts the safer or more useful of the behaviours that are possible.
"""

import tempfile

import pytest

from contract.drivers import Http, McpStdio, Sdk, SdkAgent, having, needs, only, refusal
from support.mcp_client import mock_entry
from support.wheels import make_wheel

for_a_model = only(*having("text_for_model"), SdkAgent)


@needs("install")
def test_wheels_are_not_kept_where_the_sandbox_can_swap_them(
    connect, wheels, tmp_path, monkeypatch
):
    (workspace := tmp_path / "workspace").mkdir()
    monkeypatch.setenv("TMPDIR", str(workspace))
    monkeypatch.setattr(tempfile, "tempdir", None)  # so that Python reads the variable again
    front = connect(allow_packages=["*"], workspace=workspace)
    assert "could write the folder for wheels" in refusal(front.install, front.open(), "plain")


@needs("install")
def test_the_number_and_the_length_of_requirements_are_limited(connect, wheels):
    front = connect(allow_packages=["*"])
    box = front.open()
    assert "100" in refusal(front.install, box, *["plain"] * 101)
    assert "is not a package's name" in refusal(front.install, box, "a" * 201)


@pytest.mark.slow
@needs("install")
def test_installs_at_the_same_time_all_arrive(connect, wheels):
    front = connect(allow_packages=["*"])
    box = front.open()
    make_wheel(wheels, "other")
    for each in [front.in_background(front.install, box, name) for name in ("plain", "other")]:
        each.result()
    assert front.run("import other, plain", box).status == "ok"


@pytest.mark.slow
@needs("install")
def test_an_install_neither_uses_nor_removes_a_programs_files(connect, wheels):
    front = connect(allow_packages=["*"])
    box = front.open()
    planted = make_wheel(wheels.parent, "plain", "9.0")
    front.write(box, f"/tmp/.wheels/{planted.name}", planted.read_bytes())
    front.install(box, "plain")
    assert front.run("import plain; plain.version", box).value == "1.0"
    assert front.list(box, "/tmp/.wheels") == [planted.name]


@needs("list")
def test_a_listing_is_sorted(front, box):
    for path in ("b", "d/b", "d/c", "d/a", "a", "c"):
        front.write(box, path, b"")
    assert front.list(box) == ["a", "b", "c", "d"]
    assert front.list(box, recursive=True) == ["a", "b", "c", "d/a", "d/b", "d/c"]


@only(Sdk, McpStdio, Http)
def test_resuming_a_turn_elsewhere_repeats_nothing_of_the_turns_that_repaired_it(front, box):
    """With MCP over HTTP a named sandbox knows of no run but its own."""
    first = front.run("send(to='a'); 1 / 0", box)
    front.run("send(to='a'); send(to='b'); 1 / 0", box)
    front.resume(first.id, "send(to='a'); send(to='b')", front.open())
    assert front.config.effects("send") == [{"to": "a"}, {"to": "b"}]


@needs("open")
def test_the_next_run_has_a_tool_that_an_mcp_server_has_added(connect, tmp_path):
    front = connect(servers={"m": mock_entry(tmp_path / "received")})
    box = front.open()
    assert front.run("m.grow(name='ledger')", box).status == "ok"
    assert front.run("m.ledger()", box).status == "ok"


@for_a_model
def test_a_model_reads_the_text_of_a_display(front):
    assert "4200" in front.text_for_model("display(60 * 70); 1 / 0")


@needs("text_for_model")
def test_a_model_reads_a_value_of_several_lines_as_it_is(front):
    assert "  a  b\n0 1  2" in front.text_for_model(r"'  a  b\n0 1  2'")


@for_a_model
def test_a_model_reads_the_first_line_of_output_with_its_indent(front):
    assert "\n  a  b\n0 1  2" in front.text_for_model(r"print('  a  b\n0 1  2'); 1 / 0")


@for_a_model
def test_a_model_reads_a_traceback_that_did_not_reach_stderr(front):
    code = "import io, os, sys; os.write(2, b'a warning'); sys.stderr = io.StringIO(); 1 / 0"
    assert "ZeroDivisionError" in front.text_for_model(code)


@for_a_model
def test_a_model_reads_an_effects_arguments_whole_so_that_it_can_repeat_them(front):
    assert "x" * 1000 in front.text_for_model("send(to='x' * 1000); 1 / 0")
