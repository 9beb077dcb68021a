from tests.support.magics import calling
from tests.support.model_server import Reply

SETUP = """\
import pandas as pd, pydantic
reviews = pd.DataFrame({"text": ["good", "awful"]}, index=[7, 9])
class Verdict(pydantic.BaseModel):
    letters: int
"""


def count_letters(request):
    return calling("GenerateStructuredOutput", letters=4 if b"good" in request.body else 5)


def test_rows_become_a_typed_frame_outside_the_thread(nb):
    nb.run(f"{SETUP}%chat_config -t eda\n%chat before")
    shown = nb.run("%chat --each reviews.text --dry-run count").text
    assert "first of 2 requests" in shown
    assert "good" in shown
    assert len(nb.server.requests) == 1
    nb.answers(count_letters, count_letters)
    nb.run("%%chat --each reviews.text --schema Verdict --concurrency 2 -o out\ncount")
    assert nb.value("out.letters.to_dict()") == {7: 4, 9: 5}
    assert "before" not in str(nb.request)
    nb.run("%chat after")
    assert nb.said[::2] == ["before", "after"]


def test_stop_keeps_the_finished_rows(nb):
    nb.answers("first", Reply("never", fault="hang"))
    line = "%chat --each reviews.text --concurrency 1 -o out stop me"
    cell = nb.start(SETUP + line)
    nb.kernel.until(lambda: len(nb.server.requests) == 2)
    nb.kernel.click("Stop")
    assert nb.kernel.finish(cell).status == "error"
    assert "first" in nb.run("print(out)").text
    nb.run(line)
    assert len(nb.server.requests) == 3


def test_without_a_variable_to_keep_it_the_frame_is_still_shown(nb):
    nb.answers("yes indeed", "no way")
    assert "no way" in nb.run(f"{SETUP}%chat --each reviews.text judge").text


def test_what_cannot_go_with_each_is_refused(nb):
    nb.run(SETUP)
    for flags in ("-t eda", "--append", "--step", "--code"):
        nb.refuses(f"%chat --each reviews.text {flags} hi", "cannot go with --each")
    nb.refuses("%chat --each reviews.text -m openai:a -m openai:b hi", "takes one model")
    nb.refuses("%chat --each reviews.txt hi", "text")
