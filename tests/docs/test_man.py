"""The man pages describe each command, flag and option that there is, and no other."""

import re
import subprocess

import pytest

from support.common import ROOT, cli

COMMANDS = re.findall(r"^  (\w+) ", cli("--help").stdout.decode(), re.M)
PAGES = sorted((ROOT / "man").glob("*.scd"))


def section(page, title):
    found = re.search(
        rf"^# {title}\n(.*?)(?=^# |\Z)", (ROOT / "man" / f"{page}.scd").read_text(), re.M | re.S
    )
    return found[1] if found else ""


def entries(text):
    """Map each term to its placeholder and its description."""
    return {
        term: (placeholder, " ".join(description.split()))
        for terms, placeholder, description in re.findall(
            r"^(\*.*\*)(?: _(\S+)_)?\n((?:\t.*\n)+)", text, re.M
        )
        for term in re.findall(r"\*(.+?)\*", terms)
    }


def flags_in_page(command):
    text = section(f"cloche-{command}.1", "OPTIONS")
    shared = [section("cloche.1", title) for title in re.findall(r"[A-Z]+ OPTIONS", text)]
    return entries("\n".join([text, *shared]))


def flags_in_help(command):
    text = cli(command, "--help").stdout.decode()
    assert text.startswith(f"Usage: cloche {command}")
    found = re.findall(r"^  (--?\w[\w-]*) (\S*) +(.*)", text, re.M)
    return {flag: (placeholder, description) for flag, placeholder, description in found}


def test_each_command_has_a_page_that_the_first_page_names():
    names = {f"cloche-{command}" for command in COMMANDS}
    assert "cloche-run" in names
    assert {page.name for page in PAGES} == {
        *(f"{name}.1.scd" for name in ["cloche", *names]),
        "cloche-config.5.scd",
    }
    assert set(re.findall(r"^\*(\S+)\*\(1\)$", section("cloche.1", "COMMANDS"), re.M)) == names


@pytest.mark.parametrize("command", COMMANDS)
def test_a_page_has_the_flags_of_its_command_with_their_defaults(command):
    described, real = flags_in_page(command), flags_in_help(command)
    assert set(described) == set(real)
    for flag, (placeholder, help_text) in real.items():
        assert described[flag][0] == placeholder, flag
        description = described[flag][1]
        assert ("Repeatable." in description) == ("(repeatable)" in help_text), flag
        defaults = re.findall(r"\(default (.*?)\)", help_text)
        assert re.findall(r"Default: (.*?)\.(?: |$)", description) == defaults, flag


def test_the_config_page_has_a_key_for_each_sandbox_option():
    flags = re.findall(r"[Aa]s \*(--[\w-]+)\*", section("cloche-config.5", "SANDBOX"))
    assert sorted(flags) == sorted(entries(section("cloche.1", "SANDBOX OPTIONS")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_compiles_and_refers_to_pages_that_exist(page):
    subprocess.run(["scdoc"], input=page.read_bytes(), stdout=subprocess.DEVNULL, check=True)
    for name, number in re.findall(r"\*(cloche[\w-]*)\*\((\d)\)", page.read_text()):
        assert page.with_name(f"{name}.{number}.scd").exists()
