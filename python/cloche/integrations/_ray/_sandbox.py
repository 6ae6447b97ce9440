"""An open sandbox on some node of a Ray cluster."""

from __future__ import annotations

import dataclasses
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
from ._driver import NodeRun, Plan, outcome_of
from ._node import RunRequest, SandboxActor

# So that a turn can be cancelled, or its sandbox read, while it runs.
_REQUESTS_AT_ONCE = 16
_keepers: Any = ray.remote(SandboxActor)


class RemoteSandbox:
    """It has the methods of `cloche.Sandbox`. What it holds is lost with its node."""

    def __init__(
        self,
        post: DriverChannel,
        gate: Gate,
        options: Mapping[str, Any],
        placing: Mapping[str, Any],
    ) -> None:
        self._post, self._gate, self._options = post, gate, options
        self._turn = threading.Lock()  # so that calling one turn off cannot hit another
        self._keeper = _keepers.options(**placing, max_concurrency=_REQUESTS_AT_ONCE).remote()
        outcome_of(self._keeper.open.remote(json.dumps(options)).future())

    def __enter__(self) -> RemoteSandbox:
        return self

    def __exit__(self, *unused: object) -> None:
        self.close()

    def run(self, code: Content, **keywords: Any) -> Result:
        return self._take_turn("run", Job(code, **keywords))

    def exec(self, command: str | Sequence[Any], **keywords: Any) -> Result:
        if isinstance(command, str):
            return self.run(command, **{"language": "bash", **keywords})
        check_argv(command)
        return self._take_turn("exec", Job(command, **keywords))  # type: ignore[arg-type]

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
        keeper, self._keeper = self._keeper, None
        if keeper:
            keeper.call.remote("close").future().exception()  # one that is lost is closed too
            ray.kill(keeper)

    def _open_keeper(self) -> Any:
        if not self._keeper:
            raise SandboxError("the sandbox is closed")
        return self._keeper

    def _call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        return outcome_of(self._open_keeper().call.remote(method, *arguments, **keywords).future())

    def _carry(self, order: RunRequest) -> tuple[Future[Any], Callable[[], object]]:
        keeper = self._open_keeper()
        return keeper.serve.remote(order).future(), lambda: keeper.call.remote("cancel")

    def _take_turn(self, method: str, job: Job) -> Result:
        plan = dataclasses.replace(Plan.of(job, self._gate, self._options), method=method)
        with self._turn:
            return NodeRun(plan, self._post).make(self._carry)
