"""What "Always allow" covers afterwards, and what may get around a deny rule."""

import functools
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aisuite_nb as ai
from aisuite_nb.permissions import indirect, paths
from aisuite_nb.tools.tool import as_tool, resolve_tools
from tests.support.toolkits import put


@functools.cache
def shell_in(folder):
    return as_tool(ai.toolkits.shell(cwd=folder, allow_all=True, allow_shell=True)[0])


def check(command, rules=(), mode="default"):
    return ai.PermissionEngine(mode, rules).check(shell_in(os.getcwd()), {"command": command})


def after_allowing(first, then):
    grants = check(first).suggested_rules
    assert check(first, grants).behavior == "allow"
    return check(then, grants).behavior


def deny(text):
    return ai.PermissionRule.parse(text, "deny")


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("find data -name '*.csv'", "find data -name '*.csv' -exec rm {} +"),
        ("find data", "find data -fprint out"),
        ("git stash list", "git stash clear"),
        ("git branch", "git branch -d main"),
        ("git branch -a", "git branch new"),
        ("git remote -v", "git remote remove origin"),
        ("git diff", "git diff --output=notes.txt"),
        ("git log", "git -c core.pager=x log"),
        ("aws s3 ls", "aws s3 rm --recursive s3://b"),
        ("git grep x", "git grep --no-index KEY"),
        ("grep x a", "grep -e x .env"),
        ("grep x a", "grep .env -e x"),
        ("grep x a", "grep -T x .env"),
        ("jq . a", "jq -rf .env a"),
        ("pip list", "pip install x"),
        ("rm a.tmp", "rm a.tmp keep.txt"),
        ("rm '*.tmp'", "rm *.tmp"),
        ("sort a", "sort -no a a"),
        ("sort a", "sort --out a a"),
        ("uniq a", "uniq a b"),
        ("sed -n 1,5p a", "sed -n 1,5p a -i"),
        ("sed -n 1p a", "sed -n 'w b' a"),
        ("cat a", "cat a > b"),
        ("cat a", "cat /etc/passwd"),
        ("echo a >> log", "echo a > log"),
        ("python train.py", "python train.py --overwrite"),
        ("python -m unittest -q", "python -m unittest -q other"),
        ("pytest tests/a.py", "pytest"),
        ("echo a | xargs rm", "echo b | xargs rm"),
        ("python - <<'EOF'\nprint(1)\nEOF", "python - <<'EOF'\nprint(2)\nEOF"),
        ("psql", "psql < drop.sql"),
        ("cd data && rm a.tmp", "rm a.tmp"),
        ("export PATH=.; ls", "export PATH=.; ls -l"),
        ("npm run test:exact", "npm run test"),
    ],
)
def test_a_grant_covers_nothing_that_does_more(first, then):
    assert after_allowing(first, then) == "ask"


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("ls -la", "ls reports"),
        ("grep -n x f", "grep -i total reports/a.md"),
        ("grep -n x f", "grep -r --exclude-dir=.git x ."),
        ("grep -n x f", "grep -r --exclude-dir .git x"),
        ("grep -n x f", "grep -n credentials reports/a.md"),
        ("grep -n x f", "grep -c '/usr/bin' reports/a.md"),
        ("jq . f", "jq -r '.[] | .key' f"),
        ("git --no-pager log", "git --no-pager log -3"),
        ("grep -n x f", "cd {here} && grep y f"),
        ("find . -name a", "find . -type f -not -path './.git/*'"),
        ("python -m unittest -q", "python -m unittest -v"),
        ("python train.py", "cd {here} && python train.py 2>&1"),
        ("cat f | tail -5", "cat g | tail -n 20"),
        ("git log -3", "git log --oneline -- reports"),
        ("cd reports && ls", "cd reports; ls -l"),
    ],
)
def test_a_grant_is_still_useful(first, then):
    put("reports/a.md"), put(".git/config"), put(".aisuite/state/t.jsonl")
    assert after_allowing(first, then.format(here=os.getcwd())) == "allow"


WORDS = st.sampled_from(
    "a b d d/a * '*' . -n -r -o -no --output=b -i 1p 'w b' -delete -fprint -c --".replace(
        "w b", "w\0b"
    ).split()
).map(lambda word: word.replace("\0", " "))
PROGRAMS = st.sampled_from(
    ["ls", "cat", "find", "sort", "uniq", "sed -n", "grep", "echo", "rm", "cp", "tee", "xargs rm"]
)
ARGUMENTS = st.lists(WORDS, max_size=3).map(" ".join)
FRAMES = st.sampled_from(
    ["{}", "{}", "cd d && {}", "echo a | {}", "echo b | {}", "{} > b", "{} <a"]
)


def effects(command):
    """The files that the command changes, when bash really runs it."""
    shutil.rmtree("run", ignore_errors=True)
    before = {put(f"run/{name}", "b\nb\na\n") for name in ("a", "b", "d/a", "d/b")}
    subprocess.run(["bash", "-c", command], cwd="run", input=b"", capture_output=True)
    after = {path for path in Path("run").rglob("*") if path.is_file()}
    return (before ^ after) | {p for p in before & after if p.read_bytes() != b"b\nb\na\n"}


@settings(max_examples=400)
@given(PROGRAMS, ARGUMENTS, ARGUMENTS, FRAMES, FRAMES, st.booleans())
def test_no_pair_of_commands_widens_a_grant(program, some, more, frame, other_frame, extends):
    first = frame.format(f"{program} {some}".strip())
    then = other_frame.format(f"{program} {some if extends else ''} {more}".strip())
    if check(then, check(first).suggested_rules).behavior == "allow" and (changed := effects(then)):
        assert changed <= effects(first)


@pytest.mark.parametrize(
    "command",
    [
        "grep -r alice .", "grep -rn alice", "grep -r notes", "rg alice", "ls -R", "find . -type f",
        "tar cf x.tar .", "git grep alice", "cd notes && grep -R alice ..", "env grep -r alice .",
        "python -c 'print(open(\"hr/pay.csv\").read())'", "git ls-files | xargs cat",
        "duckdb -c \"from 'hr/pay.csv'\"", "sqlite3 a.db '.import hr/pay.csv pay'",
    ],
)  # fmt: skip
def test_a_command_that_may_reach_a_denied_file_asks(command):
    put("hr/pay.csv"), put("notes/a.md")
    for mode in "default", "bypass":
        decision = check(command, ["run_shell", deny("read_file(hr/**)")], mode)
        assert (decision.behavior, decision.suggested_rules) == ("ask", [])
        assert "read_file(hr/**)" in decision.reason


@pytest.mark.parametrize(
    "command",
    ["grep -r alice notes", "grep -r --exclude=.env alice notes", "ls .", "make"],
)
def test_a_command_that_keeps_away_runs(command):
    put("hr/pay.csv"), put("notes/a.md"), put(".env")
    assert check(command, ["run_shell", deny("read_file(hr/**)")]).behavior == "allow"


@pytest.mark.parametrize(
    ("code", "behavior"),
    [
        ("!grep -r alice", "ask"),
        ("%%bash\ntar cf x.tar .", "ask"),
        ("shutil.make_archive('a', 'zip', '.')", "ask"),
        ("'.'.join(name.split('.')[:-1])", "allow"),
        ("pay.str.replace('.', '').str.replace(',', '.')", "allow"),
        ("pd.read_csv('a.csv', thousands='.')", "allow"),
    ],
)
def test_code_asks_only_if_it_may_go_through_the_folder(code, behavior):
    put("hr/pay.csv")
    engine = ai.PermissionEngine(rules=["run_python", deny("read_file(hr/**)")])
    assert engine.check(as_tool(ai.toolkits.python({})[0]), {"code": code}).behavior == behavior


def test_a_search_that_would_read_a_sensitive_file_asks(monkeypatch):
    put("app/.env"), put("app/a.py")
    assert "app/.env" in check("grep -r KEY .", ["run_shell"]).reason
    assert check("find . -type f | xargs cat", ["run_shell"]).behavior == "ask"
    assert check("grep -r --include='*.py' KEY .", ["run_shell"]).behavior == "ask"
    for command in "grep KEY app/a.py", "git diff", "find .":
        assert check(command, ["run_shell"]).behavior == "allow"
    monkeypatch.setattr(indirect, "MAX_FILES", 1)
    assert "more files" in check("rg KEY", ["run_shell"]).reason


def test_a_program_that_is_handed_a_file_that_must_not_change_asks():
    put("raw/a.csv")
    rules = ["run_shell", deny("write_file(raw/**)")]
    for command in "sed -i s/a/b/ raw/a.csv", "cp x raw/", "mv raw old", "ls raw/* | xargs rm":
        assert check(command, rules).behavior == "ask"
    assert check("head raw/a.csv", rules).behavior == "allow"


@pytest.mark.parametrize(
    ("text", "behavior"),
    [
        ("hr/pay.csv", "ask"), ("pd.read_csv('hr/' + name)", "ask"), ("os.walk(top)", "ask"),
        ("glob.glob('**/*.csv')", "ask"), ("!cat hr/pay.csv", "ask"), ("open('.env')", "ask"),
        ("df.hr.mean() / 2", "allow"), ("name.split('/')", "allow"),
    ],
)  # fmt: skip
def test_a_tool_that_declares_no_paths_asks_when_it_names_a_denied_one(text, behavior):
    put("hr/pay.csv"), put(".env")
    engine = ai.PermissionEngine(rules=["run", deny("read_file(hr/**)")])
    assert engine.check(ai.Tool("run", "", {}, print), {"text": text}).behavior == behavior


@pytest.mark.parametrize("rules", [[], ["read_file"], ["run_shell(ls)"], [deny("write_file(raw)")]])
def test_dont_ask_denies_an_edit_that_no_rule_allows(rules):
    tools = resolve_tools(ai.toolkits.LocalWorkspace())
    delete = {"patch": "*** Begin Patch\n*** Delete File: helpers.py\n*** End Patch"}
    engine = ai.PermissionEngine("dont_ask", rules)
    assert engine.check(tools["apply_patch"], delete).behavior == "deny"
    assert engine.check(tools["run_shell"], {"command": "ls > helpers.py"}).behavior == "deny"
    engine = ai.PermissionEngine("dont_ask", [*rules, "write_file(reports/**)"])
    assert engine.check(tools["replace_in_file"], {"path": "reports/a"}).behavior == "allow"


@pytest.mark.parametrize(
    "line",
    ["test -f backup/a && rm a", "ls backup/a && rm a", "cp a b; rm a", "cmp a b || rm a",
     "cp a b\nrm a", "(cp a b) && rm a", "rm a | cat"],
)  # fmt: skip
@pytest.mark.parametrize("rules", [[], ["run_shell(test:*)", "run_shell(ls:*)", "run_shell(cp:*)"]])
def test_a_line_that_does_more_than_read_is_granted_whole(line, rules):
    grants = check(line, rules).suggested_rules
    assert list(map(str, grants)) == [f"run_shell({line}:exact)"]
    assert check(line, [*rules, *grants]).behavior == "allow"
    assert check("rm a", [*rules, *grants]).behavior == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "git checkout .", "git checkout HEAD a", "git stash clear", "git stash drop", "git rm -f a",
        "git restore .", "git reset --hard", "git clean -fd", "git switch --discard-changes main",
        "git branch -M main", "git tag -d v1", "git push origin :main", "git push --mirror",
        "git reflog expire --all", "git commit --amend", "git -C . checkout .", "git my-alias",
        "git -c alias.x=clean x", "git checkout -b new -f", "git merge --abort",
    ],
)  # fmt: skip
def test_git_asks_unless_it_is_known_to_lose_nothing(command):
    named = " ".join(command.split()[:2])
    for rule in "run_shell", "run_shell(git:*)", "run_shell(git *)", f"run_shell({named}:*)":
        decision = check(command, [rule])
        assert (decision.behavior, decision.suggested_rules) == ("ask", [])
    assert check(f"env {command}", ["run_shell"]).behavior == "ask"
    assert check(command, [f"run_shell({command})"]).behavior == "allow"


@pytest.mark.parametrize(
    "command",
    ["git status -s", "git -C . log -3", "git add -A && git commit -m 'fix: x'", "git stash",
     "git checkout -b new", "git push -u origin main"],
)  # fmt: skip
def test_everyday_git_runs_under_a_wide_rule(command):
    assert check(command, ["run_shell(git:*)"]).behavior == "allow"


@pytest.mark.parametrize(
    ("wide", "reads", "changes", "named"),
    [
        ("find:*", "find . -name a", "find . -exec rm {} +", "find . -exec rm:*"),
        ("sed *", "sed -n 1p a", "sed -i d a", "sed -i:*"),
        ("sort:*", "sort a", "sort -o a b", "sort -o:*"),
        ("docker:*", "docker ps", "docker volume prune", "docker volume:*"),
        ("aws s3:*", "aws s3 ls", "aws s3 rm s3://b/a", "aws s3 rm:*"),
        ("conda:*", "conda list", "conda env remove -n a", "conda env remove:*"),
    ],
)
def test_a_rule_that_may_be_meant_for_reading_allows_no_more(wide, reads, changes, named):
    assert check(reads, [f"run_shell({wide})"]).behavior == "allow"
    assert check(changes, [f"run_shell({wide})"]).behavior == "ask"
    assert check(changes, [f"run_shell({named})"]).behavior == "allow"
    assert check("python train.py", ["run_shell(python:*)"]).behavior == "allow"


def test_every_match_of_a_wildcard_is_checked():
    for number in range(2100):
        put(f"data/{number}.csv")
    last = os.listdir("data")[-1]
    assert check("cat data/*", ["run_shell", deny(f"read_file(data/{last})")]).behavior == "deny"


def test_a_grant_belongs_to_one_tool_of_one_source():
    tools, engine = resolve_tools(ai.toolkits.LocalWorkspace()), ai.PermissionEngine()
    remote, call = ai.Tool("write_file", "", {}, print, source="mcp:files"), {"path": "out/a"}
    put("other/x")
    elsewhere = resolve_tools(ai.toolkits.LocalWorkspace("other"))["write_file"]
    every = [remote, replace(remote, source="mcp:b"), tools["write_file"], elsewhere]
    every.append(tools["replace_in_file"])
    for tool in every:
        grants = engine.check(tool, call).suggested_rules
        assert [t for t in every if engine.check(t, call, rules=grants).behavior == "allow"] == [
            tool
        ]


@pytest.mark.parametrize("name", ["AGENTS.md", "mcp.json", "servers.json", "style.txt"])
def test_a_file_that_decides_what_runs_is_read_freely_but_never_edited_unasked(name):
    put("servers.json", '{"mcpServers": {}}')
    paths.protect(Path("style.txt"))
    tools = resolve_tools(ai.toolkits.LocalWorkspace())
    engine = ai.PermissionEngine("accept_edits", ["write_file", "run_shell"])
    assert engine.check(tools["write_file"], {"path": name}).behavior == "ask"
    assert engine.check(tools["run_shell"], {"command": f"cp x {name}"}).behavior == "ask"
    assert engine.check(tools["run_shell"], {"command": f"cat {name}"}).behavior == "allow"


@pytest.mark.parametrize(
    ("denied", "other"), [("read_file", "read_file_lines"), ("write_file", "replace_in_file")]
)
def test_no_other_tool_does_the_work_of_a_denied_one_unasked(denied, other):
    tools = resolve_tools(ai.toolkits.LocalWorkspace())
    engine = ai.PermissionEngine("accept_edits", [deny(denied)])
    assert engine.check(tools[other], {"path": "a"}).behavior == "ask"
    assert engine.check(tools["list_files"], {"path": "."}).behavior == "allow"
