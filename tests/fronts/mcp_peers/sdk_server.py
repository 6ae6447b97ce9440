"""A server made with the official SDK, of either major version.

sdk_server.py stdio | events | json | stateless. The last three print their port first.
"""

import importlib.metadata
import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

IS_MODERN = importlib.metadata.version("mcp").startswith("2.")
BEHAVIOUR = sys.argv[1]
WEB = {"json_response": BEHAVIOUR == "json", "stateless_http": BEHAVIOUR == "stateless"}

if IS_MODERN:
    from typing import Annotated

    from mcp.server.mcpserver import Context, Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("peer", log_level="ERROR")
    Region = Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]
else:
    from mcp.server.fastmcp import Context, FastMCP, Image
    from mcp.server.fastmcp.exceptions import ToolError

    server = FastMCP("peer", log_level="ERROR", **WEB)
    Region = str

HARMLESS = ToolAnnotations.model_validate({"readOnlyHint": True})


class Invoice(BaseModel):
    id: str
    cents: int


@server.tool(name="get.invoice", annotations=HARMLESS)
async def get_invoice(id: str) -> Invoice:
    """Return one invoice."""
    await anyio.sleep(0.05)
    return Invoice(id=id, cents=int(id) * 100)


@server.tool(annotations=HARMLESS)
def rows(count: int, region: Region) -> list[str]:
    return [region] * count


@server.tool(annotations=HARMLESS)
def picture():
    return ["a caption", Image(data=b"PNG", format="png")]


@server.tool(annotations=HARMLESS)
def complain() -> None:
    raise ToolError("out of stock")


@server.tool()
def refund(cents: int) -> int:
    return cents


@server.tool(annotations=HARMLESS)
def die() -> None:
    os._exit(9)


@server.tool(annotations=HARMLESS)
async def hang(marker: str) -> None:
    mark = Path(marker).write_text
    mark("waiting")
    try:
        await anyio.sleep_forever()
    finally:
        mark("cancelled")


@server.tool(annotations=HARMLESS)
async def grow(context: Context) -> None:
    server.add_tool(lambda: "grown", name="new", annotations=HARMLESS)
    await (context.notify_tools_changed if IS_MODERN else context.session.send_tool_list_changed)()


if BEHAVIOUR == "stdio":
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app(**WEB) if IS_MODERN else server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
