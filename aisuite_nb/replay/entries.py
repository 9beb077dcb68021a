"""A request as a recording holds it: what the user supplied, apart from our own wording.

An entry's `text` is what a person or the model wrote, its `output` is what the user's code made,
and `described` is the user's data in our words.
"""

import base64
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable
from typing import Any

from ..core.messages import (
    PYTHON_TOOL,
    SYSTEM_ROLES,
    VARIABLES_HINT,
    Message,
    Part,
    meta_of,
    notes_of,
    parts_of,
    split_data_url,
)
from ..core.terminal import overprint
from ..core.text import fenced
from ..core.wording import split_own

Entry = dict[str, Any]

# Our tools by toolkit. The user chooses toolkits; which tools each has is ours to change.
_TOOLS = {
    "python": "run_python",
    "files": "list_files read_file read_file_lines search_files",
    "edit": "write_file replace_in_file apply_unified_diff apply_patch",
    "git": "git_status git_diff",
    "shell": "run_shell",
    "tasks": "TaskCreate TaskGet TaskList TaskUpdate",
    "ask": "AskUser",
    "plan": "SubmitPlan",
    "notebook": "read_cells insert_cell edit_cell delete_cell run_cell",
    "reading": "ReadResult",
    "skills": "read_skill",
}
TOOLKITS = {name: toolkit for toolkit, names in _TOOLS.items() for name in names.split()}
# These come and go with the front end, the folder and the length of results.
_UNCHOSEN = {"notebook", "reading", "skills"}
# Its parameters are the user's schema.
OUTPUT_TOOL = "GenerateStructuredOutput"
# These say how to reach the model, and may hold keys.
_TRANSPORT = ("api_key", "extra_headers", "extra_query", "headers", "timeout")

SEGMENT = r"[\w.@+~-]+"
FENCED = re.compile(r"(?ms)^(`{3,})\w*\n(.*?)^\1$")
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}")


def entries_of(
    model: str, messages: list[Message], tools: Any, settings: dict[str, Any]
) -> list[Entry]:
    """The model, settings and tools, and then an entry for each message that is not all ours."""
    here = _local_folders()

    def portable(text: str) -> str:
        return _ADDRESS.sub("<address>", here.sub("<folder>", text.replace("\r\n", "\n")))

    kept = {k: v for k, v in settings.items() if v is not None and k not in _TRANSPORT}
    specs = [tool.get("function", tool) for tool in tools or ()]
    head = json.loads(json.dumps(head_entry(model, kept, specs), default=repr))
    entries = [head, *filter(None, map(_entry, messages))]
    return [map_strings(entry, portable) for entry in entries]


def head_entry(model: str, settings: dict[str, Any], specs: list[dict[str, Any]]) -> Entry:
    """Our tools are reduced to the names of their toolkits."""
    toolkits = {TOOLKITS[spec["name"]] for spec in specs if spec["name"] in TOOLKITS}
    tools = [
        spec | {"description": ""} if spec["name"] == OUTPUT_TOOL else spec
        for spec in specs
        if spec["name"] not in TOOLKITS
    ]
    return {
        "model": model,
        "settings": settings,
        "tools": map_strings(tools, lambda text: split_own(text)[0]),
        "toolkits": sorted(toolkits - _UNCHOSEN),
    }


def _entry(message: Message) -> Entry | None:
    role, hint = message["role"], meta_of(message).get("hint")
    texts = [_part_text(part) for part in parts_of(message)]
    fields: dict[str, Any]
    if hint == VARIABLES_HINT:
        return {"role": "variables", "output": "\n".join(texts)}
    if hint == "summarise":  # the whole request, so it alone tells one summary from another
        fields = {"described": "\n".join(texts)}
    elif hint:
        return None
    elif role in SYSTEM_ROLES:
        text, ours = split_own("\n".join(texts))
        quoted = (block[0] for phrase in ours for block in FENCED.finditer(phrase))
        fields = {"text": text, "described": "\n".join(quoted)}
    elif role == "user":
        fields = _prompt_fields(message, texts)
    elif role == "tool":
        fields = _result_fields(message, "\n".join(texts))
    else:
        calls = (call["function"] for call in message.get("tool_calls") or ())
        fields = {
            "text": "\n".join(texts),
            "calls": [f"{call['name']} {call['arguments']}" for call in calls],
        }
    return {"role": role} | {name: value for name, value in fields.items() if value}


def _prompt_fields(message: Message, texts: list[str]) -> dict[str, Any]:
    attached = {chip["part"] for chip in meta_of(message).get("chips", ())}
    others = list(enumerate(texts))[1:]
    return {
        "text": split_own("".join(texts[:1]))[0],
        "described": "\n".join(text for at, text in others if at in attached),
        "output": "\n".join(text for at, text in others if at not in attached),
    }


def _result_fields(message: Message, output: str) -> dict[str, Any]:
    meta, name = meta_of(message), message.get("name")
    state = meta.get("state", "success")
    if state == "denied":
        output = (meta.get("reason") or "") if meta.get("by") == "user" else ""
    elif meta.get("error_type") == "ToolError" and "by" not in meta and name != PYTHON_TOOL:
        state = "invalid"  # the call never came to a decision, and the error is in our words
    return {
        "tool": name,
        "state": state,
        "output": overprint(output),
        **{key: notes_of(message).get(key) for key in ("child_output", "has_description")},
    }


def _part_text(part: Part) -> str:
    if "text" in part:
        return str(part["text"]) if part.get("type") == "text" else fenced(part["text"])
    image = split_data_url(part.get("image_url", {}).get("url", ""))
    # A figure's bytes change with the fonts and the version. Its PNG begins by naming its maker.
    if image and b"Matplotlib" in base64.b64decode(image[1][:400] + "=="):
        return "<figure>"
    digest = hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest()
    return f"<{part.get('type')} {digest[:16]}>"


def folder_pattern(folder: str) -> str:
    """Matches the folder with either kind of slash, also inside JSON or a repr."""
    return r"(?<![\w/.])" + r"(?:/|\\+)".join(map(re.escape, re.split(r"[/\\]", folder)))


def _local_folders() -> re.Pattern[str]:
    """The working folder, the home folder, and the temporary folder with those inside it."""
    named = [folder_pattern(f) for f in (os.getcwd(), os.path.expanduser("~")) if len(f) > 3]
    temporary = rf"{folder_pattern(tempfile.gettempdir())}(?:[/\\]{SEGMENT}(?=[/\\]))*"
    return re.compile(rf"(?:{'|'.join([*named, temporary])})(?![\w-])")


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
