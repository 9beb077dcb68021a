"""`%chat`, `%agent` and `%chat_fix`: a prompt becomes a turn of a thread."""

from typing import Any

from IPython.display import display

from ...core.messages import Message
from ...core.stamps import new_id
from ...core.text import count, listing
from ..data.mentions import unknown_mentions
from ..live.offers import remark
from . import remembered
from .call import Call
from .context import prompt_of, with_variables
from .desk import Desk
from .failures import UsageError
from .flags import short_help
from .job import Job
from .replies import command, run
from .shelf import NotebookThread
from .turns import count_turns, is_unanswered


def chat(desk: Desk, call: Call) -> Any:
    if call.text.strip():
        return _ask(desk, call)
    if call.given:
        raise UsageError(
            f"%{call.magic} has flags but no prompt. Write it after them, or begin the cell with "
            f"%%{call.magic} and write it below. To set defaults, use %chat_config."
        )
    print(short_help(call.magic))
    return None


agent = chat


def chat_fix(desk: Desk, call: Call) -> Any:
    return _ask(desk, call)


def _ask(desk: Desk, call: Call) -> Any:
    if "each" in call.flags:
        from .each import ask_each

        return ask_each(desk, call)
    call.refuse("needs --each.", "concurrency")
    job = Job(desk, call)
    if comparing := len(job.models) > 1:
        from .comparison import check

        check(job)
    prompt, thread = prompt_of(desk, call), _thread(desk, call)
    if unknown := unknown_mentions(call.text, call.namespaces):
        # Said first: a model will gladly describe data that it was never shown.
        names = listing((f"@{name}" for name in unknown), 5)
        display(remark(f"Not attached, since there is no such variable: {names}."), raw=True)
    if "dry-run" in call.flags:
        from .dry_run import show_requests

        twin = thread.fork()
        return show_requests(job, twin, _begin_turn(job, thread.id, twin, prompt)[0])
    messages, notes = _begin_turn(job, thread.id, thread, prompt)
    cell, turn = desk.runs.current(), new_id("turn")
    cell.threads.add(thread.id)
    prompt.setdefault("meta", {}).update(turn=turn, magic=remembered.record(call))
    if cell.mark:
        prompt["meta"]["cell"] = cell.mark
    if comparing:
        from .comparison import ask_all

        return ask_all(job, thread, turn, messages, notes)
    thread.asked = turn, call.given
    return run(job, thread, turn, messages, notes)


def _thread(desk: Desk, call: Call) -> NotebookThread:
    if "no-history" not in call.flags:
        return desk.shelf.get(call.flags.get("thread"))
    call.refuse("cannot go with --no-history, which uses no thread.", "thread", "append")
    thread = NotebookThread.open()
    thread.one_off = True
    return thread


def _begin_turn(
    job: Job, id: str, thread: NotebookThread, prompt: Message
) -> tuple[list[Message], list[str]]:
    """Take back what this cell did when it last ran. Gives the input, and notes for the footer."""
    flags, messages, notes = job.call.flags, thread.state.messages, []
    index = None if "append" in flags else job.desk.runs.current().earlier_turn(id, messages)
    if index is not None:
        notes = _replace_turn(thread, index)
    if is_unanswered(thread.state.messages):
        notes.append("sent with an earlier prompt that got no answer")
    if question := thread.question:
        resume = command("%chat_resume", job.desk.shelf.get(flags.get("thread")))
        raise UsageError(
            f"The last reply still waits for an answer about {question.tool_calls[0].name}. "
            f"{resume} asks again, and {resume} --cancel ends it."
        )
    variables = None if job.pipeline else job.variables()
    return with_variables(prompt, variables, thread.state), notes


def _replace_turn(thread: NotebookThread, index: int) -> list[str]:
    replaced, dropped = thread.state.messages[index:], thread.state.dropped
    failed = all(message["role"] == "user" for message in replaced)
    if failed and dropped and dropped[-1]["at"] == index:
        thread.restore()  # so that `%chat_threads undo` still finds what the failed run replaced
    thread.rewind(index)
    notes = ["replaces this cell's earlier turn"]
    if later := count_turns(replaced) - 1:
        notes[0] += f" and {count(later, 'turn')} after it"
    if any(message["role"] == "tool" for message in replaced):
        notes.append("earlier tool calls are not undone")
    return notes
