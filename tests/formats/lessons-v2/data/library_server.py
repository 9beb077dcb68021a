from mcp.server.mcpserver import MCPServer

server = MCPServer("library")
SHELVES = {"astronomy": "C4", "history": "A2", "poetry": "F9"}


@server.tool()
def find_shelf(subject: str) -> str:
    """Find the shelf that holds the books on a subject."""
    return SHELVES.get(subject.lower(), "There are no books on that subject.")


server.run()
