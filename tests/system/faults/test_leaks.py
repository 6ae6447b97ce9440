"""The suite's own means of seeing what is left, which must not take the living for the dead."""

import os
import subprocess

from support.isolation import command_line


def test_a_process_has_a_command_line_all_through_an_exec_and_none_once_it_ends():
    chain = 'read -r _; [ "$1" = 0 ] && exec sleep 6006; exec sh -c "$0" "$0" $(($1 - 1))'
    with subprocess.Popen(["sh", "-c", chain, chain, "1000"], stdin=subprocess.PIPE) as shell:
        try:
            shell.stdin.close()
            while (line := command_line(shell.pid)) != "sleep 6006 ":
                assert line
        finally:
            shell.kill()
        os.waitid(os.P_PID, shell.pid, os.WEXITED | os.WNOWAIT)
        assert command_line(shell.pid) == ""
