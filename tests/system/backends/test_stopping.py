"""Ctrl-Z on each back end."""

import os
import shutil
import signal

from support import images, job_control
from support.gate import script


def test_the_program_stops_with_the_command_and_that_time_does_not_count(backend):
    job_control.check_that_the_program_stops_and_its_time_does_not_count(backend.flags)


def test_the_timeout_holds_after_a_stop(backend):
    job_control.check_that_the_timeout_holds_afterwards(backend.flags)


def test_killing_the_stopped_command_leaves_nothing(backend):
    job_control.check_that_killing_the_stopped_command_leaves_nothing(backend.flags)


def test_the_command_does_not_stop_if_docker_cannot_pause(tmp_path):
    script(tmp_path / "docker", f'[ "$1" != pause ] && exec {shutil.which("docker")} "$@"')
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = ["run", f"--image={images.base_image()}", "--timeout=2", "-c", job_control.BUSY]
    with job_control.job(*words, env=environment) as process:
        job_control.await_ready(process)
        os.killpg(process.pid, signal.SIGTSTP)
        assert process.wait(30) == 124
        assert "a sandbox cannot be suspended: docker pause failed" in process.stderr.read()
