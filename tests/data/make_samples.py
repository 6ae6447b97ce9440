"""Write the samples of tests/system/test_stored_files.py with the Cloche that is imported.

Usage: make_samples.py FOLDER, where FOLDER has a config.json. PYTHONPATH and CLOCHE_BINARY name
the version. Samples that exist are never made again: a later version gets a folder of its own.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cloche

PROGRAM = """import os
print(os.environ["REGION"], os.environ["LITERAL"], rate(), pay(500, password="hunter2"))
pay(5000)"""


def send(to: str, weight: float = 1):
    return f"sent to {to}"


def main(folder):
    variables = {**os.environ, "REGION": "eu", "CLOCHE_AUDIT_KEY": "the key of a test"}
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(folder / "config.json", scratch)
        for name in ("workspace", "inputs"):
            Path(scratch, name).mkdir()
        command = [os.environ["CLOCHE_BINARY"], "run", "--config=config.json", "-c", PROGRAM]
        variables["XDG_STATE_HOME"] = scratch
        assert subprocess.run(command, cwd=scratch, env=variables, input=b"").returncode == 1
        for name in ("audit.jsonl", "audit.jsonl.head", "state.json", "runs.jsonl"):
            shutil.copyfile(Path(scratch, name), folder / name)
    code = "print('sending'); display(7); send('a'); send('b', 0.1); 1 / 0"
    (folder / "result.pickle").write_bytes(pickle.dumps(cloche.run(code, tools=[send]), 4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
