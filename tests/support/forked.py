"""Forks of a template. As a pytest plugin, it makes one of each `run` and `Sandbox` that can be."""

import contextlib

import pytest

import cloche
from cloche._transport._engine import shared_engine

IS_FORKED = "__import__('sys').modules['_cloche_entry'].__file__.endswith('template.py')"
_NOT_OPTIONS = {"tools", "gate", "resume", "language", "stdin", "files", "on_output"}


def templates():
    """The pids of the engine's, and of their forks."""
    # This needs conftest.py, and a plugin is loaded before that.
    from support.isolation import command_line, descendants

    found = []
    for pid in descendants(shared_engine().pid):
        with contextlib.suppress(OSError):
            if "_cloche_template" in command_line(pid):
                found.append(pid)
    return found


def _pool_for(keywords):
    """While it is open, the engine forks whatever has the same options."""
    try:
        return cloche.Pool(1, **{key: keywords[key] for key in keywords.keys() - _NOT_OPTIONS})
    except (cloche.Error, TypeError):
        return contextlib.nullcontext()


@pytest.fixture(autouse=True)
def _every_sandbox_is_from_a_pool(monkeypatch):
    plain_run, plain_open = cloche.run, cloche.Sandbox.__init__

    def run(code, **keywords):
        with _pool_for(keywords):
            return plain_run(code, **keywords)

    def open_sandbox(self, **keywords):
        with _pool_for(keywords):
            plain_open(self, **keywords)

    monkeypatch.setattr(cloche, "run", run)
    monkeypatch.setattr(cloche.Sandbox, "__init__", open_sandbox)
