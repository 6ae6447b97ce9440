"""Write the binary's tables of options into the manual and the man pages. `make docs` runs this.

Usage: option_tables.py [--check] BINARY

A page marks the place of a table with two comments, in Markdown or in scdoc:

    <!-- generated flags serve: Options -->         ; generated flags serve: Options
    <!-- end generated -->                          ; end generated

These name a command, and a heading of its --help. `keys` in place of `flags` also gives each
option's name in Python and in a config file. With --check, nothing is written, and the exit code
is 1 if a page is out of date.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MARKED = re.compile(
    r"^(?P<start>(?:<!--|;) generated (?P<style>flags|keys) (?P<command>\w+): "
    r"(?P<heading>[\w ]*\w)(?: -->)?\n).*?^(?P<end>(?:<!--|;) end generated)",
    re.M | re.S,
)
# Words of a help line that Markdown shows as code: flags, paths, URLs, variables and placeholders.
CODE = re.compile(r"(?<!\S)(--?\w[\w-]*|[/:#*]\S*[^\s,]|\w+:\S*[^\s,]|[A-Z]+_\w+)")


@dataclass(frozen=True)
class Option:
    key: str
    flag: str
    placeholder: str
    collection: str  # "list", "map" or ""
    default: str
    sentence: str


def read_options(binary: str, command: str, heading: str) -> list[Option]:
    table = subprocess.check_output([binary, command, "--help-table"], text=True)
    options = []
    # A command may go on to explain its exit codes, after an empty line.
    for line in table.partition("\n\n")[0].splitlines():
        title, key, flag, placeholder, collection, initial, help_line = line.split("\t")
        text, _, default = help_line.partition(" (default ")
        sentence = f"{text[0].upper()}{text[1:]}."
        if title == heading:
            default = initial or default.removesuffix(")")
            options.append(Option(key, flag, placeholder, collection, default, sentence))
    if not options:
        sys.exit(f"cloche {command} --help has no heading {heading!r}")
    return options


def markdown_table(options: list[Option], style: str) -> str:
    rows = [["Option", "Flag", "Default", "Meaning"], ["---"] * 4]
    for option in options:
        key = f"`{option.key}`" + (f" ({option.collection})" if option.collection else "")
        flag = f"`{option.flag} {option.placeholder}".rstrip() + "`"
        repeats = " Repeatable." if option.collection and style == "flags" else ""
        texts = (CODE.sub(r"`\1`", each) for each in (option.default, option.sentence + repeats))
        rows.append([key, flag.replace("|", r"\|"), *texts])
    return "".join(f"| {' | '.join(row if style == 'keys' else row[1:])} |\n" for row in rows)


def man_entry(option: Option, style: str) -> str:
    if style == "keys":
        kind = f"A {option.collection}, as" if option.collection else "As"
        return f"*{option.key}*\n\t{kind} *{option.flag}*.\n"
    term = f"*{option.flag}*" + (f" _{option.placeholder}_" if option.placeholder else "")
    text = option.sentence + (" Repeatable." if option.collection else "")
    text += f" Default: {option.default}." if option.default else ""
    return term + "\n\t" + text.replace("*", r"\*") + "\n"


def with_tables(page: Path, binary: str) -> str:
    def fill(place: re.Match[str]) -> str:
        options = read_options(binary, place["command"], place["heading"])
        if page.suffix == ".md":
            table = markdown_table(options, place["style"])
        else:
            table = "\n".join(man_entry(option, place["style"]) for option in options)
        return place["start"] + table + place["end"]

    return MARKED.sub(fill, page.read_text(encoding="utf-8"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true")
    parser.add_argument("binary")
    arguments = parser.parse_args()
    status = 0
    for page in sorted([*ROOT.glob("docs/**/*.md"), *ROOT.glob("man/*.scd")]):
        text = with_tables(page, arguments.binary)
        if text == page.read_text(encoding="utf-8"):
            continue
        if arguments.check:
            print(f"{page.relative_to(ROOT)} is out of date: run `make docs`")
            status = 1
        else:
            page.write_text(text, encoding="utf-8")
            print(f"Wrote {page.relative_to(ROOT)}")
    return status


if __name__ == "__main__":
    sys.exit(main())
