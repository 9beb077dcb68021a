import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aisuite_nb.notebook.syntax.flags import Flags
from aisuite_nb.notebook.syntax.parser import MagicArgs, next_magic, parse
from aisuite_nb.notebook.syntax.transform import protect_prompts

AWKWARD = r"""explain print({'a': 1}), f"Hi {name}" and \frac{1}{2}"""


@pytest.mark.parametrize(
    ("cell", "prompt"),
    [
        (f"%%chat\n{AWKWARD}", AWKWARD),
        (f"%chat {AWKWARD}", AWKWARD),
        ("%chat what is df?", "what is df?"),
        ("r = %chat what's this??", "what's this??"),
        ("x = 1\n%chat what does echo $x do, or {x + 1}", "what does echo $x do, or {x + 1}"),
        ("%%chat\n>>> 1+1\n2", ">>> 1+1\n2"),
        ("%%chat\nIn [1]: a\n   ...: b", "In [1]: a\n   ...: b"),
        ("%%chat hello", "hello"),
        ("# Exercise 1\n\n%%chat\nwhy?", "why?"),
        ("%%chat first\n  second\n\nthird", "first\n  second\n\nthird"),
        ("%chat C:\\data\\\nx = 2", "C:\\data\\"),
        ("%%agent --no-python\n!ls\n%time x?", "!ls\n%time x?"),
        ("if True:\n    %chat is 数据 clean?", "is 数据 clean?"),
    ],
)
def test_a_prompt_is_sent_as_typed(nb, cell, prompt):
    nb.run(cell)
    assert nb.said == [prompt]


def test_a_prompt_that_python_would_read_is_not_called_a_syntax_error(nb):
    nb.refuses("%agent -t eda\nClean the data.", "write %%agent")
    nb.refuses("%chat\nWhat is a median?", "write %%chat")
    nb.refuses("x = 1\n%%chat\nIt's one.", "%%chat must begin its cell")


def test_a_comment_may_follow_a_magic_that_takes_no_prompt(nb):
    nb.run("%chat_config -t 'week #1'  # the class's thread\n%chat hi # there")
    assert nb.said == ["hi # there"]
    assert "hi # there" in nb.run("%chat_threads show 'week #1'  # what's in it").text


def test_a_magic_inside_a_string_is_text(nb):
    nb.run('text = """\n%chat hi?\n"""')
    assert nb.value("text") == "\n%chat hi?\n"


@given(st.text(st.sampled_from("ab ?$%{}'\"\\\n#>!=(é")).filter(str.strip))
def test_any_body_survives(body):
    [call] = protect_prompts(f"%%chat\n{body}".splitlines(keepends=True))
    assert ast.parse(call).body[0].value.args[2].value == body


def after(magic, line):
    flags = Flags.from_dict(parse(magic, line)[0])
    return next_magic(MagicArgs(magic, flags, flags, "", []))


def test_flags_about_one_prompt_are_left_behind():
    assert after("agent", "-o x -t eda -a f.csv --hide ssn --step") == "%%agent -t eda --hide ssn"
    assert after("chat_fix", "--rows 0") == "%%chat --rows 0"


@pytest.mark.parametrize(
    "line",
    [
        """-s 'Say "no" if it's -1' --no-python""",
        "--allow 'run_shell(git log *)' --allow run_python --deny write_file(a/**)",
        """--set stop='["a b"]' --set seed=1 -s '' --budget $0.5 --max-turns 3""",
        r"--replay 'C:\my files\a.json' -t '-x'",
    ],
)
def test_the_others_read_back_the_same(line):
    assert parse("agent", after("agent", line).removeprefix("%%agent")) == parse("agent", line)


def test_a_header_is_not_saved_with_the_output():
    assert after("chat", """--set extra_headers={"key":"abc"}""") is None
