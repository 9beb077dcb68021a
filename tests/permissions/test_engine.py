import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aisuite_nb.events import PermissionRule
from aisuite_nb.permissions.engine import PermissionEngine, PermissionMode
from aisuite_nb.toolkits import LocalWorkspace
from aisuite_nb.tools.tool import resolve_tools, tool
from tests.support.toolkits import put

TOOLS = {}


@pytest.fixture(autouse=True)
def tools(scratch_folder):
    class Lazily(dict):  # reading a signature is the slow part of these tests
        def __missing__(self, name):
            return resolve_tools([functions[name]])[name]

    def plain(): ...

    @tool(read_only=True, requires_approval=True)
    def guarded(): ...

    functions = {fn.__name__: fn for fn in [*LocalWorkspace().tools, plain, guarded]}
    global TOOLS
    TOOLS = Lazily()


def decide(name, value=None, mode="default", **rules):
    key = {"run_shell": "command", "apply_patch": "patch"}.get(name, "path")
    parsed = [PermissionRule.parse(t, how) for how, texts in rules.items() for t in texts]
    return PermissionEngine(mode, parsed).check(TOOLS[name], {key: value} if value else {})


def verdict(*call, **options):
    return decide(*call, **options).behavior


@pytest.mark.parametrize(
    ("call", "rules", "row"),
    [
        (("read_file", "f"), {"deny": ["read_file"], "allow": ["read_file"]}, "deny " * 6),
        (("read_file", "f"), {"ask": ["read_file"]}, "ask ask ask ask deny ask"),
        (("read_file", ".env"), {"allow": ["read_file"]}, "ask ask deny allow deny deny"),
        (("read_file", "f"), {}, "allow " * 6),
        (("write_file", "f"), {}, "ask allow deny allow deny deny"),
        (("plain",), {"allow": ["plain"]}, "allow allow deny allow allow deny"),
        (("plain",), {"passthrough": ["plain"]}, "ask ask deny allow deny deny"),
        (("guarded",), {}, "ask ask deny allow deny deny"),
    ],
)
def test_the_table(call, rules, row):
    assert [verdict(*call, mode=mode, **rules) for mode in PermissionMode] == row.split()


def test_who_decided():
    assert decide("read_file", "f").by == "read-only"
    assert decide("plain", mode="dont_ask").by == "mode dont_ask"
    assert (
        decide("run_shell", "git diff", allow=["run_shell(git diff:*)"]).by
        == "rule run_shell(git diff:*)"
    )
    assert "sensitive" in decide("read_file", ".env", mode="explore").reason


def test_edits_outside_the_working_folders_ask():
    engine = PermissionEngine("accept_edits", working_directories=["out"])
    verdicts = [
        engine.check(TOOLS["write_file"], {"path": p}).behavior for p in ("out/f", "out2/f")
    ]
    assert verdicts == ["allow", "ask"]


def test_path_rules_match_resolved_paths():
    put("reports/a"), put("src/a")
    os.symlink("../src", "reports/link")
    allow = ["write_file(reports/**)"]
    for path in ("reports/a", "./reports/x/y", os.path.abspath("reports/a")):
        assert verdict("replace_in_file", path, allow=allow) == "allow"
    for path in ("reports/../src/a", "reports/link/a", "reports2/a", "REPORTS/a"):
        assert verdict("write_file", path, allow=allow) == "ask"


def test_a_patch_needs_every_path_allowed_and_one_denied():
    patch = "*** Begin Patch\n*** Update File: a/f\n*** Move to: b/f\n*** End Patch"
    assert verdict("apply_patch", patch, allow=["write_file(a/**)"]) == "ask"
    assert verdict("apply_patch", patch, allow=["write_file(a/**)", "apply_patch(b)"]) == "allow"
    assert verdict("apply_patch", patch, "bypass", deny=["write_file(b/**)"]) == "deny"


@pytest.mark.parametrize("pattern", ["hr/**", "hr", "./hr/", "**/*.csv", "*.csv", "alias/*"])
def test_a_deny_on_reading_covers_every_tool(pattern):
    put("hr/pay.csv")
    os.symlink("hr", "alias")
    calls = [
        (name, "alias/pay.csv")
        for name in ("read_file_lines", "search_files", "git_diff", "write_file")
    ]
    calls += [
        ("read_file", "HR/Pay.CSV"),
        ("run_shell", "cat h*/p*"),
        ("run_shell", "cd hr; wc <pay.csv"),
    ]
    for call in calls:
        assert verdict(*call, "bypass", deny=[f"read_file({pattern})"]) == "deny", call
    assert verdict("read_file", "hr.txt", deny=[f"read_file({pattern})"]) == "allow"


def test_a_deny_on_writing_covers_redirections_but_not_reading():
    deny = ["write_file(raw/**)"]
    for command in ("echo > raw/f", "cd raw && echo >> f", "sh -c 'echo > raw/f'", "$a > raw/f"):
        assert verdict("run_shell", command, "bypass", deny=deny) == "deny"
    assert verdict("read_file", "raw/f", deny=deny) == "allow"


@pytest.mark.parametrize(
    "path",
    [
        ".ENV",
        "a/.env.local",
        "prod.env",
        "id_rsa",
        "k.PEM",
        ".Git/config",
        ".aisuite/state/t",
        "link",
    ],
)
def test_sensitive_files_ask(path):
    os.symlink(".env", "link")
    decision = decide("read_file", path)
    assert (decision.behavior, decision.suggested_rules) == ("ask", [])
    assert verdict("write_file", path, "accept_edits") == "ask"


def test_a_link_with_a_sensitive_name_asks_and_lookalikes_do_not():
    os.symlink("settings", ".env")
    assert verdict("read_file", ".env") == "ask"
    for path in (".env.example", ".gitignore", "environment.yml", "keys.py"):
        assert verdict("read_file", path) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "cat .env", "cat .e'n'v", "cat .e*", "cat < .env", "cat --file=.env",
        "git show HEAD:.env",
        "cat .{env,x}", "cat $(echo f)", "cat $f", "sh -c 'cat .env'", "echo > .git/config",
        "rm -rf x", "env rm -fr x", "git reset --hard", "git push -f", "if a; then b; fi",
    ],
)  # fmt: skip
def test_commands_that_ask_whatever_is_allowed(command):
    put(".env")
    assert verdict("run_shell", command, allow=["run_shell"]) == "ask"


def test_words_in_a_message_raise_no_concern():
    assert verdict("run_shell", "git commit -m 'clean the data'", allow=["run_shell"]) == "allow"


ALLOWED = ["run_shell(git diff:*)", "run_shell(wc -l)", "run_shell(head * notes.txt)"]


@pytest.mark.parametrize(
    "command",
    ["git diff", "git  'diff' a | wc -l", "git diff 2>&1 >/dev/null", "head -n 3 notes.txt"],
)
def test_allowed_commands(command):
    assert verdict("run_shell", command, allow=ALLOWED) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "git diff; touch f", "git diff && touch f", "git diff\n\\touch f", "git difftool",
        "wc -l f",
        "./git diff", "GIT_EXTERNAL_DIFF=x git diff", "git diff > f", "'git diff'", "echo git diff",
    ],
)  # fmt: skip
def test_an_allow_rule_covers_no_more_than_it_says(command):
    assert verdict("run_shell", command, allow=ALLOWED) == "ask"


def test_a_redirection_is_allowed_as_a_write_is():
    assert verdict("run_shell", "git diff > o/f", allow=[*ALLOWED, "write_file(o/**)"]) == "allow"
    assert verdict("run_shell", "git diff > f", "accept_edits", allow=ALLOWED) == "allow"
    assert verdict("run_shell", "git diff > ../f", "accept_edits", allow=ALLOWED) == "ask"
    assert verdict("run_shell", "touch f > g", "accept_edits") == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "rm x", "ls; rm x", "ls $(rm x)", "/bin/rm x", "'r'm x", "\\rm x", "RM x", "A=1 rm x",
        "env A=1 nice -n 5 rm x", "ls | xargs rm", "find . -exec rm {} +", "bash -lc 'ls; rm x'",
        "eval 'r''m' x", "sudo sh -c \"sh -c 'rm x'\"", "echo rm x | sh", "$'\\x72m' x", "r\\\nm x",
        "$(echo rm) x", "rm x (", "env $p x", "uv run rm x", "git -C . push", "git $verb",
        "eval " * 150 + "ls",
    ],
)  # fmt: skip
def test_a_deny_rule_sees_through_disguises(command):
    deny = ["run_shell(rm:*)", "run_shell(git push)"]
    assert verdict("run_shell", command, "bypass", deny=deny) == "deny"


@pytest.mark.parametrize(
    "command", ["echo rm", "rmdir x", "git pull", "bash run.sh", "find . -name rm"]
)
def test_a_deny_rule_leaves_other_commands_alone(command):
    deny = ["run_shell(rm:*)", "run_shell(git push)"]
    assert verdict("run_shell", command, "bypass", deny=deny) == "allow"


@pytest.mark.parametrize(
    ("call", "rules"),
    [
        (("plain",), ["plain"]),
        (("write_file", "reports/a.md"), ["write_file(reports/**)"]),
        (("write_file", "a.md"), ["write_file(a.md)"]),
        (("run_shell", "git diff x > o"), ["run_shell(git diff x > o:exact)"]),
        (("run_shell", "python -c 'f()'"), ["run_shell(python -c 'f()')"]),
        (("run_shell", "env python x"), ["run_shell(env python x)"]),
        (("run_shell", "ls *.py"), ["run_shell(ls:read-only)"]),
        (("run_shell", "a; b; c; d; e; f; " * 30), []),
    ],
)
def test_suggestions_are_narrow(call, rules):
    assert list(map(str, decide(*call).suggested_rules)) == rules


@given(
    st.sampled_from(["write_file", "run_shell"]), st.text("ab/*?[] ~:'()é", min_size=1, max_size=8)
)
def test_a_suggestion_allows_the_call_that_it_came_from(name, text):
    value = f"ls {shlex.quote(text)}" if name == "run_shell" else f"./{text}x"
    rules = [str(rule) for rule in decide(name, value).suggested_rules]
    assert verdict(name, value, allow=rules) == "allow"


@pytest.mark.parametrize(
    "rule",
    ["run_shell(a && b)", "run_shell(a > f)", "run_shell(:*)", "run_shell(a ')", "read_file(a:*)",
     "write_file(*/../a)", "read_file('a')"],
)  # fmt: skip
def test_a_pattern_that_could_never_match_is_refused(rule):
    with pytest.raises(ValueError, match="could never match"):
        PermissionEngine(rules=[rule])


def test_a_pattern_needs_a_tool_with_paths_or_commands():
    with pytest.raises(ValueError, match="name alone"):
        PermissionEngine(rules=["plain(x)"])._validate({"plain": TOOLS["plain"]})


def test_an_unknown_mode_lists_the_real_ones():
    with pytest.raises(ValueError, match="accept_edits"):
        PermissionEngine("yolo")
