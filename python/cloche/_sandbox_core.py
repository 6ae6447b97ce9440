"""The state and the requests that `Sandbox` and `AsyncSandbox` share."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO, Any

from . import _files, _install
from ._attempt import Attempt, attempt_from
from ._errors import ConfigError, SandboxError
from ._gate import Gate, pop_gate, resolve_gate
from ._result import Result
from ._run import Content, Run, prepare_options
from ._tools._tool import Function
from ._transport._engine import Engine, Event, shared_engine
from ._transport._request import Request
from ._transport._settings import current_folder, json_copy

_WHEELS = "/tmp/.wheels"
_SHARED_PACKAGES = "/opt/packages"
_PIP_SCRIPT = "/opt/cloche/python/_cloche_pip.py"
_FOR_INSTALLER = ("backend", "image", "rootfs", "strict", "memory_limit", "disk_limit", "cpu_limit")


def _holds_our_python(folders: Iterable[str]) -> bool:
    ours = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]
    return any(a.is_relative_to(b) or b.is_relative_to(a) for a in ours for b in map(Path, folders))


def check_argv(command: object) -> None:
    if not isinstance(command, (list, tuple)) or not command:
        raise ConfigError("a command is a string for the shell, or a list that is not empty")


class SandboxCore:
    def __init__(
        self, tools: Iterable[Function] | None, gate: Gate | None, options: Mapping[str, Any]
    ) -> None:
        self._gate = resolve_gate(tools, gate)
        self._options = json_copy(prepare_options(options))
        self._folder = current_folder()
        self._installing = threading.Lock()  # installs share one folder for their wheels
        self._lock = threading.RLock()
        self._pid = os.getpid()
        # The engine keeps the journal for resume="previous". This copy is for when the engine dies.
        self._journal_backup = Attempt()
        self._open(again=False)

    def _open(self, *, again: bool) -> None:
        engine = shared_engine()
        header = {"op": "open", "cwd": self._folder, "options": self._options, "again": again}
        request: Request[None] = Request(engine, header)
        opened: Future[Event] = Future()
        opened.set_running_or_notify_cancel()
        request.start(opened.set_result, None)
        if again:
            self._finalizer.detach()
        self._engine, self._id, self._open_reply, self._was_lost = engine, request.id, opened, again
        self._finalizer: weakref.finalize[..., SandboxCore] = weakref.finalize(
            self, engine.notify, {"op": "close", "sandbox": self._id}
        )

    def open_reply(self) -> Future[Event]:
        """Return the engine's reply to "open". If that engine has died, reopen on a new one."""
        if os.getpid() != self._pid:
            raise SandboxError("the sandbox belongs to the process that opened it, not to its fork")
        with self._lock:
            has_failed = self._open_reply.done() and self._open_reply.result().name == "error"
            is_lost = not self._engine.is_alive or (self._was_lost and has_failed)
            if is_lost and self._finalizer.alive:
                self._open(again=True)
            return self._open_reply

    def _target(self) -> tuple[Engine, dict[str, Any]]:
        """Wait until the sandbox is open. Return its engine, and the fields that identify it."""
        self.open_reply().result().raise_if_error()
        with self._lock:
            if not self._finalizer.alive:
                raise SandboxError("the sandbox is closed")
            return self._engine, {"sandbox": self._id}

    def request(self, operation: str) -> Request[dict[str, Any]]:
        engine, header = self._target()
        return Request(engine, {**header, "op": operation})

    def close(self) -> Request[dict[str, Any]] | None:
        if os.getpid() != self._pid:
            return None
        with self._lock:
            is_open = self._finalizer.detach() and self._engine.is_alive
        return Request(self._engine, {"op": "close", "sandbox": self._id}) if is_open else None

    def run(self, code: Content, keywords: Mapping[str, Any], **fields: object) -> Run:
        engine, header = self._target()
        rest = dict(keywords)
        gate = pop_gate(rest, self._gate)
        if rest.get("resume") != "previous":
            return Run(engine, {**header, **fields}, code, gate, **rest)
        rest["resume"] = attempt_from(self._journal_backup._journal if self._was_lost else b"")
        run = Run(engine, {**header, **fields, "follows": True}, code, gate, **rest)
        run.backup = self._journal_backup
        return run

    def exec(self, command: str | Sequence[Any], keywords: Mapping[str, Any]) -> Run:
        if isinstance(command, str):
            return self.run(command, {"language": "bash", **keywords})
        check_argv(command)
        return self.run(b"", keywords, argv=command)

    def write(self, path: _files.Path, data: Content | IO[bytes]) -> _files.Write:
        return _files.Write(*self._target(), path, data)

    def read(self, path: _files.Path, limit: int, into: IO[bytes] | None) -> _files.Read:
        return _files.Read(*self._target(), path, limit, into)

    def list(self, path: _files.Path, recursive: bool) -> _files.List:
        return _files.List(*self._target(), path, recursive)

    def install(self, packages: Sequence[str | Sequence[str]]) -> Result:
        """Blocks."""
        names = _install.check_names(packages)
        self._target()
        python, modes = self._fetcher()
        put = self._install_for_all if self._options.get("packages_dir") else self._install_here
        for mode in modes:
            with _install.fetched_wheels(python, mode, names) as wheels, self._installing:
                result = put(names, wheels)
            if _install.NOT_FOUND not in result.stderr:
                break
        if result.status != "ok":
            raise SandboxError(f"cannot install {', '.join(names)}: {result}")
        return result

    def _fetcher(self) -> tuple[str, Sequence[Sequence[str]]]:
        """The interpreter that fetches wheels on the host, and the modes to try it in."""
        facts = self._open_reply.result().header
        is_foreign = facts["python_is_foreign"]
        python = sys.executable if is_foreign else facts["python"]
        if facts["python_is_writable"] or (is_foreign and _holds_our_python(facts["writable"])):
            raise ConfigError(
                f"install must run {python} on the host, and the sandbox can write to "
                "that installation; keep it out of the writable mounts"
            )
        if not is_foreign:
            # What the host has need not be fetched, unless an earlier install has hidden it inside.
            return python, [["lacking"], ["all"]]
        asked = self.exec([facts["python"] or "python3", _PIP_SCRIPT, "describe"], {"gate": Gate()})
        described = asked.wait()
        if described.status != "ok":
            raise SandboxError(f"install needs a Python with pip in the image: {described}")
        return python, [["for", described.stdout]]

    def _pip(self, names: Sequence[str]) -> Result:
        command = ["pip", "install", "--no-index", "--find-links", _WHEELS, *names]
        return self.exec(command, {"gate": Gate(), "timeout": _install.TIMEOUT_S}).wait()

    def _install_here(self, names: Sequence[str], wheels: Path) -> Result:
        try:
            self.write(f"{_WHEELS}/.keep", b"").wait()
            for wheel in wheels.glob("*.whl"):
                with wheel.open("rb") as file:
                    self.write(f"{_WHEELS}/{wheel.name}", file).wait()
            return self._pip(names)
        finally:
            self.exec(["rm", "-rf", _WHEELS], {"gate": Gate()}).wait()

    def _install_for_all(self, names: Sequence[str], wheels: Path) -> Result:
        """In a sandbox of its own, since no program may ever write to what others will import."""
        import fcntl

        folder = Path(self._folder or "/", os.path.expanduser(self._options["packages_dir"]))
        options = {key: self._options[key] for key in _FOR_INSTALLER if key in self._options}
        options["python"] = self._open_reply.result().header["python"]
        options["mounts"] = [f"{folder}:{_SHARED_PACKAGES}:rw", f"{wheels}:{_WHEELS}"]
        # Write-only, so that no program can open it on its read-only mount, and hold it.
        try:
            lock = os.open(folder / ".lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o222)
        except OSError as error:
            raise SandboxError(f"cannot lock the packages_dir: {error}") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return SandboxCore(None, None, options)._pip(names)
        finally:
            os.close(lock)
