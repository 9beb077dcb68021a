"""`%chat`, `%agent` and `%chat_fix`: a prompt becomes a turn of a thread."""

import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Any

from IPython.display import display

from ...agents.budget import CapExceededError
from ...agents.middleware import Handler, Kwargs, MiddlewareBase
from ...agents.result import RunResult
from ...core.ids import new_id, now
from ...core.messages import VARIABLES_HINT, Message, meta_of, text_of
from ...core.state import RunState, explain_shortfall, unsummarised
from ...core.text import count, listing
from ...data.attachments import Attachment, MemoryFile, collect_attachments, user_message
from ...data.mentions import unknown_mentions
from ...errors import BudgetExceededError, ContextOverflowError, UnfinishedReplyError
from ...providers.capabilities import is_told_values
from ..namespace.cell_log import FIX_PROMPT
from ..namespace.variable_list import sample_frames
from ..reports.request import RequestLog, request_report
from ..session.first_run import choose_model
from ..session.paused import save_paused
from ..session.session import Comparison, Session
from ..session.thread_registry import NotebookThread
from ..session.turn_order import notes_on, select_turns
from ..session.turns import Turn, split_turns
from ..syntax.errors import UsageError
from ..syntax.flags import short_help
from ..syntax.parser import MagicArgs, next_magic
from ..turns.audio import attach_audio, is_audio
from ..turns.code_cells import CODE_REQUEST, code_of, fix_in
from ..turns.options import RunOptions, remember_flags
from ..ui import compare, run_reply
from ..ui.followup import remark
from .unattended import thread_for_run


def chat(session: Session, args: MagicArgs) -> Any:
    if args.flags.mcp_prompt and not args.text.strip():
        args = replace(args, text="Follow the attached prompt.")
    if args.text.strip():
        return _ask(session, args)
    if args.explicit.to_dict():
        raise UsageError(
            f"%{args.magic} has flags but no prompt. Write it after them, or begin the cell with "
            f"%%{args.magic} and write it below. To set defaults, use %chat_config."
        )
    print(short_help(args.magic))
    return None


agent = chat


def chat_fix(session: Session, args: MagicArgs) -> Any:
    if not session.cells.failed_source:
        print("There is no recent error, so there is nothing to fix.")  # and Run All goes on
        return None
    return _ask(session, args)


def _ask(session: Session, args: MagicArgs) -> Any:
    args = choose_model(session, args)
    if args.flags.each:
        return ask_each(session, args, args.flags.each)
    args.reject_flags("needs --each.", "concurrency", "executor")
    options = RunOptions(session, args)
    if comparing := len(options.models) > 1:
        check_comparable(options)
    prompt, thread = prompt_of(session, args, options.models), _thread(session, args)
    if unknown := unknown_mentions(args.text, args.namespaces):
        # Said first: a model will gladly describe data that it was never shown.
        names = listing((f"@{name}" for name in unknown), 5)
        display(remark(f"Not attached, since there is no such variable: {names}."), raw=True)
    if args.flags.dry_run:
        twin = thread.fork()
        return show_requests(options, twin, _begin_turn(options, thread.id, twin, prompt)[0])
    messages, notes = _begin_turn(options, thread.id, thread, prompt)
    cell, turn = session.runs.current(), new_id("turn")
    cell.threads.add(thread.id)
    cell.turns.add(turn)
    prompt.setdefault("meta", {}).update(turn=turn, magic=remember_flags(args))
    if chips := options.system.chips:
        prompt["meta"]["instruction_files"] = chips
    if cell.cell:
        ref = replace(cell.cell, notebook=session.threads.notebook)
        prompt["meta"]["cell"] = ref.to_dict() | {"time": now()}
    if comparing:
        return compare_models(options, thread, turn, messages, notes)
    thread.last_flags = turn, args.explicit
    return run_turn(options, thread, turn, messages, notes)


def _thread(session: Session, args: MagicArgs) -> NotebookThread:
    flags, run = args.flags, session.runs.current()
    if not flags.no_history:
        if flags.thread and run.cell and run.unattended and not flags.append:
            return thread_for_run(session.threads, flags.thread, run.cell, dry_run=flags.dry_run)
        thread = session.threads.get(flags.thread)
        thread.joined |= flags.append
        return thread
    args.reject_flags("cannot go with --no-history, which uses no thread.", "thread", "append")
    return session.threads.one_off(run.key)


def _begin_turn(
    options: RunOptions, id: str, thread: NotebookThread, prompt: Message
) -> tuple[list[Message], list[str]]:
    """Gives the reply's input, and notes for its footer."""
    context, attached = options.cells.context()
    notes = _follow_the_notebook(options.session, thread, id, append=options.args.flags.append)
    if (last := thread.last_turn) and last.is_unanswered:
        notes.append("sent with an earlier prompt that got no answer")
    if question := thread.question:
        resume = options.session.threads.get(options.args.flags.thread).command("%chat_resume")
        raise UsageError(
            f"The last reply still waits for an answer about {question.tool_calls[0].name}. "
            f"{resume} asks again, and {resume} --cancel ends it."
        )
    variables = None if options.pipeline else options.variables()
    if variables and any(map(is_told_values, options.models)) and not _guarded(options.args):
        session = options.session
        samples = sample_frames(session.shell, options.args.text, session.settings.redact)
        prompt.setdefault("meta", {})["columns"] = samples
    return [*context, *with_variables(prompt, variables, thread.state)], notes + attached


def _follow_the_notebook(
    session: Session, thread: NotebookThread, id: str, *, append: bool
) -> list[str]:
    """Leave in the thread what stands above the running cell, as far as the kernel can tell."""
    run, document = session.runs.current(), session.document.on_screen
    if run.cell is None or id in run.threads:  # a loop adds to its own turns
        return []
    if document and not document.running:
        document = None
    cell = replace(run.cell, notebook=session.threads.notebook)
    left_out = thread.arrange(select_turns(thread.state, cell, document, append=append))
    return notes_on(left_out, cell, on_screen=document is not None)


def prompt_of(session: Session, args: MagicArgs, models: Sequence[str]) -> Message:
    text = args.text
    files = [file for file in args.flags.attach if not is_audio(file)]
    others: dict[str, Any] = {"files": [*files, *_from_servers(session, args)]}
    found = collect_attachments(text, args.namespaces, **attachment_options(args) | others)
    for file in filter(is_audio, args.flags.attach):
        found.append(attach_audio(file, session.settings.client, models, args.flags))
    if args.magic == "chat_fix":
        text = f"{FIX_PROMPT}\n\n{text}" if text.strip() else FIX_PROMPT
        found.insert(0, session.cells.last_error(values=not _guarded(args)))
    found = [each.redacted(session.settings.redact) for each in found] + recent_cells(session, args)
    return user_message(text, [*found, CODE_REQUEST] if args.flags.code else found)


def attachment_options(args: MagicArgs) -> dict[str, Any]:
    """The files to attach, and what must stay out of attachments."""
    flags = args.flags
    default_hidden = set(flags.hide) - set(args.explicit.hide)
    # In `--hide pay ssn`, the second name has become the prompt's first word.
    word = re.match(r"[\w-]+", args.text) if args.explicit.hide else None
    limits = {"rows": flags.rows, "hide": flags.hide, "default_hidden": default_hidden}
    return {"files": flags.attach, "next_word": word[0] if word else "", **limits}


def _from_servers(session: Session, args: MagicArgs) -> list[MemoryFile]:
    if not (args.flags.mcp_prompt or args.flags.mcp_resource):
        return []
    from .mcp import attached

    return attached(session, args)


def recent_cells(session: Session, args: MagicArgs) -> list[Attachment]:
    if not args.flags.cells:
        return []
    document = session.document.best_known()
    hidden = {
        key for c in (document.cells if document else ()) if c.hidden for key in (c.id, c.source)
    }
    cells = session.cells.recent(args.flags.cells, outputs=not _guarded(args), without=hidden)
    return [cells.redacted(session.settings.redact)]


def _guarded(args: MagicArgs) -> bool:
    """An output or an error's message may show any value, so then neither can be sent."""
    return args.flags.rows == 0 or bool(args.flags.hide)


def with_variables(prompt: Message, variables: str | None, state: RunState) -> list[Message]:
    """The prompt, led by the list of variables unless the model has already read the same list."""
    read = reversed(unsummarised(state))
    told = next((text_of(m) for m in read if meta_of(m).get("hint") == VARIABLES_HINT), "")
    if variables is None or variables == told:
        return [prompt]
    content = variables or "The notebook has no variables now."
    return [{"role": "user", "content": content, "meta": {"hint": VARIABLES_HINT}}, prompt]


def run_turn(
    options: RunOptions, thread: NotebookThread, turn: str, input: Any, notes: Sequence[str] = ()
) -> Any:
    session, flags = options.session, options.args.flags
    session.threads.set_last(thread)
    session.comparison = None
    thread.request_log = (input is None and thread.request_log) or RequestLog()
    ready = options.reply_thread(thread, [thread.request_log, *options.middleware()])
    last = thread.last_turn
    prompt_cell = last.cell.id if last and last.id == turn and last.cell else None
    options.cells.begin(turn, thread.state.messages, prompt_cell)
    try:
        result = run_reply(
            ready,
            input,
            structured_schema=options.schema,
            notes=notes,
            step=flags.step,
            next_magic=None if thread.one_off else next_magic(options.args),
            on_pause=save_paused if thread is session.threads.default else None,
        )
        options.cells.finish()
    except BudgetExceededError as error:
        resume = thread.command("%chat_resume")
        if isinstance(error, CapExceededError):
            error.add_note(f"Once the cap allows, {resume} carries on from here.")
        else:
            error.add_note(f"{resume} --budget N carries on from here, and counts N anew.")
        raise
    except ContextOverflowError as error:
        error.add_note(f"{thread.command('%chat_undo')} takes this turn out of the thread.")
        raise
    finally:
        _keep_undo(options, thread, turn)
    if result.status != "completed":
        set_output(options, value_of(options, result))  # or it would hold an earlier answer
        raise UnfinishedReplyError(_why_unfinished(options, thread))
    if options.args.magic == "chat_fix" or flags.code:
        _put_code_in_cell(options, split_turns(thread.state.messages)[-1], str(result))
    return set_output(options, value_of(options, result))


def _why_unfinished(options: RunOptions, thread: NotebookThread) -> str:
    state, resume = thread.state, thread.command("%chat_resume")
    if options.pipeline:
        rounds = count(options.pipeline.max_iters, "round")
        return f"The goal was not met in {rounds}. Change the goal, or raise max_iters."
    if state.status == "max_turns_exceeded":
        return (
            f"The reply ran out of turns after {count(state.max_turns, 'model call')}. "
            f"{resume} carries on, and --max-turns N allows more."
        )
    if state.status == "max_tokens_exceeded":
        advice = f"{resume} carries on, and --set max_tokens=N allows a longer one."
    else:
        advice = "Reword the prompt and run the cell again, or try another model."
    return f"{explain_shortfall(state.messages[-1])} {advice}"


def _keep_undo(options: RunOptions, thread: NotebookThread, turn: str) -> None:
    session, messages = options.session, thread.state.messages
    if options.has_tools and messages:
        options.undo.finish(session.shell)
        cell = session.runs.current().key
        session.undos.keep(turn, options.undo, split_turns(messages)[-1].messages, thread.id, cell)


def _put_code_in_cell(options: RunOptions, turn: Turn, answer: str) -> None:
    """Put the answer's code in a new cell, without running it."""
    failed = options.session.cells.failed_source
    if options.args.magic != "chat_fix":
        code = code_of(answer, f"{text_of(turn.prompt)}\n{failed}")
    elif any(m["role"] == "tool" and meta_of(m).get("by") == "user" for m in turn.messages):
        return  # the user has accepted or refused a fix in place
    else:
        code = fix_in(answer, failed)
    if code:
        options.session.shell.set_next_input(code, replace=False)
    else:
        print("The answer has no code to put in a new cell.")


def value_of(options: RunOptions, result: RunResult) -> Any:
    # Runner.continue_run asks for no approval, so it must not find the magic's tools there.
    result.agent = result.last_agent = replace(result.agent, tools=options.own_tools)
    options.session.shown_results.add(result)
    return result.structured_output if options.schema else result


def set_output(options: RunOptions, value: Any) -> Any:
    if name := options.args.flags.out:
        options.session.shell.user_ns[name] = value
    return value


class _NotSentError(Exception):
    pass


class _SendNothing(MiddlewareBase):
    def on_model_call(
        self, agent: Any, input_kwargs: Kwargs, next_handler: Handler
    ) -> AsyncIterator[Any]:
        raise _NotSentError


def show_requests(options: RunOptions, thread: NotebookThread, messages: list[Message]) -> None:
    """`--dry-run`: the loop runs on a fork, up to the moment at which it would call the model."""
    for model in options.models:
        request_log = RequestLog()
        twin = options.reply_thread(thread.fork(), [request_log, _SendNothing()], model)
        twin.trace_sinks = ()
        try:
            twin.reply_sync(messages, structured_schema=options.schema)
        except Exception:  # a pipeline takes the refusal for its agent's failure
            if not request_log.exchanges:
                raise
        for first in list(request_log.exchanges)[:1]:
            request = first.model, first.messages, first.tools, first.settings
            display(request_report(*request, twin.client.redact))
    print("Nothing was sent.")


def check_comparable(options: RunOptions) -> None:
    if options.has_tools or options.pipeline:
        raise UsageError(
            "Several models cannot be compared with tools, because they would share one namespace "
            "and one folder. Give one -m, or compare with %chat."
        )
    if options.args.magic == "chat_fix":
        raise UsageError("%chat_fix offers one corrected cell, so it takes one -m.")


def compare_models(
    options: RunOptions,
    thread: NotebookThread,
    turn: str,
    messages: list[Message],
    notes: Sequence[str],
) -> Any:
    """Several `-m`: each answers on a fork, and the thread takes the answer that is kept."""
    session, state, thread.request_log = options.session, thread.state, RequestLog()
    middleware = [thread.request_log, *options.middleware()]
    start, first_step = len(state.messages), len(state.steps)
    twins = [options.reply_thread(thread.fork(), middleware, model) for model in options.models]
    comparison = session.comparison = Comparison(thread, turn, start, options.models, [])
    session.threads.set_last(thread)
    commands = [f"%chat_threads keep {n}" for n, _ in enumerate(twins, 1)]
    try:
        results = compare(
            twins,
            messages,
            keep=comparison.choose,
            commands=[] if thread.one_off else commands,
            structured_schema=options.schema,
            notes=notes,
        )
    finally:
        states = [twin.state for twin in twins]
        finished = [s.status == "completed" and len(s.messages) > start for s in states]
        comparison.answers = [
            s.messages[start:] if whole else None for s, whole in zip(states, finished, strict=True)
        ]
        # The ledger takes every answer, since all were paid for.
        thread.extend(steps=[step for s in states for step in s.steps[first_step:]])
    values = set_output(options, [value_of(options, result) for result in results])
    if short := [model for model, whole in zip(options.models, finished, strict=True) if not whole]:
        raise UnfinishedReplyError(
            f"{listing(short)} gave no whole answer. Each model's column says how it ended."
        )
    return values


def ask_each(session: Session, args: MagicArgs, name: str) -> Any:
    """`%chat --each`: one question for each row, outside any thread."""
    from ..turns import each

    args.reject_flags("cannot go with --each, whose rows are in no thread.", "thread", "append")
    args.reject_flags("cannot go with --each.", "step", "code")
    options = RunOptions(session, args)
    if len(options.models) > 1 or options.pipeline:
        raise UsageError("--each takes one model, and no GoalPipeline. Give one -m.")
    thread, dry = NotebookThread(), args.flags.dry_run
    executor = args.flags.executor and args.find("executor", args.flags.executor)
    files: dict[str, Any] = {"files": [*args.flags.attach, *_from_servers(session, args)]}
    batch = each.prepare(
        options.agent,
        each.row_options(options, remote=bool(executor)),
        args.text,
        name,
        args.namespaces,
        extra=recent_cells(session, args),
        schema=options.schema,
        concurrency=args.flags.concurrency,
        executor=executor,
        **attachment_options(args) | files,
    )
    if dry:
        print(f"The first of {batch.total:,} requests:")
        return show_requests(options, thread, [batch.message(0)])
    try:
        frame = each.run(batch)
    except BaseException:
        if batch.answered:
            set_output(options, batch.frame())
        raise
    display(frame)
    return set_output(options, frame)
