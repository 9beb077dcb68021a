import time
from pathlib import Path

import psutil
import pytest

import aisuite_nb as ai
from aisuite_nb.mock import call
from tests.support.scripted import scripted
from tests.support.studies import numbers, study


def clerk(*steps):
    """A model that takes these steps for each row, and then repeats its last result."""

    def answer(request):
        results = [m["content"] for m in request.messages if m["role"] == "tool"]
        return steps[len(results)] if len(results) < len(steps) else results[-1]

    return answer


def test_each_row_has_its_own_folder_under_the_rules_and_nothing_waits():
    Path("notes.txt").write_text("first\n")
    steps = [
        call("run_shell", command="echo more >> notes.txt"),
        call("run_shell", command="rm notes.txt"),
        call("read_file", path="notes.txt"),
    ]
    agent, _ = scripted(clerk(*steps), ai.LocalWorkspace("."))
    study = ai.evaluate(
        list("abc"),
        "{text}",
        agent,
        target=["first\nmore"] * 3,
        scorers=[
            "exact",
            lambda calls: calls[1]["state"] == "denied",
            ai.scorers.called("read_file"),
        ],
        files=["notes.txt"],
        permissions=ai.PermissionEngine("accept_edits", ["run_shell(echo:*)"]),
    )
    assert study.summary[["exact", "custom", "called_read_file"]].values.tolist() == [[1, 1, 1]]
    assert Path("notes.txt").read_text() == "first\n"


def test_a_row_ends_at_its_limits_of_time_and_turns():
    shell = ai.toolkits.shell(cwd=".", allow_all=True)
    slow, _ = scripted(clerk(call("run_shell", command="sleep 60")), shell, name="slow")
    endless, _ = scripted(lambda _: call("list_files"), ai.toolkits.files(root="."), name="endless")
    options = {"target": ["a"], "max_turns": 2}
    assert (
        "within 0.5 seconds" in ai.evaluate(["a"], "Go", slow, timeout=0.5, **options).rows.error[0]
    )
    assert "after 2 model calls" in ai.evaluate(["a"], "Go", endless, **options).rows.error[0]


def test_a_slow_function_uses_up_only_its_own_rows_time():
    def look(text: str):
        time.sleep(3 if text == "slow" else 0)
        return "ok"

    def answer(request):
        first, *rest = request.messages
        return "ok" if rest else call("look", text=first["content"])

    agent, _ = scripted(answer, look)
    rows = ["slow", *"abcde"]
    found = ai.evaluate(rows, "{text}", agent, target=["ok"] * 6, timeout=1.5, concurrency=6).rows
    assert found.error.notna().tolist() == [True] + [False] * 5
    assert "within 1.5 seconds" in found.error[0]
    assert found.seconds[1:].max() < 1.5 <= found.seconds[0]


def test_each_row_has_its_own_python_process():
    code = "import os; n = globals().get('n', 0) + 1; print(n, os.getpid(), os.getcwd())"
    agent, _ = scripted(clerk(call("run_python", code=code)), ai.toolkits.PythonProcess())
    study = ai.evaluate(["a", "b"], "{text}", agent, scorers=lambda: True)
    counts, pids, folders = zip(*map(str.split, study.rows.output), strict=True)
    assert counts == ("1", "1")
    assert len(set(pids)) == len(set(folders)) == 2
    assert not any(Path(folder).exists() for folder in folders)
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)


@pytest.mark.parametrize("wrap", [lambda agent: agent, ai.agent_tool])
def test_a_sub_agent_works_in_the_rows_folder(wrap):
    write = ai.mock.call("write_file", path="note.txt", content="x")
    sub, script = scripted(
        [write, "Done."], ai.toolkits.files(root=".", allow_write=True), name="sub"
    )
    lead, _ = scripted([ai.mock.call("sub", input="Write."), "even"], wrap(sub))
    study(numbers(1), models=lead)
    assert script.requests[-1].messages[-1]["meta"]["state"] == "success"
    assert not Path("note.txt").exists()
