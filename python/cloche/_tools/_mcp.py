"""The tools of MCP servers. The clients are in a `cloche` process: see src/mcp/worker/client.h."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from .. import _values
from .._errors import ConfigError, Error, SandboxError
from .._transport._binary import starting_binary
from .._transport._settings import current_folder, json_copy
from ._tool import Function, Outcome, RawTool, Tool

_EXIT_WAIT_S = 5
_READ_BYTES = 1 << 20
_GONE = b"the MCP servers have been closed, or the process that holds them has ended"


def _hang_up(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


def _stop(process: subprocess.Popen[bytes], door: socket.socket, owner: int) -> None:
    """A fork lets go of the hub, and leaves it to its parent."""
    if os.getpid() == owner:
        _hang_up(door)
    door.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_WAIT_S)


class _Process:
    def __init__(self) -> None:
        with starting_binary() as (binary, on_failure):
            self._door, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            on_failure.enter_context(self._door).setblocking(True)  # whatever the default is
            with theirs:
                theirs.setblocking(True)
                process = subprocess.Popen(
                    [binary, "mcp", "--worker"],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    cwd="/",
                    start_new_session=True,
                )
        self.close = weakref.finalize(self, _stop, process, self._door, os.getpid())

    def _knock(self) -> socket.socket:
        link, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(link).setblocking(True)
            socket.send_fds(self._door, [b"."], [theirs.fileno()])
            on_failure.pop_all()
        return link

    def ask(self, verb: bytes, body: bytes, abandoned: Future[None] | None = None) -> Outcome:
        """Raises OSError if nothing was asked."""
        reply = b""
        with self._knock() as link, contextlib.suppress(OSError):
            if abandoned:
                abandoned.add_done_callback(lambda _: _hang_up(link))
            link.sendall(b"%s %s\n" % (verb, body))
            reply = b"".join(iter(functools.partial(link.recv, _READ_BYTES), b""))
        outcome, _, rest = reply.partition(b"\n")
        return (outcome.decode(), rest[:-1]) if rest.endswith(b"\0") else ("lost", _GONE)


class _Hub:
    """A process that holds the servers, and another whenever that one has ended."""

    def __init__(self, settings: bytes) -> None:
        self._settings, self._owner = settings, os.getpid()
        self._lock = threading.Lock()
        self._is_closed = False
        self._process, self.first_list = self._start()

    def _start(self) -> tuple[_Process, bytes]:
        with contextlib.ExitStack() as on_failure:
            process = _Process()
            on_failure.callback(process.close)
            try:
                outcome, answer = process.ask(b"start", self._settings)
            except OSError as error:
                raise SandboxError(self._describe(error)) from None
            if outcome != "returned":
                kind = SandboxError if outcome == "lost" else ConfigError
                raise kind(answer.decode(errors="replace"))
            on_failure.pop_all()
        return process, answer

    def _describe(self, error: OSError) -> str:
        if self._is_closed or isinstance(error, ConnectionError):
            return _GONE.decode()
        return f"cannot reach the MCP servers: {error.strerror}"

    def _successor_of(self, ended: _Process) -> _Process:
        """A fork leaves this to its parent."""
        if os.getpid() == self._owner:
            with self._lock:
                if self._process is ended and not self._is_closed:
                    self._process = self._start()[0]
        return self._process

    def ask(self, verb: bytes, body: bytes, abandoned: Future[None] | None = None) -> Outcome:
        process = self._process
        try:
            with contextlib.suppress(ConnectionError):
                return process.ask(verb, body, abandoned)
            return self._successor_of(process).ask(verb, body, abandoned)
        except OSError as error:
            return "not_done", self._describe(error).encode()
        except Error as error:
            return "not_done", str(error).encode(errors="backslashreplace")

    def close(self) -> None:
        self._is_closed = True
        with self._lock if os.getpid() == self._owner else contextlib.nullcontext():
            self._process.close()


class _ServerFunction(RawTool):
    def __init__(self, hub: _Hub, definition: Mapping[str, Any]) -> None:
        self._hub = hub
        self._name = json.dumps(definition["name"]).encode()
        self.__name__ = definition["name"]
        self.__doc__ = definition["description"]
        self.traits = definition

    def forward(self, arguments: bytes, abandoned: Future[None]) -> Outcome:
        call = b'{"name":%s,"arguments":%s}' % (self._name, arguments)
        return self._hub.ask(b"call", call, abandoned)

    def __call__(self, /, **arguments: Any) -> Any:
        outcome, answer = self.forward(_values.encode(arguments), Future())
        if outcome != "returned":
            raise Error(answer.decode(errors="replace"))
        return _values.decode(answer)


def _as_tool(hub: _Hub, definition: Mapping[str, Any]) -> Tool:
    names = ("name", "description", "read_only", "irreversible", "idempotent")
    traits = {name: definition[name] for name in names}
    traits["key"] = tuple(definition["key"]) if "key" in definition else None
    function = _ServerFunction(hub, definition)
    schema = definition.get("input_schema")
    return Tool(function, input_schema=schema, cost=1, timeout=None, **traits)


def _finite(text: str) -> float:
    """A schema may hold a number such as 1e999, which could not be sent on as infinity."""
    return max(-sys.float_info.max, min(float(text), sys.float_info.max))


class McpTools(Sequence[Tool]):
    """The tools that some MCP servers have now. Made by `mcp_tools`.

    The servers last until `close`, the end of a `with`, or until this and its tools are dropped.
    """

    def __init__(self, servers: Mapping[str, Any]) -> None:
        settings = json_copy({"servers": servers, "folder": current_folder() or "/"})
        self._hub = _Hub(json.dumps(settings).encode())
        self._listed: tuple[bytes, list[Tool]] = (b"", [])
        try:
            self._take(self._hub.first_list)
        except BaseException:
            self.close()
            raise

    def _take(self, listing: bytes) -> None:
        if listing != self._listed[0]:
            definitions = json.loads(listing, parse_float=_finite)
            self._listed = listing, [_as_tool(self._hub, each) for each in definitions]

    def _now(self) -> list[Tool]:
        outcome, listing = self._hub.ask(b"list", b"{}")
        if outcome == "returned":
            self._take(listing)
        return self._listed[1]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._now())

    def __len__(self) -> int:
        return len(self._now())

    def __getitem__(self, index: Any) -> Any:
        return self._now()[index]

    def __add__(self, others: Iterable[Function]) -> list[Any]:
        return [self, others] if isinstance(others, McpTools) else [self, *others]

    def __radd__(self, others: Iterable[Function]) -> list[Any]:
        return [*others, self]

    def __repr__(self) -> str:
        return f"<MCP tools: {', '.join(each.name for each in self._listed[1])}>"

    def close(self) -> None:
        """Stop the servers. Calls to their tools fail from now on."""
        self._hub.close()

    def __enter__(self) -> McpTools:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def mcp_tools(servers: Mapping[str, Any]) -> McpTools:
    """Start the servers of an `mcpServers` map, and return their tools, named `server.tool`.

    Pass the result as `tools`, or as one item of it, and each run has the tools of that moment.
    A server that cannot be started or reached raises ConfigError. See docs/reference/mcp.md.
    """
    if not isinstance(servers, Mapping):
        raise ConfigError(f"servers must be a map by name, not {type(servers).__name__}")
    return McpTools(servers["mcpServers"] if set(servers) == {"mcpServers"} else servers)
