"""An MCP server on the official SDK: `python mcp_server.py [stubborn | http DESCRIPTOR]`.

It lists its tools three to a page. Over HTTP it wants a token, and /legacy/ speaks only the
older protocol, which has sessions.
"""

import asyncio
import base64
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import mcp_types as types
from mcp import MCPError
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

TOKEN = "open-sesame-1234"
GIF = "R0lGODlhAQABAAAAACw="
NUMBERS = {"type": "object", "properties": {k: {"type": "integer"} for k in "ab"}}
WITH_REF = {
    "type": "object",
    "properties": {"place": {"$ref": "#/$defs/Place"}},
    "required": ["place"],
    "$defs": {"Place": {"type": "object", "properties": {"path": {"type": "string"}}}},
}
SCHEMAS = {"add": NUMBERS | {"required": ["a", "b"]}, "files.read": WITH_REF}
NAMES = "add files.read files_read echo about content structured fail refuse repeat hang die"


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    names = NAMES.split()
    tools = [
        types.Tool(
            name=name,
            description=f"The tool {name}.",
            input_schema=SCHEMAS.get(name, {"type": "object"}),
            annotations=types.ToolAnnotations(read_only_hint=True),
        )
        for name in names[start : start + 3]
    ]
    more = start + 3 < len(names)
    return types.ListToolsResult(tools=tools, next_cursor=str(start + 3) if more else None)


def text(words, **fields):
    return types.CallToolResult(content=[types.TextContent(text=words)], **fields)


def every_kind():
    pdf = base64.b64encode(b"%PDF").decode()
    blob = types.BlobResourceContents(uri="memo://b", mime_type="application/pdf", blob=pdf)
    return [
        types.TextContent(text="first"),
        types.ImageContent(mime_type="image/gif", data=GIF),
        types.AudioContent(mime_type="audio/wav", data=base64.b64encode(b"RIFF").decode()),
        types.ResourceLink(name="notes", uri="memo://n", description="Some notes."),
        types.EmbeddedResource(resource=types.TextResourceContents(uri="memo://t", text="inner")),
        types.EmbeddedResource(resource=blob),
    ]


async def call_tool(context, params):
    given = params.arguments or {}
    match params.name:
        case "add":
            total = given["a"] + given["b"]
            return text(str(total), structured_content={"result": total})
        case "echo":
            return text(given["text"])
        case "about":
            return text(json.dumps({"pid": os.getpid(), "cwd": os.getcwd(), "env": {**os.environ}}))
        case "content":
            return types.CallToolResult(content=every_kind())
        case "structured":
            return types.CallToolResult(content=[], structured_content=given or None)
        case "fail":
            return text("No such row.", is_error=True)
        case "refuse":
            raise MCPError(-32602, "Not today.")
        case "repeat":
            return text("x" * given["times"])
        case "hang":
            Path(given.get("note", os.devnull)).write_text("begun")
            await asyncio.Event().wait()
        case "die":
            print(
                f"Out of cheese. {os.environ.get('SERVICE_KEY', '')}", file=sys.stderr, flush=True
            )
            os._exit(3)
    return text(f"{params.name} {json.dumps(given)}")


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def over_http(descriptor):
    import uvicorn
    from starlette.responses import Response

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != f"Bearer {TOKEN}".encode():
            return await Response(status_code=401)(scope, receive, send)
        if scope.get("path") == "/legacy/mcp":
            if headers.get(b"mcp-protocol-version", b"") >= b"2026":
                return await Response(status_code=400)(scope, receive, send)
            scope["path"] = "/mcp"
        return await inner(scope, receive, send)

    config = uvicorn.Config(app, log_level="critical", lifespan="on")
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    if "http" in sys.argv:
        over_http(int(sys.argv[2]))
    elif "stubborn" in sys.argv:  # it has a child, and leaves neither when asked nor when ignored
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        subprocess.Popen(["sleep", "300"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        asyncio.run(over_stdio())
        time.sleep(300)
    else:
        asyncio.run(over_stdio())
