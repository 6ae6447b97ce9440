"""The manual's examples do what they show, none is left out, and it agrees with the product."""

import ast
import functools
import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest

import cloche
from support import manual
from support.common import BINARY, ROOT, SUPPORT_ENV, cli
from support.manual import PAGES
from support.mcp_client import Client

pytestmark = pytest.mark.once

BLOCKS = [block for page in PAGES for block in manual.blocks(page)]
MAKE_TARGETS = " ".join(re.findall(r"^([\w -]+):(?!=)", (ROOT / "Makefile").read_text(), re.M))
# Commands that build, install or test Cloche, and so are no examples of its use.
SETTING_UP = re.compile(
    r"""(sudo\ )?(\w+=\S*\ )*(
        make\b | (\S*/)?(pip|pipx|uv\ pip|apt|apt-get|meson)\ install | git\ clone | cd\ \S+$
        | python3\ -m\ venv | \.\ \S+/activate | \.venv/bin/ | (bench|fuzz|scripts|tests|\.ci)/
        | useradd | install\ - | cp\ packaging/ | systemctl | apparmor_parser | ldconfig
    )""",
    re.X,
)


def commands_of(block):
    if block.language == "console":
        text = "\n".join(command for command, _ in block.session)
    else:
        text = re.sub(r"<<(\w+)\n.*?\n\1\n", "\n", block.text, flags=re.S)
    text = re.sub(r"(^| )#.*", "", text.replace("\\\n", ""), flags=re.M)
    return [each.strip() for each in re.split(r"\n|&&|;|\|", text) if each.strip()]


def only_sets_up(block):
    commands = commands_of(block) if block.language in ("sh", "console") else []
    return bool(commands) and all(map(SETTING_UP.match, commands))


def is_plain_text(block):
    """A diagram, a synopsis or sample output, and not an example that lacks its language."""
    is_synopsis = "[options]" in block.text
    code = r"\$ |(cloche|curl|docker|cc|python3?) |import |from \S+ import |#include|cloche\.\w+\("
    looks_like_code = re.search(rf"^({code})|\A\{{", block.text, re.M)
    is_text = block.language in ("", "text") and not block.attribute
    return is_text and (is_synopsis or not looks_like_code)


def runs_here(block):
    is_runnable = block.language in ("python", "console") and not block.attribute
    return is_runnable and block not in CLAIMED and not only_sets_up(block)


CLAIMED = manual.claimed()
EXAMPLES = list(filter(runs_here, BLOCKS))
RUN = {part for each in [*EXAMPLES, *CLAIMED] for part in [each, each.output, *each.files]}


def is_accounted_for(block):
    return block in RUN or only_sets_up(block) or is_plain_text(block)


@pytest.fixture(scope="module")
def doc_hosts(tmp_path_factory):
    """Keywords for Block.check. No example can reach anything but the servers of doc_hosts."""
    own, enter = [], []
    if os.geteuid():
        own, enter = ["--map-current-user", "--keep-caps"], ["--user", "--preserve-credentials"]
    script = [sys.executable, "-m", "support.doc_hosts", tmp_path_factory.mktemp("doc_hosts")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        ["unshare", *own, "--net", "--mount", *script], env=SUPPORT_ENV, **pipes
    ) as it:
        variables = json.loads(it.stdout.readline())
        prefix = ["nsenter", f"--target={it.pid}", *enter, "--net", "--mount", "--wd=."]
        yield {"prefix": prefix, **variables}


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_an_example_prints_what_it_shows(example, tmp_path, doc_hosts):
    example.check(tmp_path, **doc_hosts)


@manual.runs("docs/reference/library.md", "$ cc main.c")
def test_the_c_example(example, tmp_path):
    build = ROOT / "build/release"
    subprocess.run(
        ["meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", tmp_path],
        check=True,
    )
    (description,) = tmp_path.rglob("cloche.pc")
    example.check(
        tmp_path,
        PKG_CONFIG_LIBDIR=str(description.parent),
        PKG_CONFIG_SYSROOT_DIR=str(tmp_path),
        LD_LIBRARY_PATH=str(description.parent.parent),
    )


@manual.runs("docs/guide/mcp.md", '"command": "cloche"')
def test_the_entry_for_an_mcp_client(example):
    entry = json.loads(example.text)["mcpServers"]["cloche"]
    assert [entry["command"], entry["args"][0]] == ["cloche", "mcp"]
    with Client(*entry["args"][1:]) as client:
        client.run("n = 41")
        assert "value: 42" in client.run("n + 1")


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_every_block_is_run_or_is_no_example(page):
    assert [str(each) for each in manual.blocks(page) if not is_accounted_for(each)] == []
    assert not re.search(r"^[ >]*(```|~~~)", manual.FENCE.sub("", page.read_text()), re.M)


@pytest.mark.parametrize(
    ("language", "attribute", "text"),
    [
        ("sh", "", "make build && cloche run a.py\n"),
        ("", "", "cloche run a.py\n"),
        ("text", "", "import cloche\n"),
        ("text", "output", "42\n"),
        ("json", "", "{}\n"),
        ("json", "file=unused.json", "{}\n"),
        ("c", "", "int main(void) {}\n"),
    ],
)
def test_a_block_that_nothing_runs_is_found(language, attribute, text):
    assert not is_accounted_for(manual.Block(PAGES[0], 0, language, attribute, text))


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("python", "print(1)  # 2\n"),
        ("python", "pass\n"),
        ("console", "$ echo a; echo b\na\n"),
        ("console", "$ echo a\n"),
        ("console", "$ false | true\n"),
        ("console", "$ true  # exits with 1\n"),
    ],
)
def test_an_example_that_is_wrong_fails(language, text, tmp_path):
    with pytest.raises(AssertionError):
        replace(BLOCKS[0], line=10**6, language=language, text=text).check(tmp_path)


def test_every_file_in_examples_is_run_by_a_test():
    """Or by an example that is. A docstring or a comment that names it does not count."""

    def named_in(source):
        tree = ast.parse(source)
        prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and id(node) not in prose:
                yield str(node.value).rpartition("/")[2]
            elif isinstance(node, ast.Import):
                yield from (f"{each.name}.py" for each in node.names)

    files = {path.name: path for path in (ROOT / "examples").iterdir() if path.is_file()}
    sources = [each for each in manual.suite_files().values() if "examples/" in each]
    run = {name for source in sources for name in named_in(source)} & set(files)
    run |= {
        name for each in run if each[-3:] == ".py" for name in named_in(files[each].read_text())
    }
    assert set(files) - run == set()


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"`[^`]*`", "", manual.FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / path) if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        assert not anchor or anchor in anchors, f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_the_paths_that_a_page_cites_exist(page):
    """A path may have a glob or the placeholder NAME, or leave off the ending of a C module."""
    folders = "src|tests|python|runners|bench|fuzz|scripts|docs|man|web|packaging|examples"
    cited = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w./*-]*[\w/*]", page.read_text())
    patterns = {path: path.replace("NAME", "*").rstrip("/") for path in cited}
    assert [
        path
        for path, pattern in patterns.items()
        if not any(ROOT.glob(pattern)) and not any(ROOT.glob(f"{pattern}.[ch]"))
    ] == []


def test_the_pages_that_the_source_cites_exist():
    folders = [
        "src",
        "include",
        "python",
        "runners",
        "tests",
        "bench",
        "scripts",
        "packaging",
        "man",
    ]
    sources = [path for each in folders for path in (ROOT / each).rglob("*") if path.is_file()]
    cited = {
        page.decode()
        for path in sources
        if path.suffix != ".pyc"
        for page in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())
    }
    assert cited and [page for page in cited if not (ROOT / page).exists()] == []


@functools.cache
def whole_manual():
    return "\n".join(page.read_text() for page in PAGES)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [str(each.relative_to(ROOT)) for each in ROOT.glob("docs/**/*.md")]
    assert [each for each in pages if f"({each})" not in readme] == []


def test_each_make_target_that_is_named_exists():
    named = re.findall(
        r"(?:`|^|^\$ |sudo )make ([a-z][\w-]*)(?=`| +[#A-Z]|$)", whole_manual(), re.M
    )
    assert set(named) - set(MAKE_TARGETS.split()) == set()


def test_contributors_are_told_of_every_target_that_checks_something():
    pages = [ROOT / "CONTRIBUTING.md", ROOT / "docs/internals/testing.md"]
    listed = re.findall(r"`make ([\w-]+)`", "".join(page.read_text() for page in pages))
    others = {"build", "demo", "test-images", "install", "dist", "clean"}
    assert set(MAKE_TARGETS.split()) - set(listed) - others == set()


def test_includes_point_down_the_list_of_folders():
    rows = re.findall(
        r"^\| (`src/.*?) \|", (ROOT / "docs/internals/architecture.md").read_text(), re.M
    )
    ranks = {name: n for n, row in enumerate(rows) for name in re.findall(r"src/(\w+)", row)}
    upward = []
    for path in (ROOT / "src").rglob("*.[ch]"):
        own = path.relative_to(ROOT / "src").parts[0]
        allowed = {name for name, rank in ranks.items() if rank >= ranks[own]} - {"guest"}
        allowed = {"guest", "wire", "os", "base"} if own == "guest" else allowed
        included = re.findall(r'^#include "(\w+)/', path.read_text(), re.M)
        upward += [(path.name, each) for each in included if each not in allowed]
    assert upward == []


def test_the_tables_of_options_are_those_of_the_binary():
    check = [sys.executable, ROOT / "scripts/option_tables.py", "--check", BINARY]
    done = subprocess.run(check, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_command_flag_and_public_name_is_in_the_manual():
    """A flag may stand there as its option does, with underscores."""
    commands = re.findall(r"^  (\w+) ", cli("--help").stdout.decode(), re.M)
    helps = "".join(cli(command, "--help").stdout.decode() for command in commands)
    wanted = {rf"cloche {command}\b" for command in commands}
    for flag in re.findall(r"^  --([\w-]+)", helps, re.M):
        wanted.add(rf"--{flag}\b|`{flag.replace('-', '_')}`")
    wanted |= {rf"[`.]{name}\b" for name in cloche.__all__}
    assert [each for each in sorted(wanted) if not re.search(each, whole_manual())] == []
