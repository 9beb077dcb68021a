"""Ask for the result of a call that a person carries out: the agent's questions, or any other."""

import json
from typing import Any

from ...core.events import ExternalExecutionResultEvent, RequireExternalExecutionEvent
from ...core.messages import ASK_TOOL
from .forms import Action, Ask, Field, Form, Option


async def ask_result(
    ask: Ask, question: RequireExternalExecutionEvent, resume: str
) -> ExternalExecutionResultEvent:
    call = question.tool_calls[0]
    unattended = (
        f"{call.name} waits for a person's answer, and nobody can give it in this run.\n"
        f"Leave that tool out, or add --deny {call.name}; no --allow or --mode can answer for it.\n"
        f"The thread is paused: {resume} asks again."
    )
    if call.name == ASK_TOOL:
        return await _ask_questions(ask, question, unattended)
    result = Field("Result", "code", help="This tool runs outside the notebook.")
    send = Action("Send result", "y", [result], primary=True)
    actions = [send, Action("Send as an error", "e", [result])]
    chosen = await ask(Form(f"What did {call.name} give?", actions, unattended))
    return question.answer(result.text, error=chosen is not send)


async def _ask_questions(
    ask: Ask, question: RequireExternalExecutionEvent, unattended: str
) -> ExternalExecutionResultEvent:
    fields = [_field(each) for each in json.loads(question.tool_calls[0].input)["questions"]]
    form = Form("", [Action("Answer", "y", fields, primary=True)], unattended)
    while True:
        await ask(form)
        missing = [each.label for each in fields if not (each.selected or each.text.strip())]
        if not missing:
            break
        form.problem = f"Choose or write an answer to: {missing[0]}"
    answers, lines = [], []
    for field in fields:
        other = {"other": field.text.strip()} if field.text.strip() else {}
        answers.append({"question": field.label, "selected": field.selected} | other)
        lines.append(f"{field.label}\nAnswer: {'; '.join([*field.selected, *other.values()])}")
    return question.answer("\n\n".join(lines), metadata={"answers": answers})


def _field(asked: dict[str, Any]) -> Field:
    options = [
        Option(each["label"], each.get("description") or "", each.get("preview") or "")
        for each in asked["options"]
    ]
    return Field(
        asked["question"],
        "many" if asked.get("multi_select") else "one",
        options=options,
        help=asked.get("context") or "",
    )
