"""Finding the code in a model's reply."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cloche
from support.common import cli

F = "`" * 3
NESTED = f'''<think>Perhaps
{F}python
print("draft")
{F}
</think>
{F}python
doc = """Install:
{F}sh
make
{F}
"""
print(doc.count("`"))
{F}
'''
PRINTS_FIVE = [
    f"{F} python \r\nprint(5)\r\n{F}",
    f'{F}py title="a.py"\nprint(5)\n{F}',
    f"{F}\nprint(5)\n{F}",
    f"1. Run:\n   {F}Python3\n   print(5)\n   {F}",
    f"1. {F}python\n   print(5)\n   {F}",
    "<code>\nprint(5)\n</code",
    "Thought: easy. <code>\nprint(5)</code>\nDone.",
    "<code>print(5)</code>",
    f"<code>\n{F}python\nprint(5)\n{F}\n</code>",
    f"{F}python\nprint(5)\n",
    f"{F}python\nprint(5){F}\nThat is all.",
    f"Run this: {F}python\nprint(5)\n{F}",
    f"{F}python:main.py\nprint(5)\n{F}",
    "~~~python\nprint(5)\n~~~",
    f"{F}python\nprint(5)\n{F}\nIt prints:\n{F}\n5\n{F}",
    f"Try\n{F}python\nprint(4)\n{F}\nno.</think>{F}python\nprint(5)\n{F}",
    f"{F}python\nprint(5)\n{F}\nIt has no `</think>` in it.",
    f"<think>no</think>{F}python\nprint(5)\n{F}",
    f"{F}python\nprint(5)\n{F}\n<think>or\n{F}python\nprint(4)\n{F}",
    f"{F}markdown\n{F}python\nprint(4)\n{F}\n{F}\n{F}python\nprint(5)\n{F}",
]
HAS_NO_CODE = [
    f'{F}json\n{{"a": 5}}\n{F}',
    f"{F}text\n5\n{F}",
    f"{F}python\n\n{F}",
    f"Say {F}print(5){F} or <code>print(5)</code> to it.",
    f"`{F}text\n{F}python\nprint(5)\n{F}\n`{F}",
    "",
]


def blocks(reply, **keywords):
    return [(each.language, each.code) for each in cloche.extract_code(reply, **keywords)]


@pytest.mark.parametrize("reply", PRINTS_FIVE)
def test_odd_fences_are_read(reply):
    assert blocks(reply) == [("python", "print(5)\n")]


@pytest.mark.parametrize("reply", HAS_NO_CODE)
def test_what_is_not_code_is_not_run(reply):
    assert blocks(reply) == []
    done = cli("run", "--reply", "-", stdin=reply.encode())
    assert (done.returncode, done.stdout) == (125, b"")
    assert b"no block of code" in done.stderr


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", f"a = '''\n{F}\nb\n{F}\n'''\n"),
        ("python", f"a = '\"\"\"'  # ''' {F}\nb = '{F}'\n# {F}\n"),
        ("python", f'a = """\\"""\n{F}\n"""\n'),
        ("python", "a = '<think>'\nb = '''\n</think>\n'''\n"),
        ("bash", f"cat <<'END' > a.md\n{F}\nmake\n{F}\nEND\necho $((1 << 2))\n"),
        ("javascript", f"/*\n    {F}\n*/\n"),
    ],
)
def test_a_fence_within_the_code_does_not_end_it(language, code):
    assert blocks(f"{F}{language}\n{code}{F}\nAnd so on.") == [(language, code)]


def test_a_string_that_is_never_closed_does_not_swallow_the_rest():
    reply = f"{F}python\na = '''\n{F}\nOr:\n{F}sh\nls\n{F}"
    assert blocks(reply) == [("python", "a = '''\n"), ("sh", "ls\n")]


def test_an_unclosed_block_is_left_out_of_a_reply_that_was_cut_off():
    reply = f"{F}python\na = 1\n{F}\n{F}python\ndelete(everything"
    assert blocks(reply, cut_off=True) == [("python", "a = 1\n")]


@pytest.mark.parametrize(
    ("reply", "printed"), [(NESTED, b"6\n"), *((each, b"5\n") for each in PRINTS_FIVE[:6])]
)
def test_the_command_runs_a_reply(reply, printed):
    done = cli("run", "--reply", "-", stdin=reply.encode())
    assert (done.returncode, done.stdout, done.stderr) == (0, printed, b"")


def test_the_command_joins_the_blocks_of_one_language_and_says_what_it_left():
    reply = f"{F}bash\necho shell\n{F}\n{F}python\na = 5\n{F}\nThen\n{F}python\nprint(a)\n{F}"
    done = cli("run", "--reply", "-c", reply)
    assert done.stdout == b"5\n"
    assert b"python only: 2 of its 3 blocks" in done.stderr
    assert cli("run", "--reply", "--language=bash", "-c", reply).stdout == b"shell\n"
    assert b"no c code" in cli("run", "--reply", "--language=c", "-c", reply).stderr
    assert cli("run", "--reply", "--language=sh", "-c", f"{F}\necho 5\n{F}").stdout == b"5\n"


@pytest.mark.parametrize("piece", ["<think></think>", f"{F}sh\ncat <<A\n{F}\n", "</think>"])
def test_a_long_reply_that_repeats_itself_is_read_to_its_end(piece):
    assert blocks(piece * 20_000 + f"\n{F}c\nint a;\n{F}")[-1] == ("c", "int a;\n")


PIECES = [F, "~~~", "python", "sh", "\n", "\r\n", " ", "'''", '"', "\\", "<<A", "A", "\0", "#"]
PIECES += ["<code>", "</code", ">", "<think>", "</think>", "é", "1."]


@settings(max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_every_line_of_a_block_is_from_the_reply(reply):
    for block in cloche.extract_code(reply):
        assert block.code.strip(" \r\n")
        assert all(line in reply for line in block.code.split("\n"))
