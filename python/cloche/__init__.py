"""Cloche runs model-written code in a sealed sandbox, from where it can call the host's tools."""

from ._errors import ConfigError, Error, SandboxError
from ._result import Result
from ._run import arun, run
from ._tools import Tool, tool

__version__ = "0.1.0"
__all__ = ["ConfigError", "Error", "Result", "SandboxError", "Tool", "arun", "run", "tool"]
