"""Save a finished turn with its cell, as the record that Run All goes by."""

import json
from collections.abc import Sequence
from typing import Any

from ...core.ids import new_id
from ..document.cells import digest
from ..document.record import Record, prompt_fields
from ..session.session import Session
from ..session.turns import Turn
from ..syntax.parser import MagicArgs
from .spec import TurnSpec


def is_recorded(args: MagicArgs) -> bool:
    """`--append` asks anew each time on purpose, and a recording answers for itself."""
    return not (args.flags.replay or args.flags.append or args.flags.dry_run)


def call_digest(args: MagicArgs) -> str:
    """Tells apart the prompts of one cell."""
    return digest(json.dumps([args.magic, args.text]))


def save_turns(session: Session, spec: TurnSpec, turns: Sequence[Turn]) -> None:
    """Several turns are those of a comparison, of which the user has yet to choose one."""
    _save(
        session,
        spec,
        turn=turns[0].id,
        replies=[turn.messages[turn.messages.index(turn.prompt) + 1 :] for turn in turns],
        chosen=0 if len(turns) == 1 and not spec.flags.no_history else None,
        **prompt_fields(turns[0].prompt),
    )


def save_rows(session: Session, spec: TurnSpec, rows: list[Any]) -> None:
    _save(session, spec, turn=new_id("turn"), prompt=spec.args.text, rows=rows)


def _save(session: Session, spec: TurnSpec, **fields: Any) -> None:
    if is_recorded(spec.args):
        fields |= {"source": session.answers.source, "call": call_digest(spec.args)}
        session.answers.save(Record(thread=spec.flags.thread, out=spec.flags.out, **fields))
