"""An open sandbox on some node of a Ray cluster."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import IO, Any

import ray

from ..._errors import SandboxError
from ..._files import Path
from ..._gate import Gate
from ..._job import Job
from ..._result import Record, Result
from ..._run import Content
from ..._sandbox_core import check_argv
from ._channel import DriverChannel
from ._driver import RemoteRun, RunPlan, unwrap_reply
from ._node import RunRequest, SandboxActor

# So that a turn can be cancelled, or its sandbox read, while it runs.
_REQUESTS_AT_ONCE = 16
_actor_class: Any = ray.remote(SandboxActor)


class RemoteSandbox(contextlib.AbstractContextManager["RemoteSandbox"]):
    """It has the methods of `cloche.Sandbox`. Its files and variables are lost with its node."""

    def __init__(
        self,
        channel: DriverChannel,
        gate: Gate,
        options: Mapping[str, Any],
        placement: Mapping[str, Any],
    ) -> None:
        self._channel, self._gate, self._options = channel, gate, options
        self._turn_lock = threading.Lock()  # so that cancelling one turn cannot hit another
        self._actor = _actor_class.options(**placement, max_concurrency=_REQUESTS_AT_ONCE).remote()
        unwrap_reply(self._actor.open.remote(json.dumps(options)).future())

    def __exit__(self, *unused: object) -> None:
        self.close()

    def run(self, code: Content, **keywords: Any) -> Result:
        return self._run_turn("run", Job(code, **keywords))

    def exec(self, command: str | Sequence[Any], **keywords: Any) -> Result:
        if isinstance(command, str):
            return self.run(command, **{"language": "bash", **keywords})
        check_argv(command)
        return self._run_turn("exec", Job(command, **keywords))  # type: ignore[arg-type]

    def write_file(self, path: Path, data: Content | IO[bytes]) -> None:
        self._call("write_file", path, data.read() if hasattr(data, "read") else data)

    def read_file(self, path: Path, *, into: IO[bytes] | None = None, **keywords: int) -> bytes:
        data = bytes(self._call("read_file", path, **keywords))
        if into is None:
            return data
        into.write(data)
        return b""

    def list_files(self, path: Path = ".", *, recursive: bool = False) -> list[str]:
        return list(self._call("list_files", path, recursive=recursive))

    def install(self, *packages: str | Sequence[str]) -> Result:
        result: Result = self._call("install", *packages)
        return result

    def stats(self) -> Record:
        return Record(self._call("stats"))

    def cancel(self) -> None:
        self._call("cancel")

    def reset(self) -> None:
        self._call("reset")

    def close(self) -> None:
        actor, self._actor = self._actor, None
        if actor:
            actor.call.remote("close").future().exception()  # one that is lost is closed too
            ray.kill(actor)

    def _open_actor(self) -> Any:
        if not self._actor:
            raise SandboxError("the sandbox is closed")
        return self._actor

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        return unwrap_reply(self._open_actor().call.remote(method, *arguments, **keywords).future())

    def _submit(self, request: RunRequest) -> tuple[Future[Any], Callable[[], object]]:
        actor = self._open_actor()
        return actor.serve.remote(request).future(), lambda: actor.call.remote("cancel")

    def _run_turn(self, method: str, job: Job) -> Result:
        plan = RunPlan.of(job, self._gate, self._options, method)
        with self._turn_lock:
            return RemoteRun(plan, self._channel).run(self._submit)
