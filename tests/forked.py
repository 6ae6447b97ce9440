"""Runs that are forks of a template. As a pytest plugin, it makes one of every run that can be."""

import contextlib

import pytest

import cloche
from cloche._engine import shared_engine

IS_FORKED = "__import__('sys').modules['_cloche_entry'].__file__.endswith('template.py')"
_NOT_OPTIONS = {"tools", "gate", "resume", "language", "stdin", "files", "on_output"}


def templates():
    """The pids of the engine's, and of their forks."""
    # This needs conftest.py, and a plugin is loaded before that.
    from boundary import command_line, descendants

    found = []
    for pid in descendants(shared_engine().pid):
        with contextlib.suppress(OSError):
            if "_cloche_template" in command_line(pid):
                found.append(pid)
    return found


@pytest.fixture(autouse=True)
def _every_run_is_from_a_pool(monkeypatch):
    plain = cloche.run

    def run(code, **keywords):
        options = {key: keywords[key] for key in keywords.keys() - _NOT_OPTIONS}
        try:
            pool = cloche.Pool(1, **options)
        except (cloche.Error, TypeError):
            return plain(code, **keywords)
        with pool:
            return plain(code, **keywords)

    monkeypatch.setattr(cloche, "run", run)
