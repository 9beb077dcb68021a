"""A kernel with the magics loaded, whose model is a server that the test can script and read."""

import ast

from tests.support.model_server import Reply

KEY = "sk-test-0123456789abcdef"

_FRESH = """\
get_ipython().extension_manager.unload_extension("aisuite_nb")
if _session := get_ipython().meta.pop("aisuite_nb", None):
    _session.document.queued.outputs.clear()  # or a later cell with that source would not run
del _session
get_ipython().meta.pop("aisuite_nb.graph", None)
__import__("aisuite_nb.data.witness").data.witness._living.clear()
get_ipython().starting_dir = {folder!r}
__import__("os").chdir({folder!r})
[globals().pop(name) for name in list(globals()) if name not in get_ipython().user_ns_hidden
 and not name.startswith("_")]
globals().setdefault("__spec__", None)  # %reset removes it, and a spawned worker needs it
get_ipython().last_execution_result = None
Out.clear()
__import__("aisuite_nb.agents.budget").agents.budget.process_spending.__init__()
get_ipython().history_manager.input_hist_raw[:] = [""] * len(In)
"""


def python(code):
    return Reply(calls=[("run_python", {"code": code})])


def calling(tool, **arguments):
    return Reply(calls=[(tool, arguments)])


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(p.get("text", "") for p in content)


class Notebook:
    """Each cell is a new one, unless `cell_id` says otherwise."""

    def __init__(self, kernel, server, folder):
        self.kernel, self.server, self.folder = kernel, server, folder
        self._cells = 0
        settings = f"OPENAI_BASE_URL={server.url}\nOPENAI_MODEL=test-model\nOPENAI_API_KEY={KEY}\n"
        (folder / ".env").write_text(settings)
        self.start_afresh()

    def start_afresh(self):
        """Forget all that a restart would, without its cost."""
        self.kernel.run(_FRESH.format(folder=str(self.folder)))
        self.kernel.run("%load_ext aisuite_nb")

    def answers(self, *replies):
        self.server.replies += replies

    def _options(self, options):
        self._cells += 1
        return {"cell_id": f"cell-{self._cells}"} | options

    def run(self, code, **options):
        return self.kernel.run(code, **self._options({"stdin": False} | options))

    def start(self, code, **options):
        """With somebody there to click."""
        return self.kernel.start(code, **self._options(options))

    def click_through(self, code, *labels, **options):
        cell = self.start(code, **options)
        for label in labels:
            self.kernel.click(label)
        return self.kernel.finish(cell)

    def refuses(self, code, words, **options):
        """The cell fails with a short message that has these words, and sends nothing."""
        before = len(self.server.requests)
        error = self.fails(code, **options)
        assert words in error
        assert len(self.server.requests) == before

    def fails(self, code, **options):
        cell = self.run(code, check=False, **options)
        assert cell.status == "error"
        assert "Traceback" not in cell.error, cell.error
        return cell.error

    def value(self, expression):
        return ast.literal_eval(self.run(f"print(repr(({expression})))").text)

    @property
    def request(self):
        return self.server.requests[-1].json

    @property
    def said(self):
        """The texts of the last request, after the instructions."""
        return [text_of(message) for message in self.request["messages"][1:]]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.request.get("tools", ())]
