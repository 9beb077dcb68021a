"""`aisuite-nb check`, and with it the engine that the magic and the tool share."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from aisuite_nb.cli import main
from tests.support.model_server import ModelServer
from tests.support.page import cell, markdown

PID = "import os, time; print(os.getpid(), file=open('pid', 'w'), flush=True)"


def ran(source, text="", **fields):
    outputs = [{"output_type": "stream", "name": "stdout", "text": text}] if text else []
    return cell(None, source, outputs=outputs, execution_count=1) | fields


def tagged(tag, content):
    return content | {"metadata": {"tags": [tag]}}


@pytest.fixture
def save(tmp_path):
    def save(*cells):
        (path := tmp_path / "a b.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4}))
        return path

    return save


@pytest.fixture
def check(save, capsys):
    def check(*cells, flags=()):
        before = (path := save(*cells)).read_bytes()
        code = main(["check", str(path), *flags])
        assert path.read_bytes() == before
        return code, capsys.readouterr().out

    return check


def test_a_true_notebook_passes_in_its_own_folder_with_this_python(check, tmp_path):
    (tmp_path / "data.txt").write_text("76.6")
    error = {"output_type": "error", "ename": "KeyError", "evalue": "1"}
    shown = {"output_type": "display_data", "data": {"text/plain": "2"}}
    assert check(
        ran("import sys; print(sys.executable)", f"{sys.executable}\n"),
        ran("print(open('data.txt').read())", "76.6\n"),
        markdown("note", "The rate is 76.6%.", metadata={"aisuite_nb": {"kept": "p"}}),
        markdown("own", "I would have said 12.5%."),
        tagged("raises-exception", ran("{}[1]", outputs=[error])),
        ran("handle = display(1, display_id=True)", outputs=[shown]),
        ran("handle.update(2); left_open = open('out.txt', 'w'); left_open.write('all');"),
        ran("%chat_check", "All agreed"),
    ) == (0, "All agreed: 5 cells gave the same in a fresh kernel.\n")
    assert (tmp_path / "out.txt").read_text() == "all"


def test_it_reports_differences_figures_and_the_first_failure(check):
    code, said = check(
        ran("rate = 75.0\nprint(rate)", "76.6\n"),
        markdown("note", "It is 76.6%, or 41.5 a day.", metadata={"aisuite_nb": {"prompt": "p"}}),
        cell("new", "print('never run')"),
        ran("print(deleted)", "1\n"),
        ran("print(41.5)", "41.5\n"),
    )
    assert code == 1
    assert said.splitlines() == [
        "fails: print(deleted)",
        "  It fails in a fresh kernel.",
        "    NameError: name 'deleted' is not defined",
        "differs: rate = 75.0",
        "  Its output differs in a fresh kernel.",
        "    - 76.6",
        "    + 75.0",
        "no source: It is 76.6%, or 41.5 a day.",
        "  No fresh output holds these figures.",
        "    76.6%",
        "not checked: print('never run')",
        "  It ran, and has no output here to compare with.",
        "The run did not reach 1 later cell.",
        "Lines with - are the notebook's, and those with + the fresh kernel's.",
        "The notebook did not run from the top. 1 cell gave another output. No output holds some "
        "figures of 1 cell. 2 cells could not be checked in full.",
    ]


def test_no_model_is_asked_whatever_a_cell_calls(check, tmp_path, monkeypatch):
    ask = "ai.Client().chat.completions.create('{}', [{{'role': 'user', 'content': 'hi'}}])"
    real = ask.format("openai:test")
    child = f"import aisuite_nb as ai; {real}"
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdef")
        code, said = check(
            ran("%load_ext aisuite_nb\nimport aisuite_nb as ai, os, sys"),
            ran("ai.mock.script('m', ['scripted'] * 2);"),
            ran(f"print({ask.format('mock:m')}.choices[0].message.content)", "scripted\n"),
            ran("%chat -m mock:m -t named -o said hi", "scripted"),
            ran("print(said)", "scripted\n"),
            ran("print(repr(os.environ['OPENAI_API_KEY']))", "''\n"),
            cell("ask", "%chat -m openai:test -o label Is it spam?"),
            ran("open('labels.txt', 'w').write(str(label))"),
            ran("%chat_key openai"),
            ran("%chat_undo"),
            ran(f"try: {real}\nexcept Exception: print('fine')", "fine\n"),
            ran("ai.map_prompt('Spam?', ['a'], model='openai:test')", "a table"),
            ran(f'import subprocess; subprocess.run([sys.executable, "-c", "{child}"])', "hi"),
        )
        assert server.requests == []
    assert code == 1 and "fails" not in said and "differs" not in said, said
    assert said.count("It asks a model.") == 3, said
    assert "has no saved answer" in said and "%chat_key is passed over." in said
    assert "5 cells gave the same in a fresh kernel. 7 cells could not be checked" in said
    assert [path.name for path in tmp_path.iterdir()] == ["a b.ipynb"]


@pytest.mark.parametrize(
    ("source", "words"),
    [("input()", "It waits for input"), ("import os; os._exit(1)", "The kernel died")],
)
def test_a_cell_that_cannot_end_fails_cleanly(check, source, words):
    code, said = check(tagged("skip-execution", ran("1 / 0")), ran(source), ran("1"))
    assert code == 1 and words in said and "ZeroDivisionError" not in said


def test_what_an_agent_did_not_get_to_do_is_not_blamed_on_later_cells(check, tmp_path):
    script = "ai.mock.script('m', [ai.mock.call('run_python', code='x = 2'), 'Done.']);"
    load = ran(f"%load_ext aisuite_nb\nimport aisuite_nb as ai\nx = 1\n{script}")
    code, said = check(
        load,
        ran("%agent -m openai:test Set it", "An answer with no record"),
        ran("print(x)", "2\n"),
        ran("%agent -m mock:m Set it", "Done."),
        ran("open('x.txt', 'w').write(str(x))"),
    )
    assert code == 1 and "fails" not in said and not (tmp_path / "x.txt").exists()
    assert "A prompt above was passed over" in said and "It waits for a click" in said


def gone(folder):
    try:
        psutil.Process(int((folder / "pid").read_text())).wait(20)
    except psutil.NoSuchProcess:
        pass
    except psutil.TimeoutExpired as error:  # a container may have nobody to reap an orphan
        return psutil.Process(error.pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_the_time_limit_ends_it(check):
    children = psutil.Process().children()
    code, said = check(ran("while True: pass"), ran("1"), flags=["--time-limit", "3"])
    assert code == 1 and "not checked: while True: pass" in said and "limit of 3 seconds" in said
    assert psutil.Process().children() == children


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_no_kernel_outlives_the_command(save, tmp_path, ending):
    command = [
        sys.executable,
        "-m",
        "aisuite_nb.cli",
        "check",
        save(ran(f"{PID}; time.sleep(999)")),
    ]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        while not ((pid := tmp_path / "pid").exists() and pid.read_text().endswith("\n")):
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(ending)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0 and gone(tmp_path)


@pytest.mark.parametrize(
    "content",
    ["", "print(1)", "[]", '{"cells": [{"source": 1}]}', '{"worksheets": []}', "<<<<<<< HEAD\n{}"],
)
def test_a_bad_file_is_named(tmp_path, capsys, content):
    (path := tmp_path / "bad.ipynb").write_text(content)
    assert main(["check", str(path)]) == main(["check", str(tmp_path / "gone.ipynb")]) == 1
    said = capsys.readouterr().err
    assert "bad.ipynb cannot be read as a notebook" in said and "gone.ipynb" in said


def test_a_damaged_output_or_another_language_is_refused_before_anything_runs(save, capsys):
    broken = {"output_type": "display_data", "data": {"image/png": "a"}}
    path = save(ran("open('ran', 'w')"), ran("plot()", outputs=[broken]))
    assert main(["check", str(path)]) == 1 and not (path.parent / "ran").exists()
    path.write_text(json.dumps({"cells": [], "metadata": {"kernelspec": {"language": "R"}}}))
    assert main(["check", str(path)]) == 1
    assert main(["check", str(save(ran("1 / 0", cell_type="Code")))]) == 1
    said = capsys.readouterr().err
    assert "the unknown type 'Code'" in said
    assert "output of “plot()” is damaged" in said and "a notebook of R" in said
