"""The tool `aggregate`, on the user's variables."""

from dataclasses import replace
from typing import Any

from ...toolkits.aggregate_tool import aggregate
from ...tools.tool import Tool, as_tool
from ..graph import tracker_of


def aggregate_tool(shell: Any) -> Tool:
    """Each call is a step that reads its variable, so the answer goes stale when that changes."""
    tool = as_tool(aggregate(shell.user_ns)[0])

    def tracked(data: str, **arguments: Any) -> None:
        name = data.partition(".")[0]
        with tracker_of(shell).outside_cell(name if name in shell.user_ns else ""):
            tool.function(data=data, **arguments)

    return replace(tool, function=tracked)
