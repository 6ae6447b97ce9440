"""A code executor for AutoGen, in place of its Docker one: `pip install cloche[autogen]`."""

from __future__ import annotations

import asyncio
import dataclasses
import hashlib
import posixpath
import shlex
import shutil
import tempfile
import uuid
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Union

from autogen_core import CancellationToken, Component
from autogen_core.code_executor import CodeBlock, CodeExecutor
from autogen_ext.code_executors._common import CommandLineCodeResult, build_python_functions_file
from autogen_ext.tools.code_execution import PythonCodeExecutionTool
from pydantic import BaseModel, SecretStr

from ._errors import ConfigError
from ._gate import Gate, resolve_gate
from ._result import Record, Result, shorten, show
from ._run import has_network
from ._sandbox import AsyncSandbox
from ._toolkit import describe_tools
from ._tools._tool import Function
from ._transport._settings import json_copy
from .integrations._autogen_log import RotatingLog
from .integrations._common import add_line, merged_output
from .integrations._docker_kwargs import Container, Volume, hosts_file, read_container

__all__ = ["ClocheCodeExecutor", "ClocheCodeExecutorConfig"]

Folder = Union[Path, str, None]

_WORKSPACE = "/workspace"
_FALLBACK_FOLDER = "/tmp/blocks"  # for the blocks, where the workspace is read-only
_PYTHON = '"$CLOCHE_PYTHON"'
_COMMANDS = {
    **dict.fromkeys(("python", "python3", "py"), _PYTHON),
    "bash": "bash",
    "sh": "sh",
    "shell": "sh",
}


class ClocheCodeExecutorConfig(BaseModel):
    """The executor's arguments, except `functions`, `tools` and `gate`, which are code."""

    image: str | None = None
    container_name: str | None = None
    timeout: int | float = 60
    work_dir: str | None = None
    bind_dir: str | None = None
    functions_module: str = "functions"
    extra_volumes: dict[str, dict[str, str]] = {}
    extra_hosts: dict[str, str] = {}
    init_command: str | None = None
    delete_tmp_files: bool = False
    stateful: bool = False
    container_kwargs: dict[str, Any] = {}
    options: dict[str, Any] = {}
    gateway_headers: dict[str, dict[str, SecretStr]] = {}


class ClocheCodeExecutor(CodeExecutor, Component[ClocheCodeExecutorConfig]):
    """Takes the arguments of DockerCommandLineCodeExecutor, and needs Docker only for an `image`.

    With `stateful`, Python variables last between blocks. `tools` or `gate` are host functions for
    the code to call, `container_kwargs` are the Docker SDK's keywords, and `options` the sandbox's.
    Whatever would weaken the sandbox raises ConfigError. See docs/reference/adapters.md.
    """

    component_config_schema = ClocheCodeExecutorConfig
    component_provider_override = "cloche.autogen.ClocheCodeExecutor"

    SUPPORTED_LANGUAGES: ClassVar[list[str]] = list(_COMMANDS)
    FUNCTION_PROMPT_TEMPLATE: ClassVar[str] = (
        "These functions can be imported from the module `$module_name`:\n\n$functions"
    )

    def __init__(
        self,
        image: str | None = None,
        container_name: str | None = None,
        *,
        timeout: float = 60,
        work_dir: Folder = None,
        bind_dir: Folder = None,
        auto_remove: bool = True,
        stop_container: bool = True,
        device_requests: Sequence[Any] | None = None,
        functions: Sequence[Any] = (),
        functions_module: str = "functions",
        extra_volumes: Mapping[str, Mapping[str, str]] | None = None,
        extra_hosts: Mapping[str, str] | None = None,
        init_command: str | None = None,
        delete_tmp_files: bool = False,
        stateful: bool = False,
        tools: Iterable[Function] | None = None,
        gate: Gate | None = None,
        container_kwargs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if timeout < 1:
            raise ValueError("Timeout must be greater than or equal to 1.")
        if not functions_module.isidentifier():
            raise ValueError("Module name must be a valid Python identifier")
        self._container = Container()
        read_container(self._container, container_kwargs or {})
        read_container(
            self._container, {"volumes": extra_volumes, "device_requests": device_requests}
        )
        self.container_name = container_name or f"autogen-code-exec-{uuid.uuid4()}"
        self._config = ClocheCodeExecutorConfig(
            image=image,
            container_name=self.container_name,
            timeout=timeout,
            work_dir=None if work_dir is None else str(work_dir),
            bind_dir=None if bind_dir is None else str(bind_dir),
            functions_module=functions_module,
            extra_volumes={str(host): dict(each) for host, each in (extra_volumes or {}).items()},
            extra_hosts=dict(extra_hosts or {}),
            init_command=init_command,
            delete_tmp_files=delete_tmp_files,
            stateful=stateful,
            container_kwargs=dict(container_kwargs or {}),
            options=json_copy(options),
        )
        self._options = _merge(self._container.options, self._config.options)
        self._workspace = self._find_workspace()
        self._functions = list(functions)
        self._gate = resolve_gate(tools, gate)
        self._scratch = Path(tempfile.mkdtemp(prefix="cloche-executor-"))
        weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        default_log = self._scratch / "log.jsonl" if self._container.has_log else None
        path = self._options.pop("log_file", None) or default_log
        self._log = RotatingLog(path, self._container.log_bytes, self._container.log_files)
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._box: AsyncSandbox | None = None
        self._has_functions = False

    def _find_workspace(self) -> Volume | None:
        """A work_dir that is the path of a volume in the guest means that volume."""
        given, workspace = self._config.work_dir, self._options.pop("workspace", None)
        guest_paths = (_WORKSPACE, given and posixpath.normpath(given))
        bound = [each for each in self._container.volumes if each.guest in guest_paths]
        if workspace and (given or bound):
            raise ConfigError("give only one of workspace, work_dir and a volume at /workspace")
        if workspace:
            mode = "ro" if workspace.endswith(":ro") else "rw"
            return Volume(Path(workspace.removesuffix(f":{mode}")).expanduser(), _WORKSPACE, mode)
        if bound or given is None:
            return Volume(bound[-1].host, _WORKSPACE, bound[-1].mode) if bound else None
        if Path(given).resolve() == Path.cwd().resolve():
            message = "Using the current directory as work_dir is deprecated."
            warnings.warn(message, DeprecationWarning, stacklevel=3)
        Path(given).mkdir(parents=True, exist_ok=True)
        return Volume(Path(given), _WORKSPACE, "rw")

    @property
    def timeout(self) -> float:
        return self._config.timeout

    @property
    def work_dir(self) -> Path:
        """The host's folder. Treat what is in it as hostile."""
        if self._workspace:
            return self._workspace.host
        if not self._temporary:
            raise RuntimeError("Working directory not properly initialized")
        return Path(self._temporary.name)

    @property
    def bind_dir(self) -> Path:
        return Path(self._config.bind_dir) if self._config.bind_dir else self.work_dir

    @property
    def sandbox(self) -> AsyncSandbox:
        """The open sandbox, for its files and `install`."""
        if not self._box:
            raise ValueError(
                "Container is not running. Must first be started with either start or a context "
                "manager."
            )
        return self._box

    @property
    def _is_read_only(self) -> bool:
        return self._workspace is not None and self._workspace.mode == "ro"

    def _sandbox_options(self) -> dict[str, Any]:
        config, mode = self._config, "ro" if self._is_read_only else "rw"
        # bind_dir is how the Docker engine knows the folder, which matters only if it is used.
        folder = self.bind_dir if config.image or not config.work_dir else self.work_dir
        defaults = {
            "image": config.image,
            "timeout": config.timeout,
            "workspace": f"{folder.resolve()}:{mode}",
            "mounts": [str(each) for each in self._container.volumes if each.guest != _WORKSPACE],
            "labels": {"container_name": self.container_name},
            "env": {"PYTHONPATH": f"{_WORKSPACE}:{_FALLBACK_FOLDER}"} if self._is_read_only else {},
            "log_file": self._log.path,
        }
        return _merge(_merge(defaults, self._host_names()), self._options)

    def _host_names(self) -> dict[str, Any]:
        """With no network the names only resolve, so that 127.0.0.1 is the sandbox's own."""
        names = self._config.extra_hosts
        if not names:
            return {}
        if has_network(self._options):
            return {"extra_hosts": names}
        (self._scratch / "hosts").write_text(hosts_file(names))
        return {"mounts": [f"{self._scratch}/hosts:/etc/hosts"]}

    async def __aenter__(self) -> ClocheCodeExecutor:
        await self.start()
        return self

    async def __aexit__(self, *unused: object) -> None:
        await self.stop()

    async def start(self) -> None:
        if self._box:
            return
        if not self._workspace:
            self._temporary = tempfile.TemporaryDirectory(prefix="cloche-work-")
        try:
            self._box = AsyncSandbox(gate=self._gate, **self._sandbox_options())
            await self._box.__aenter__()
            await self._initialise()
        except BaseException:
            await self.stop()
            raise

    async def restart(self) -> None:
        """Discard all variables, processes and files, except for the files in host folders."""
        await self.sandbox.reset()
        await self._initialise()

    async def stop(self) -> None:
        box, self._box = self._box, None
        if box:
            await box.close()
        if self._temporary:
            self._temporary.cleanup()
            self._temporary = None

    async def stats(self) -> Record:
        return await self.sandbox.stats()

    def logs(self) -> list[dict[str, Any]]:
        """Return the records of what has run, oldest first, as in a `log_file`."""
        if not self._log.path:
            raise ConfigError("no log is kept; give log_file, or log_config in container_kwargs")
        return self._log.records()

    def as_tool(self) -> PythonCodeExecutionTool:
        """Return a tool for an AssistantAgent, which tells the model of the gate's tools."""
        tool = PythonCodeExecutionTool(self)
        state_note = " Variables last between calls." if self._config.stateful else ""
        tool._description += state_note + describe_tools(self._gate)
        return tool

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> CommandLineCodeResult:
        box = self.sandbox
        if not code_blocks:
            raise ValueError("No code blocks to execute.")
        progress = _Progress()
        task = asyncio.ensure_future(self._run_blocks(code_blocks, progress))
        cancellation_token.link_future(task)
        try:
            await task
        except asyncio.CancelledError:
            if not cancellation_token.is_cancelled():
                raise
            progress.add("Code execution was cancelled.", 1)
        finally:
            if self._config.delete_tmp_files and progress.names and self._box:
                await box.exec(["rm", "-f", *map(self._guest_path, progress.names)], gate=Gate())
        is_on_host = progress.names and not self._is_read_only and self._box
        code_file = str(self.work_dir / progress.names[0]) if is_on_host else None
        return CommandLineCodeResult(progress.exit_code, progress.output, code_file)

    async def _initialise(self) -> None:
        self._has_functions = False
        if self._config.init_command:
            result = await self.sandbox.run(self._config.init_command, language="sh")
            if result.exit_code:
                raise ValueError(f"init_command failed: {result}")

    async def _load_functions(self) -> None:
        module = self._config.functions_module
        source = build_python_functions_file(self._functions)
        packages = {name for f in self._functions for name in getattr(f, "python_packages", ())}
        if packages:
            await self.sandbox.install(sorted(packages))
        await self.sandbox.write_file(self._guest_path(f"{module}.py"), source)
        result = await self._run_file("python", f"{module}.py", source)
        if result.exit_code:
            raise ValueError(f"Functions failed to load: {merged_output(result)}")
        self._has_functions = True

    def _guest_path(self, name: str) -> str:
        return f"{_FALLBACK_FOLDER if self._is_read_only else _WORKSPACE}/{name}"

    def _name_for(self, code: str, language: str) -> str | None:
        """Return where a block is to be saved, or None if it asks for a place outside."""
        first_line = code.partition("\n")[0]
        if not first_line.startswith("# filename:"):
            digest = hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()
            return f"tmp_code_{digest}.{language}"
        for folder in (_WORKSPACE, str(self.work_dir.resolve())):
            path = posixpath.normpath(posixpath.join(folder, first_line.partition(":")[2].strip()))
            if path.startswith(f"{folder}/"):
                return posixpath.relpath(path, folder)
        return None

    async def _run_file(self, language: str, name: str, code: str) -> Result:
        """The shell never reads past `exec`. The code is there for approvers and the logs."""
        command = f"exec {_COMMANDS[language]} {shlex.quote(self._guest_path(name))} 2>&1"
        return await self.sandbox.run(f"{command}\n{code}", language="sh", resume="previous")

    async def _run_blocks(self, blocks: Sequence[CodeBlock], progress: _Progress) -> None:
        if self._functions and not self._has_functions:
            await self._load_functions()
        for block in blocks:
            await self._run_block(block.code, block.language.lower(), progress)
            if progress.exit_code:
                return

    async def _run_block(self, code: str, language: str, progress: _Progress) -> None:
        if language not in _COMMANDS:
            raise ValueError(f"Unsupported language: {language}")
        name = self._name_for(code, language)
        if not name:
            progress.add("Filename is not in the workspace", 1)
            return
        try:
            result = await self._save_and_run(code, language, name, progress)
        except ConfigError as error:
            progress.add(str(error), 1)
            return
        self._log.rotate()
        progress.add(_output_of(result), result.exit_code or int(result.status != "ok"))

    async def _save_and_run(
        self, code: str, language: str, name: str, progress: _Progress
    ) -> Result:
        is_turn = self._config.stateful and _COMMANDS[language] == _PYTHON
        try:
            # From inside, since an earlier block may have left a link at this path.
            await self.sandbox.write_file(self._guest_path(name), code)
            progress.names.append(name)
            if not is_turn:
                return await self._run_file(language, name, code)
        except ConfigError as error:
            if "disk_limit" not in str(error):
                raise
        # Neither of these needs a file, so a block can make room on a disk that is full.
        command = ["sh", "-c", f'exec {_COMMANDS[language]} -c "$0" 2>&1', code]
        if is_turn:
            return await self.sandbox.run(code, resume="previous")
        return await self.sandbox.exec(command, resume="previous")

    def _to_config(self) -> ClocheCodeExecutorConfig:
        config = self._config.model_copy(deep=True)
        for name, gateway in (config.options.get("gateways") or {}).items():
            headers = gateway.pop("headers", None) or {}
            config.gateway_headers[name] = {key: SecretStr(each) for key, each in headers.items()}
        return config

    @classmethod
    def _from_config(cls, config: ClocheCodeExecutorConfig) -> ClocheCodeExecutor:
        fields = config.model_dump()
        options = fields.pop("options")
        for name, headers in fields.pop("gateway_headers").items():
            secrets = {key: each.get_secret_value() for key, each in headers.items()}
            options["gateways"][name]["headers"] = secrets
        return cls(**fields, **options)


@dataclasses.dataclass
class _Progress:
    """The output of the blocks so far, which is kept if the execution is cancelled."""

    output: str = ""
    exit_code: int = 0
    names: list[str] = dataclasses.field(default_factory=list)

    def add(self, output: str, exit_code: int) -> None:
        self.output += output
        self.exit_code = exit_code


def _output_of(result: Result) -> str:
    output = merged_output(result)
    if result.value is not None:
        output = add_line(output, shorten(show(result.value)))
    return output + "\n Timeout" if result.status == "timeout" else output


def _merge(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Lists are joined and maps are merged. For any other value, the second wins."""
    merged = {key: value for key, value in first.items() if value is not None}
    for key, value in second.items():
        earlier = merged.get(key)
        if isinstance(earlier, list) and isinstance(value, list):
            merged[key] = earlier + value
        elif isinstance(earlier, Mapping) and isinstance(value, Mapping):
            merged[key] = {**earlier, **value}
        elif value is not None:
            merged[key] = value
    return merged
