import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# Absolute, since tests change folders.
os.environ["CLOCHE_BINARY"] = str(
    ROOT / os.environ.get("CLOCHE_BINARY", "build/release/src/cloche")
)

pytest.register_assert_rewrite("support")
