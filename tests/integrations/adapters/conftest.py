import os
from pathlib import Path

import pytest

from support.mock_llm import VARIABLES, MockLLM

ROOT = Path(__file__).resolve().parents[3]

os.environ["CLOCHE_BINARY"] = str(
    ROOT / os.environ.get("CLOCHE_BINARY", "build/release/src/cloche")
)
# No framework may report to its makers.
os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OTEL_SDK_DISABLED="true",
)


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    """The model of every client that a test makes."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    for name in [*VARIABLES, "OPENAI_API_BASE"]:
        monkeypatch.delenv(name, raising=False)
    with MockLLM() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-of-the-tests")
        yield model
