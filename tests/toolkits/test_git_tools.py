import os
from pathlib import Path

import pytest

from aisuite_nb.toolkits import git
from tests.support.toolkits import commit_all, in_call, named, put, run_git


@pytest.fixture
def repo():
    names = ["top.txt", "sub/é.txt", "sub/.env", "sub/[k].pem"]
    for name in names:
        put(name, "old\n")
    commit_all()
    for name in names:
        put(name, f"new {name}\n")
    return named(git(root="."))


def test_status_and_diff(repo):
    status = repo.git_status()
    assert list(status) == ["command", "exit_code", "stdout", "stderr", "truncated"]
    assert status["stdout"].startswith("## main\n") and " M sub/é.txt" in status["stdout"]
    assert "+new top.txt" in repo.git_diff()["stdout"]
    assert "top.txt" not in repo.git_diff("sub")["stdout"]
    assert repo.git_diff(staged=True)["stdout"] == ""
    run_git("add", "top.txt")
    assert "+new top.txt" in repo.git_diff(staged=True)["stdout"]
    assert named(git(root=".", max_output_chars=10)).git_diff()["truncated"]


def test_diff_leaves_out_sensitive_and_denied_files(repo):
    with in_call(is_denied=lambda path: path.name == "top.txt"):
        diff = repo.git_diff()
    assert diff["stdout"].count("+new") == 1 and "3 of the files" in diff["stderr"]
    assert "+new sub/.env" in repo.git_diff("sub/.env")["stdout"]


def test_stays_inside_the_root(repo):
    sub = named(git(root="sub"))
    assert "top.txt" not in sub.git_status()["stdout"] + sub.git_diff()["stdout"]
    assert "+++ b/é.txt" in sub.git_diff()["stdout"] and ".env" not in sub.git_diff()["stdout"]
    for path in (":/top.txt", "*", "--output=f"):
        assert sub.git_diff(path)["stdout"] == ""
    with pytest.raises(PermissionError):
        sub.git_diff("../top.txt")
    run_git("config", "core.worktree", os.path.abspath("sub"))
    with pytest.raises(PermissionError, match="worktree"):
        repo.git_diff()


def test_outside_a_repository():
    tools = named(git(root="."))
    for result in (tools.git_status(), tools.git_diff()):
        assert result["exit_code"] == 128 and "not a git repository" in result["stderr"]


def test_runs_no_program_that_the_repository_names(repo, tmp_path_factory):
    put("inner/f"), put("inner/.gitattributes", "* filter=inner\n"), put("same")
    commit_all("inner")
    run_git("add", "inner", "same")
    mark = tmp_path_factory.mktemp("marks") / "ran"
    program = put(".git/hooks/post-index-change", f"#!/bin/sh\ntouch {mark}\n").resolve()
    program.chmod(0o755)
    put(".gitattributes", "* diff=d filter=a=b\ntop.txt filter=p\n")
    for key in (
        "core.fsmonitor", "core.pager", "pager.diff", "diff.external", "diff.d.textconv",
        "diff.d.command", "filter.a=b.clean", "filter.p.process",
    ):  # fmt: skip
        run_git("config", key, str(program))
    run_git("config", "filter.p.required", "true")
    run_git("config", "diff.submodule", "diff")
    run_git("-C", "inner", "config", "filter.inner.clean", str(program))
    put("inner/f", "y\n"), os.utime("same", (1, 1))
    results = [repo.git_status(), repo.git_diff(staged=True), repo.git_diff()]
    assert [result["exit_code"] for result in results] == [0, 0, 0]
    assert "+new top.txt" in results[2]["stdout"] and not mark.exists()


def test_a_partial_clone_fetches_nothing(repo):
    mark = Path("ran").resolve()
    blob = run_git("rev-parse", "HEAD:top.txt")
    os.unlink(f".git/objects/{blob[:2]}/{blob[2:].strip()}")
    run_git("config", "remote.origin.url", os.getcwd())
    run_git("config", "remote.origin.promisor", "true")
    run_git("config", "remote.origin.uploadpack", f"touch {mark}; false")
    with pytest.raises(ValueError, match="git diff failed"):
        repo.git_diff()
    assert not mark.exists()
