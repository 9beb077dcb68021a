import re

import pytest

from tests.support.model_server import Reply, error

BOTH = "-m openai:a -m openai:b"


def by_model(request):
    return f"answer of {request.json['model']}"


def test_models_share_the_history_and_the_thread_takes_the_chosen_answer(nb):
    nb.run("%chat -t eda one")
    nb.answers(by_model, by_model)
    assert "%chat_threads keep 2" in nb.run(f"%chat -t eda {BOTH} -o both two").text
    first, second = (request.json["messages"] for request in nb.server.requests[1:])
    assert first == second
    assert nb.value("list(map(str, both))") == ["answer of a", "answer of b"]
    nb.refuses("%chat_threads keep 3", "from 1 to 2")
    nb.run("%chat_threads keep 1\n%chat_threads keep 2\nusage = %chat_usage")
    assert nb.value("len(usage.rows)") == 3
    nb.start_afresh()
    nb.run("%chat -t eda three")
    assert nb.said == ["one", "You said: one", "two", "answer of b", "three"]


def test_a_button_chooses_and_the_cell_can_be_run_again(nb):
    for _ in range(2):
        nb.answers(by_model, by_model)
        cell = nb.kernel.finish(nb.start(f"%chat {BOTH} hi", cell_id="a"))
        assert nb.said == ["hi"]
        nb.kernel.click("Continue with openai:b")
        nb.kernel.until(lambda cell=cell: "continues with" in cell.text)
    nb.run("%chat more")
    assert nb.said == ["hi", "answer of b", "more"]


def test_a_model_that_failed_cannot_be_kept(nb):
    nb.answers(error(400))
    assert "openai:a gave no whole answer" in nb.fails("%chat -m openai:a -m mock:echo hi")
    nb.refuses("%chat_threads keep 1", "gave no whole answer")


def test_a_one_off_comparison_has_no_thread_to_continue(nb):
    nb.run(f"%chat {BOTH} --no-history hi")
    nb.refuses("%chat_threads keep 1", "no thread can take its answer")


def test_a_dry_run_shows_each_request(nb):
    assert nb.run(f"%chat {BOTH} --dry-run hi").text.count("Request to") == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"%agent {BOTH} hi", "share one namespace"),
        (f"%chat {BOTH} --step hi", "--step cannot go with several -m"),
        (f"%chat {BOTH} --code hi", "--code cannot go with several -m"),
        (f"%chat {BOTH} --fallback mock:echo hi", "--fallback cannot go with several -m"),
        (f"%chat_fix {BOTH}", "takes one -m"),
    ],
)
def test_what_cannot_be_compared_is_refused(nb, line, words):
    nb.run("1 / 0", check=False)  # for %chat_fix
    nb.refuses(line, words)


def test_inspect_shows_every_answer_and_marks_the_one_kept(nb):
    nb.run("from aisuite_nb.mock import script; script('a', ['Apples.']); script('b', ['Pears.'])")
    nb.run("%chat -t fruit -m mock:a -m mock:b Which?")
    assert "kept" not in nb.run("%chat_inspect").text
    shown = nb.run("%chat_threads keep 1\n%chat_inspect").text
    assert "Apples." in shown and "Pears." in shown.partition("Context window")[0]
    assert ["mock:a" in line for line in shown.splitlines() if "· kept" in line] == [True, True]
    assert "Pears." not in shown.partition("Context window")[2]
    nb.start_afresh()
    timeline = nb.run("%chat_inspect -t fruit").text
    assert "mock:a (scripted) · kept" in timeline and "mock:b" in timeline


def test_every_column_has_the_same_thread_total_and_the_prompt_is_one_turn(nb):
    nb.run("import aisuite_nb as ai\nai.set_price('openai:a', input=100_000, output=0)")
    nb.run("ai.set_price('openai:b', input=200_000, output=0)\n%chat -m openai:a one")
    nb.answers("Quick.", Reply("Slow and late.", pace=0.05))
    shown = nb.run(f"%chat {BOTH} two").text
    assert re.findall(r"thread: (\S+)\)", shown) == ["$4.00", "$4.00"]
    nb.run("%chat_threads keep 1\n%chat -m openai:a three\nusage = %chat_usage")
    assert nb.value("[row['turn'] for row in usage.rows]") == [1, 2, 2, 3]
    nb.run("from aisuite_nb.providers import prices; prices._own.clear()")
