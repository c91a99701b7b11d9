"""Serves the tools with the official SDK, on standard input and output."""

from __future__ import annotations

import traceback

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from cudaview import __version__
from cudaview.agent.tools import TOOLS, Tools, schema_of
from cudaview.errors import CudaviewError
from cudaview.recipes.verbs import Effect
from cudaview.report.words import Face, error_text


def _described(name: str) -> types.Tool:
    _, description, effect = TOOLS[name]
    marks = types.ToolAnnotations(read_only_hint=effect is Effect.READS, destructive_hint=effect is Effect.RUNS)
    return types.Tool(name=name, description=description, input_schema=schema_of(name), annotations=marks)


async def serve(tools: Tools, instructions: str) -> None:
    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_described, TOOLS)])

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, is_error = await tools.call(params.name, params.arguments or {}), False
        except CudaviewError as error:
            text, is_error = error_text(error, Face.RECIPE), True
        except Exception as error:
            traceback.print_exc()
            text, is_error = f"A bug in cudaview: {error!r}. The session goes on.", True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)

    server: Server[object] = Server(
        "cudaview", version=__version__, instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        await tools.close()
