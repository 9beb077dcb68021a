"""Reads the entries of earlier versions of the replay file.

The words below are those that these versions were written with, and never change.
"""

import json
import re

from ..core.terminal import overprint
from ..core.text import map_strings
from ..core.wording import boilerplate, split_boilerplate
from ..privacy.secrets import redact
from ..stores.upgrade import TOOLKIT_BY_OLD_NAME
from .entries import Entry, head_entry, summarise_entry

_PHRASES = (
    "You are a helpful assistant in the user's Jupyter notebook. Answer briefly, in markdown.",
    "You are a data assistant in the user's Jupyter notebook. Use the tools to do what the user "
    "asks, then answer briefly from the results.",
    "This notebook cell failed. Say briefly why. "
    "Then give the whole corrected cell in a single ```python block.",
    "The whole task. The agent sees nothing else.",
    "What you did, and the outcome.",
    "Why. After a fail, what must change.",
    "The executor's report:",
    "Check whether the goal is met.",
    "The goal is not met yet. The verifier says:",
    "Summarise the conversation above for the assistant that will carry it on without seeing it. "
    "Keep names, numbers, paths and the user's wishes exactly. Be brief, and use these headings: "
    "Task overview, Current state, Important discoveries, Next steps, Context to preserve.",
    "A summary of the conversation so far:",
    "The user's latest request:",
    "(no output)",
    "[A progress bar is shown to the user.]",
)
_ATTACHMENTS = (
    "Attached ",
    "The cell:\n",
    "The notebook cells that ran last",
    "No cell has run yet.",
    "Answer with the code for one notebook cell",
)
_INVALID = (
    "Invalid arguments for ",
    "There is no tool named ",
    "The arguments are not valid JSON",
    "This call was cut off",
)
_VARIABLES = re.compile(r"\s*Variables in the notebook:\n.*", re.DOTALL)
_HAND_OVER = re.compile(r"\AHand a task to the agent (.*), and get its answer\.\Z")
_SUBAGENT_INPUT = {"input": {"type": "string", "description": ""}}
_LINES = "[{path}: lines {start_line} to {end_line} of {total_lines}]\n{content}"
_PLOTLY = "\n[A plotly chart"
_NO_PAGE = "There is no page here"
_RAN = re.compile(r"(?m)^(?:Output:|It failed:|It ran, with no output\.)$")

for _phrase in _PHRASES:
    boilerplate(_phrase)


def upgrade(entry: Entry, version: int, earlier: list[Entry]) -> Entry | None:
    """The entry as it would be written now, or None if it is all ours. It keeps its `version`,
    since it may lack what a later one records. `earlier` are the entries before it."""
    second = _from_version_1(entry, earlier) if version == 1 else entry
    if second and second.get("role") in ("system", "user", "tool"):
        second = map_strings(second, redact)  # those versions knew fewer secrets
    return second and _from_version_2(second) | {"version": version}


def head_by_names(head: Entry) -> Entry:
    """A request's first entry as these versions wrote it. They took any tool with a name of ours,
    such as an MCP server's `read_file`, for our own."""
    specs = [(tool, TOOLKIT_BY_OLD_NAME.get(tool["name"], "")) for tool in head["tools"]]
    named = head_entry(head["model"], head["settings"], specs)
    return named | {"toolkits": sorted({*named["toolkits"], *head.get("toolkits", ())})}


def _from_version_2(entry: Entry) -> Entry:
    if "model" in entry:
        return entry | {"tools": [_without_agent_name(tool) for tool in entry["tools"]]}
    if not entry.get("text") and entry.get("described", "").startswith("<conversation>"):
        return summarise_entry(entry["described"])
    if entry["role"] != "tool":
        return entry
    output = entry.get("output", "")
    if toolkit := TOOLKIT_BY_OLD_NAME.get(entry.get("tool", "")):
        entry = entry | {"toolkit": toolkit}
    if toolkit != "notebook":
        return entry | {"output": split_boilerplate(output)[0]}
    # A cell's plotly chart was summed up without its values, so it cannot be compared with today's.
    ran = entry["tool"] != "read_cells" and bool(_RAN.search(output)) and _PLOTLY not in output
    return entry | {"no_page": output.startswith((_NO_PAGE, _INVALID[1])), "ran": ran}


def _without_agent_name(tool: Entry) -> Entry:
    """Of our description of a sub-agent, version 2 kept the agent's name."""
    description = tool.get("description", "")
    is_name = " " not in description or description.replace(" ", "_") == tool["name"]
    if is_name and tool.get("parameters", {}).get("properties") == _SUBAGENT_INPUT:
        return tool | {"description": ""}
    return tool


def _from_version_1(entry: Entry, earlier: list[Entry]) -> Entry | None:
    """Version 1 held our wording mixed with the user's."""
    if "model" in entry:
        tools = map_strings(entry["tools"], lambda text: _HAND_OVER.sub(r"\1", text))
        return head_by_names(entry | {"tools": tools})
    role, text, output = entry["role"], entry.get("text", ""), entry.get("output", "")
    if role == "system":  # a pipeline's agents had the variables here
        return {"role": role, "text": _VARIABLES.sub("", split_boilerplate(text)[0])}
    if role == "tool":
        return {"role": role, **_result(output, _tool_name(earlier))}
    if role != "user":
        return entry
    if not text and output:  # a hint
        return {"role": role, "described": output} if output.startswith("<conversation>") else None
    field = "described" if output.startswith(_ATTACHMENTS) else "output"
    return {"role": role, "text": split_boilerplate(text)[0], field: output}


def _tool_name(earlier: list[Entry]) -> str:
    """The name of the tool whose call the next result answers."""
    for answered, entry in enumerate(reversed(earlier)):
        if entry.get("role") != "tool":
            return "".join(entry.get("calls", [])[answered : answered + 1]).partition(" ")[0]
    return ""


def _result(output: str, name: str) -> Entry:
    if output.startswith('{"error": "Tool call denied by '):
        denial = json.loads(output)
        reason = denial["reason"] if denial["error"].endswith("the user") else None
        return {"state": "denied", "output": reason or ""}
    if output.startswith(_INVALID):
        return {"state": "invalid"}
    result = {"tool": name, "output": overprint(output)}
    # The state was not kept. But our toolkits answered in JSON, and failed in plain words.
    if TOOLKIT_BY_OLD_NAME.get(name) not in (None, "python", "reading"):
        result["state"] = "success" if output.startswith(("{", "[", '"')) else "error"
    if result.get("state") == "success" and name == "read_file":
        result["output"] = json.loads(output)
    if result.get("state") == "success" and name == "read_file_lines":
        result["output"] = _LINES.format(**json.loads(output))
    return result
