"""Read what a client posts."""

import json
from typing import Any

import pydantic
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from ..core.events import Answer, Event
from ..core.messages import as_messages, parts_of
from ..tools.signature import explain


class _Chat(pydantic.BaseModel, extra="forbid"):
    input: Any
    # It must fit in the path of a URL.
    session_id: str | None = pydantic.Field(None, pattern=r"^\P{C}+$", max_length=200)
    agent_id: str | None = None


async def read_chat(request: Request, agent_name: str, limit: int) -> tuple[str | None, Any]:
    """The session's id and the thread's input. Raises ValueError or HTTPException."""
    # Any web page can make a browser post a form, but not JSON.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    try:
        chat = _Chat.model_validate(json.loads(await _body(request, limit)))
        if chat.agent_id not in (None, agent_name):
            raise HTTPException(404, f"This app serves only the agent {agent_name!r}.")
        return chat.session_id, _as_input(chat.input)
    except pydantic.ValidationError as error:
        raise ValueError(explain(error)) from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"The request is not JSON: {error}") from None


async def _body(request: Request, limit: int) -> bytearray:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise HTTPException(413, f"A request may have at most {limit:,} bytes.")
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut short.") from None
    return body


def _as_input(given: Any) -> Any:
    if given is None:
        return None
    if isinstance(given, dict) and "type" in given:
        event = Event.from_dict(given)
        if not isinstance(event, Answer):
            raise ValueError(f"{event.type} is not an answer that a client can send.")
        return pydantic.TypeAdapter(type(event)).validate_python(given)
    messages = as_messages(given)
    for message in messages:
        kinds = {part["type"] for part in parts_of(message)}
        if message["role"] != "user" or not kinds or kinds - {"text", "image_url"}:
            raise ValueError(
                "A client sends only user messages, each with text or image_url parts."
            )
    return [{"role": "user", "content": message["content"]} for message in messages]
