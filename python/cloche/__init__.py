"""Cloche runs model-written code in a sealed sandbox, from where it can call the host's tools."""

from ._agent import Agent, Answer, Chat, ModelError, Step
from ._approval import ApprovalQueue, ApprovalRequest, Decision, WebhookApprover
from ._attempt import Attempt
from ._errors import ConfigError, Error, FileError, NotDone, SandboxError
from ._extract_code import CodeBlock, extract_code
from ._gate import BudgetEvent, Gate, ToolCall
from ._job import Job
from ._pool import AsyncPool, Pool
from ._result import Result
from ._run import arun, run
from ._sandbox import AsyncSandbox, Sandbox
from ._toolkit import sandbox_tools
from ._tools._call import Call
from ._tools._mcp import McpTools, mcp_tools
from ._tools._tool import Tool, from_langchain, tool

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Answer",
    "ApprovalQueue",
    "ApprovalRequest",
    "AsyncPool",
    "AsyncSandbox",
    "Attempt",
    "BudgetEvent",
    "Call",
    "Chat",
    "CodeBlock",
    "ConfigError",
    "Decision",
    "Error",
    "FileError",
    "Gate",
    "Job",
    "McpTools",
    "ModelError",
    "NotDone",
    "Pool",
    "Result",
    "Sandbox",
    "SandboxError",
    "Step",
    "Tool",
    "ToolCall",
    "WebhookApprover",
    "arun",
    "extract_code",
    "from_langchain",
    "mcp_tools",
    "run",
    "sandbox_tools",
    "tool",
]
