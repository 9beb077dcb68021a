"""Both public forms of run_python."""

import pickle
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

import aisuite_nb as ai
from aisuite_nb.toolkits import PythonProcess
from tests.support.scripted import cancel_at, scripted


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    with PythonProcess(tmp_path_factory.mktemp("process"), variables={"given": 20}) as python:
        yield python


@pytest.fixture(params=["here", "process"])
def python(request):
    if request.param == "here":
        return ai.toolkits.python({"given": 20})[0]
    return request.getfixturevalue("process")


def result_of(python, code):
    agent, script = scripted([ai.mock.call("run_python", code=code), "Done."], python)
    ai.Runner.run_sync(agent, "Go")
    return script.requests[-1].messages[-1]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("x = given + 1\nprint('a')\nx * 2", "a\n42\n"),
        ("x = 1", "(no output)"),
        ("import os; print(1); os.system('echo 2; echo 3 >&2'); print(4)", "1\n2\n3\n4\n"),
        ("import ctypes; ctypes.CDLL(None).printf(b'from C');", "from C"),
        ("for n in range(300): print(f'\\r{n} of 299', end='')", "299 of 299"),
        ("import asyncio\nawait asyncio.sleep(0, 5)", "5\n"),
    ],
)
def test_what_the_model_reads(python, code, text):
    assert result_of(python, code)["content"] == text == python(code)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("kept = 1; {}['k']", "KeyError: 'k'"),
        ("exit(3)", "exit(3)"),
        ("input()", "Nobody can type"),
    ],
)
def test_a_failure_goes_to_the_model_and_the_variables_stay(python, code, words):
    result = result_of(python, code.replace("exit(3)", "raise SystemExit(3)"))
    assert (words in result["content"], result["meta"]["state"]) == (True, "error")
    assert python("given") == "20\n"


def test_a_figure_is_sent_once(python):
    code = "import matplotlib.pyplot as plt; plt.figure(figsize=(1, 1)); plt.plot([1])"
    assert [part["type"] for part in result_of(python, code)["content"]] == ["text", "image_url"]


def test_it_asks_under_permissions(python):
    agent, _ = scripted([ai.mock.call("run_python", code="1")], python)
    assert ai.Runner.run_sync(agent, "Go", permissions=ai.PermissionEngine()).question


def test_a_process_has_its_own_folder_and_no_keys(monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", "0123456789abcdef")
    Path("row").mkdir()
    Path("row/json.py").write_text("raise SystemExit")
    with pickle.loads(pickle.dumps(PythonProcess(variables={"n": 1}))).in_folder("row") as python:
        code = "import os; n, os.path.basename(os.getcwd()), 'ACME_API_KEY' in os.environ"
        assert python(code) == "(1, 'row', False)\n"
        child = int(python("import subprocess; subprocess.Popen(['sleep', '60']).pid"))
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"


def test_a_process_prints_a_frame_whole_from_its_first_call():
    frame = "pd.DataFrame({f'c{n}': ['x' * 90] for n in range(30)})"
    with PythonProcess() as python:
        assert python(f"import pandas as pd\nprint({frame})").count("x" * 90) == 30


def test_past_a_limit_it_says_what_is_left():
    with PythonProcess(max_memory_mb=150) as python:
        python("x = 1")
        python._timeout = 0.2
        assert "0.2 seconds. Its variables are still there" in python("while True: pass")
        stubborn = "import signal; signal.signal(2, signal.SIG_IGN)\nwhile x: pass"
        assert "variables are lost" in python(stubborn)
        python._timeout = 60
        assert "over 150 MB" in python("big = b'x' * 200_000_000")
        crash = python("print('so far'); import ctypes; ctypes.string_at(0)")
        assert crash.startswith("so far\n")
        assert "crashed with SIGSEGV" in crash
        assert python("'x' in dir()") == "False\n"


async def test_stopping_the_reply_interrupts_the_code(process):
    code = "import time; print('on'); time.sleep(60)"
    agent, _ = scripted([ai.mock.call("run_python", code=code)], process)
    await cancel_at(ai.Thread(agent), "Go", lambda event: event.type == "TOOL_RESULT_TEXT_DELTA")
    assert process("given") == "20\n"


def test_a_script_that_prints_meanwhile_is_not_heard_by_the_model():
    program = """
import threading, aisuite_nb as ai
go, done = threading.Event(), threading.Event()
threading.Thread(target=lambda: (go.wait(), print("screen", flush=True), done.set())).start()
[run] = ai.toolkits.python(globals())
print(repr(run("import os; go.set(); done.wait(); os.system('echo child');")))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("screen\n'child\\n'\n", "")


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="cannot be copied"):
        PythonProcess(variables={"lock": threading.Lock()})
    with pytest.raises(ValueError, match="timeout_seconds"):
        PythonProcess(timeout_seconds=0)
    with pytest.raises(TypeError, match="such as globals"):
        ai.toolkits.python([1])
