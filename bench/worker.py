"""Runs one benchmark in its venv: a round for each line of input, answered in JSON.

Usage: worker.py MODULE FUNCTION COUNT
"""

import contextlib
import importlib
import json
import os
import resource
import sys
import traceback


def main(module: str, function: str, count: str) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with open(os.dup(1), "w", buffering=1) as answers:
        os.dup2(2, 1)  # whatever else is printed is no answer
        try:
            benchmark = getattr(importlib.import_module(module), function)
            with contextlib.closing(benchmark(int(count))) as rounds:
                print(json.dumps({"samples": []}), file=answers)  # the imports are over
                for _ in sys.stdin:
                    print(json.dumps({"samples": next(rounds)}), file=answers)
        except Exception as error:
            traceback.print_exc()
            print(json.dumps({"failure": f"{type(error).__name__}: {error}"}), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
