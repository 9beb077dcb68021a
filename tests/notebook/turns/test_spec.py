import pytest

import aisuite_nb as ai
from aisuite_nb.notebook.syntax.errors import UsageError
from aisuite_nb.notebook.syntax.flags import Flags
from aisuite_nb.notebook.syntax.parser import MagicArgs, parse
from aisuite_nb.notebook.turns.spec import read_spec

ECHO = ai.Agent(name="echo", model="mock:echo")
NAMES = {"goal": ai.GoalPipeline(ECHO, ECHO), "echo": ECHO}


def args_of(magic, line, defaults=""):
    explicit, beneath = (Flags.from_dict(parse(magic, each)[0]) for each in (line, defaults))
    return MagicArgs(magic, explicit, explicit.over(beneath), "hi", [NAMES])


def test_it_opens_nothing_that_the_flags_name(tmp_path):
    spec = read_spec(args_of("agent", f"--mcp {tmp_path}/mcp.json --replay {tmp_path}/r.jsonl"))
    assert spec.runs_python
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "misfit"),
    [
        ("--each rows", "-t eda"),
        ("--each rows", "--notebook"),
        ("", "--concurrency 2"),
        ("--no-history", "--append"),
        ("-m mock:a -m mock:b", "--step"),
        ("", "--strict"),
        ("--agent goal", "--schema missing"),
        ("--agent goal", "--notebook"),
    ],
)
def test_a_flag_that_does_not_fit_fails_on_the_line_and_is_passed_over_as_a_default(line, misfit):
    with pytest.raises(UsageError, match=r"cannot go with|needs --"):
        read_spec(args_of("chat", f"{line} {misfit}"))
    args = args_of("chat", line, defaults=misfit)
    assert read_spec(args).flags == args_of("chat", line).flags
    assert args == args_of("chat", line, defaults=misfit)


def test_a_default_that_is_passed_over_rules_out_nothing():
    assert read_spec(args_of("chat", "--agent goal --code", defaults="--schema missing")).flags.code
