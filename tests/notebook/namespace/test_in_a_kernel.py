"""The whole way, from the model's call to the saved output, on today's kernel and on Colab's."""

import time

import pytest


def agent_runs(kernel, code):
    return kernel.run(f"agent_runs({code!r})")


def test_prints_tables_and_changes_are_in_the_card_and_can_be_undone(kernel):
    kernel.run("sales = pd.DataFrame({'n': [1, None, 3], 'note': 'x'}); seen = len(In), len(Out)")
    code = "sales.dropna(inplace=True); del sales['note']\nprint('cle' + 'aned')\nbest = 3\nsales"
    cell = agent_runs(kernel, code)
    html, table, _ = cell.data("text/html")
    assert "cleaned" in html
    assert "<table" in table
    assert "sales: 3 → 2 rows, dropped column note; new: best" in html
    assert kernel.value("len(In) - seen[0], len(Out) - seen[1]") == (2, 0)
    assert "Restored sales." in kernel.run("print(undo.restore(get_ipython()))").text
    assert kernel.value("sales.shape, 'best' in globals()") == ((3, 2), False)


@pytest.mark.parametrize("ending", ["", "plt.show()", "plt.gcf()"])
def test_a_figure_is_an_output_once_and_goes_back_to_the_model(kernel, ending):
    cell = agent_runs(kernel, f"import matplotlib.pyplot as plt\nplt.plot([1, 2])\n{ending}")
    assert ["image/png" in each["data"] for each in cell.outputs] == [False, True, False]
    assert "data:image/png" not in cell.html
    assert "Line2D" not in cell.html
    urls = kernel.value("[p['image_url']['url'][:22] for p in last_sent() if 'image_url' in p]")
    assert urls == ["data:image/png;base64,"]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("{}['key']", "KeyError"),
        ("exit()", "stopped at exit()"),
        ("quit(1)", "stopped at exit"),
        ("input('Name? ')", "Nobody can type here"),
        ("await asyncio.sleep(0); raise SystemExit", "stopped at exit()"),
        ("print('bad \\ud800' + ' byte'); raise ValueError('\\udfff')", "ValueError"),
    ],
)
def test_a_failure_reaches_the_card_and_the_model_and_the_kernel_lives(kernel, code, words):
    cell = agent_runs(kernel, code)
    assert words in cell.html
    assert words in kernel.value("last_sent().encode().decode()")
    assert cell.prompts == cell.payload == []


def test_code_awaits_what_the_user_made_with_await(kernel):
    kernel.run("await asyncio.sleep(0); future = asyncio.get_running_loop().create_future()")
    agent_runs(kernel, "future.get_loop().call_later(0.01, future.set_result, 42)\nawait future")
    assert kernel.value("last_sent()") == "42\n"


def test_a_gigabyte_of_prints_is_cut_to_its_start_and_its_end(kernel):
    received = kernel.received
    agent_runs(kernel, "print('first')\nfor _ in range(1000): print('x' * 10**6)\nprint('last')")
    assert kernel.received - received < 5_000_000
    sent = kernel.value("last_sent()")
    assert sent.startswith("first")
    assert "left out" in sent
    assert "last" in sent[-500:]


@pytest.mark.parametrize(
    ("code", "sent"),
    [
        ("import subprocess; print(1); subprocess.run(['echo', '2']); print(3)", "1\n2\n3\n"),
        ("import subprocess, sys; subprocess.run(['echo', '2'], stdout=sys.stdout);", "2\n"),
        ("%%bash\necho out; echo err >&2", "out\n"),
        ("import ctypes; ctypes.CDLL(None).puts(b'from C');", "from C\n"),
        (
            "import multiprocessing as mp\n"
            "p = mp.get_context('fork').Process(target=lambda: 1 / 0); p.start(); p.join()",
            "ZeroDivisionError",
        ),
        ("pd.DataFrame([range(40)]).add_prefix('column_')", "column_20"),
    ],
)
def test_the_model_gets_what_children_print_and_whole_frames(kernel, code, sent):
    cell = agent_runs(kernel, code)
    assert sent in kernel.value("last_sent()")
    assert [each for each in cell.outputs if each["output_type"] == "stream"] == []


def test_progress_bars_arrive_in_their_last_state(kernel):
    loops = "for _ in tqdm(range(9), mininterval=0):\n for _ in tqdm(range(30), leave=False): pass"
    agent_runs(kernel, f"from tqdm import tqdm\n{loops}")
    [bar] = kernel.value("last_sent()").strip().splitlines()
    assert "9/9" in bar
    agent_runs(kernel, "from tqdm.notebook import tqdm\nfor _ in tqdm(range(300)): pass")
    assert "100% 300/300" in kernel.value("last_sent()")
    assert " 0/300" not in kernel.value("last_sent()")


@pytest.mark.parametrize(
    "wait",
    [
        "time.sleep(600)",
        "await asyncio.sleep(600)",
        "!echo wai''ting; sleep 600",
        "get_ipython().run_cell_magic('bash', '', 'sleep 600')",
    ],
)
def test_an_interrupt_stops_the_code_and_keeps_its_changes_for_undo(kernel, wait):
    kernel.run("items = [1]")
    announce = "" if "echo" in wait else "print('wai' + 'ting')"
    code = f"items.append(2); {announce}\n{wait}\nitems.clear()"
    cell = kernel.start(f"agent_runs({code!r})")
    kernel.until(lambda: "waiting" in kernel.screen)
    time.sleep(0.3 * ("bash" in wait))  # an older IPython shows nothing until the script ends
    kernel.interrupt()
    assert kernel.finish(cell).error == "Interrupted."
    assert "items: 1 → 2 items" in cell.html
    assert kernel.value("undo.restore(get_ipython()) and items") == [1]


def test_the_log_has_recent_cells_and_the_last_error(kernel):
    kernel.run("print('one'); display('two'); 'three'")
    kernel.run("await asyncio.sleep(0); print('four')")
    kernel.run("d={'a':1}; d['b']", check=False)
    recent, error = kernel.value(
        "[a.parts[0]['text'] for a in (log.recent(4, Policy()), log.last_error(Policy()))]"
    )
    assert "one\n'two'\n'three'\n" in recent
    assert "four\n" in recent
    assert "```python\nd={'a':1}; d['b']\n```" in error
    assert error.endswith("    d={'a':1}; d['b']\nKeyError: 'b'\n```")
    assert "ipykernel_" not in error


def test_each_shows_progress_and_goes_on_after_stop(kernel):
    kernel.run(
        "reviews = pd.DataFrame({'text': ['a', 'b', 'slow']}, index=[7, 8, 9])\n"
        "model = script('rows', ['A', 'B', 'word ' * 10**5, 'C'], delay=0.01)"
    )
    source = "%chat -m mock:rows --each reviews.text --concurrency 1 -o out Shout"
    cell = kernel.start(source)
    kernel.until(lambda: "2 of 3" in kernel.screen)
    kernel.click("Stop")
    assert "Stopped. The answers to 2 of 3 rows are kept." in kernel.finish(cell).error
    assert kernel.value("out.error.dropna().to_dict()") == {9: "Not asked yet."}
    assert "3 of 3 · 2 kept from before" in kernel.run(source).text
    assert kernel.value("out.answer.to_dict()") == {7: "A", 8: "B", 9: "C"}


def sent_by(kernel, source):
    kernel.run("model = script('spy', ['Seen.'])")
    kernel.run(source.replace("%chat", "%chat -m mock:spy --no-history"))
    return kernel.value("str(model.requests[0].messages)")


def test_a_request_has_the_named_frame_and_nothing_that_was_withheld(kernel):
    kernel.run(
        "wide = pd.DataFrame(np.full((1000, 29), 987654)).add_prefix('c').assign(id='MARKER')\n"
        "unrelated = 1"
    )
    sent = sent_by(kernel, "%chat describe @wide")
    assert all(f"- c{n}: int64" in sent for n in range(29))
    assert "MARKER" in sent
    assert "unrelated" not in sent
    kernel.run("wide.head()")
    sent = sent_by(kernel, "%chat --rows 0 --cells 2 describe @wide")
    assert "wide.head()" in sent
    assert "MARKER" not in sent
    assert "987654" not in sent_by(kernel, "%chat --rows 0 describe @wide")
    assert "7, 8" in sent_by(kernel, "def ask(local):\n    %chat see @local\nask([7, 8])")
