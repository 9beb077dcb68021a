import re
from pathlib import Path

import pytest

from aisuite_nb.notebook.syntax.errors import UsageError
from aisuite_nb.notebook.syntax.flags import FLAGS, MAGICS, MODES
from aisuite_nb.notebook.syntax.parser import model_settings, parse
from aisuite_nb.permissions.engine import PermissionMode

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize(
    ("line", "flags", "prompt"),
    [
        ('what\'s "this"?  ', {}, 'what\'s "this"?  '),
        ("-t eda why -m here?", {"thread": "eda"}, "why -m here?"),
        ("--thread=eda hi", {"thread": "eda"}, "hi"),
        ("-t 'my thread' it's", {"thread": "my thread"}, "it's"),
        ("-s 'don't ramble' hi", {"system": "don't ramble"}, "hi"),
        (r'-s "say \"hi\" first" go', {"system": 'say "hi" first'}, "go"),
        (r"-a C:\new\bob's.csv hi", {"attach": [r"C:\new\bob's.csv"]}, "hi"),
        ("--allow run_shell(git diff:*) go", {"allow": ["run_shell(git diff:*)"]}, "go"),
        ("-m ollama:qwen3:8b-q8_0 -m a:b hi", {"model": ["ollama:qwen3:8b-q8_0", "a:b"]}, "hi"),
        ("--mode Accept-Edits --context 8,000", {"mode": "accept_edits", "context": 8000}, ""),
        ("--budget $0.50 go", {"budget": "$0.50"}, "go"),
        ("--append -- --force does what?", {"append": True}, "--force does what?"),
        ("--   indented", {}, "  indented"),
        ("-5 is negative", {}, "-5 is negative"),
        ("- a list", {}, "- a list"),
        ("--- a rule", {}, "--- a rule"),
        ("-s “Be brief” hi", {"system": "Be brief"}, "hi"),
        ("—said who?", {}, "—said who?"),
        ("explain git clean --dry-run", {}, "explain git clean --dry-run"),
        ("-- give @script a --dry-run", {}, "give @script a --dry-run"),
        ("is --dry-run in git safe?", {}, "is --dry-run in git safe?"),
    ],
)
def test_flags_end_where_the_prompt_begins(line, flags, prompt):
    assert parse("agent", line) == (flags, prompt)


@pytest.mark.parametrize(
    ("magic", "line", "words"),
    [
        ("chat", "--modle a:b hi", "Did you mean --model?"),
        ("chat", "--dry hi", "Did you mean --dry-run?"),
        ("chat", "--help", "%chat? lists its flags"),
        ("chat", "--max_tokens 9 hi", "Use --set"),
        ("chat_config", "--api-key sk-1", "in a .env file"),
        ("chat", "—hide email about @sales", "Type it as --hide"),
        ("chat", "about @sales --hide email", "--hide comes after the prompt"),
        ("chat", "about @sales --rows=0 -t eda", "--rows comes after the prompt"),
        ("chat", "-t eda about @sales --dry-run", "--dry-run comes after the prompt"),
        ("chat", "-T files hi", "Use %agent"),
        ("chat", "--base-url x", "Use %chat_config"),
        ("chat", "-t", "-t needs a value"),
        ("chat", "-t --append hi", "-t needs a value"),
        ("chat", "-t a -t b hi", "twice"),
        ("chat", "--append=no hi", "takes no value"),
        ("chat", "-m gpt-4o hi", "provider:model"),
        ("chat", "-o 2x hi", "Python variable"),
        ("chat", "--rows -1 hi", "0 or more"),
        ("chat", "--set temperature 1", "KEY=VALUE"),
        ("chat", "--set model=other hi", "fills in model itself"),
        ("chat", "-s 'never closed", "never closed"),
        ("agent", "--allow run_shell(ls go", "never closed"),
        ("agent", "--mode plann go", "Did you mean plan?"),
        ("agent", "--budget lots go", "--budget cannot be 'lots'"),
    ],
)
def test_a_mistake_names_its_fix(magic, line, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        parse(magic, line)


def test_a_key_given_in_place_of_its_variable_is_not_quoted_back():
    with pytest.raises(UsageError) as caught:
        parse("chat_config", "--key-env sk-abcdef123456")
    assert "abcdef" not in str(caught.value)


def test_settings_have_the_types_that_they_look_like():
    line = (
        """--set a=0.1 --set b=true --set c=None --set d=high --set e="12" --set f=["x y", "z"] """
        """--set g='{"h": 1}' --set i='two words' hi"""
    )
    flags, prompt = parse("chat", line)
    assert prompt == "hi"
    assert model_settings(flags["set"]) == {
        "a": 0.1,
        "b": True,
        "c": None,
        "d": "high",
        "e": "12",
        "f": ["x y", "z"],
        "g": {"h": 1},
        "i": "two words",
    }


def test_the_modes_are_the_engines():
    assert set(MODES) == set(PermissionMode)


def test_the_manual_lists_every_magic_and_flag_and_no_other():
    page = (DOCS / "magics.md").read_text()
    tables = "".join(re.findall(r"^\| Flag \| Meaning \|\n(?:\|.*\n)+", page, re.MULTILINE))
    rows = re.findall(r"^\| `([^`]*)`", tables, re.MULTILINE)
    assert sorted(rows) == sorted(map(str, FLAGS.values()))
    assert [name for name in MAGICS if f"%{name}`" not in page] == []
