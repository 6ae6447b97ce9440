"""AutoGen's Docker executor, which is the baseline of a turn."""

from __future__ import annotations

import asyncio
import tempfile
import uuid

import work
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.docker import DockerCommandLineCodeExecutor
from work import Rounds


def turn(count: int) -> Rounds:
    name = f"cloche-bench-{uuid.uuid4().hex}"
    wait = asyncio.new_event_loop().run_until_complete
    blocks = [CodeBlock(code=work.PRINT, language="python3")]

    def run() -> object:
        done = wait(executor.execute_code_blocks(blocks, CancellationToken()))
        return done.exit_code, done.output

    with tempfile.TemporaryDirectory() as folder:
        executor = DockerCommandLineCodeExecutor(
            work.image(), container_name=name, work_dir=folder, stop_container=False
        )
        wait(executor.start())
        try:
            yield from work.back_to_back(count, run, (0, work.ONE))
        finally:
            work.output_of("docker", "rm", "--force", name)  # its own stop waits ten seconds
