"""Published examples for aisuite run here with only their import changed.

They are other people's text, so they are read from beside the checkout.
"""

import ast
import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import dialects
from tests.support.kernel import Kernel
from tests.support.model_server import ModelServer
from tests.support.postgres import new_dsn

ARTICLES = list((Path(__file__).parents[2] / "shared").glob("*/000_*.txt"))
CALLS = {
    "will_it_rain": '{"location": "SF", "time_of_day": "14:00"}',
    "git_status": "{}",
    "list_directory": '{"path": "."}',
}

pytestmark = pytest.mark.skipif(not ARTICLES, reason="../shared is not beside the checkout")


def examples():
    """The article is Chinese prose, with its code between the paragraphs."""
    if not shutil.which("npx"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("npx is not installed")
    found = ['task = "Look at the repository."']  # the article leaves it to the reader
    for block in re.split(r"(?m)^[^#\n]*[^\x00-\x7f].*$", ARTICLES[0].read_text("utf-8")):
        with contextlib.suppress(SyntaxError):
            if ast.parse(block).body:
                block = re.sub(r"(?m)^(import|from) aisuite\b", r"\1 aisuite_nb", block)
                block = block.replace("postgres://user:pass@localhost/agent", new_dsn())
                found.append(block.replace("/path/to/directory", os.getcwd()))
    assert len(found) == 11
    return found


def model(request):
    """Calls a tool that it knows, if it has one, and then answers."""
    api, body = "anthropic" if request.path.endswith("/messages") else "chat", request.json
    offered = {tool.get("function", tool)["name"] for tool in body.get("tools", ())}
    last = str(body["messages"][-1])
    names = [] if "tool_result" in last or "tool_call_id" in last else offered & CALLS.keys()
    calls = [(f"call_{len(body['messages'])}", name, CALLS[name]) for name in names]
    return dialects.stream(api, dialects.answer(api, "" if calls else "Arr.", calls))


@pytest.fixture
def server(monkeypatch):
    subprocess.run(["git", "init", "--quiet"], check=True)
    Path("marker.txt").touch()
    with ModelServer(*[model] * 40, root=None) as server:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
            monkeypatch.setenv(f"{provider}_API_KEY", dialects.KEY)
        yield server


def check(server, printed):
    assert printed.count("Arr.") == 5
    assert "Approve git_status?" in printed
    last = [str(request.json["messages"][-1]) for request in server.requests]
    assert sum("YES" in message for message in last) == 1
    assert sum("?? marker.txt" in message for message in last) == 5
    assert sum("[FILE] marker.txt" in message for message in last) == 2


def test_in_a_script(server):
    Path("script.py").write_text("\n".join(examples()), "utf-8")
    check(server, subprocess.check_output([sys.executable, "script.py"], input="y\n", text=True))


def test_in_notebook_cells(server):
    with Kernel() as kernel:
        check(server, "".join(kernel.run(code, answers=["y"]).text for code in examples()))
