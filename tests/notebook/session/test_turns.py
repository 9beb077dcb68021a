from tests.support.magics import python
from tests.support.model_server import error


def prompts(nb, thread=""):
    nb.run(f"%chat {thread} probe")
    return nb.said[:-1:2]


def test_running_a_cell_three_times_makes_one_turn(nb):
    footers = [nb.run(f"%chat draft {n}", cell_id="a").text for n in range(3)]
    assert ["replaces" in footer for footer in footers] == [False, True, True]
    assert prompts(nb) == ["draft 2"]


def test_the_turns_after_it_are_dropped_and_can_be_brought_back(nb):
    nb.run("%chat -t eda one", cell_id="a")
    nb.run("%chat -t eda two")
    assert "and 1 turn after it" in nb.run("%chat -t eda uno", cell_id="a").text
    nb.start_afresh()
    nb.run("%chat_threads undo eda")
    assert prompts(nb, "-t eda") == ["one", "two"]


def test_a_loop_and_append_add_turns(nb):
    for _ in range(2):
        nb.run("for n in range(2):\n    %chat looped", cell_id="a")
    nb.run("%chat --append added", cell_id="a")
    assert prompts(nb) == ["looped", "looped", "added"]


def test_run_all_after_a_restart_never_doubles_a_thread(nb):
    for ids in ([None, None, None], [None, None, None], ["a", "b", "c"], ["a", "b", "c"]):
        nb.start_afresh()
        for id, prompt in zip(ids, ["one", "again", "again"], strict=True):
            nb.run(f"%chat -t eda {prompt}", cell_id=id)
        assert nb.said[::2] == ["one", "again", "again"]


def test_a_mistake_in_the_edited_cell_costs_no_turn(nb):
    nb.run("%chat one", cell_id="a")
    nb.refuses("%chat -a missing.txt one", "missing.txt", cell_id="a")
    assert prompts(nb) == ["one"]


def test_the_list_of_variables_goes_with_its_turn(nb):
    nb.run("a = 1\n%agent go", cell_id="a")
    nb.run("del a; b = 1\n%agent go", cell_id="a")
    assert nb.said == ["Variables in the notebook:\n- b: int\n\ngo"]


def test_a_paused_turn_is_replaced_by_its_cell_and_stops_any_other(nb):
    nb.answers(python("ran = 1"), python("ran = 2"))
    assert "--allow run_python" in nb.fails("%agent -t eda go", cell_id="a")
    nb.refuses("%chat -t eda hi", "%chat_resume -t eda --cancel")
    nb.run("%agent -t eda --allow run_python go", cell_id="a")
    assert nb.value("ran") == 2


def test_a_run_that_failed_does_not_bury_the_turns_that_it_replaced(nb):
    nb.run("%chat -t eda one", cell_id="a")
    nb.run("%chat -t eda two")
    nb.answers(error(401))
    nb.fails("%chat -t eda uno", cell_id="a")
    nb.run("%chat -t eda uno", cell_id="a")
    nb.run("%chat_threads undo")
    assert prompts(nb, "-t eda") == ["one", "two"]


def test_the_footer_tells_of_what_lingers(nb):
    nb.answers(error(401), python("x = 1"))
    nb.fails("%chat lost")
    assert "got no answer" in nb.run("%agent --allow run_python go", cell_id="a").text
    assert "not undone" in nb.run("%agent go", cell_id="a").text
    assert "got no answer" not in nb.run("%chat next").text


def test_no_turn_is_out_of_reach_however_often_a_cell_is_run(nb):
    for n in range(3):
        nb.run(f"%chat -t eda turn {n}", cell_id=f"c{n}")
    for text in ("second", "third"):
        nb.run(f"%chat -t eda {text}", cell_id="c0")
    nb.run("%chat_threads undo")
    assert "second" in nb.run("%chat_threads dropped").text
    nb.refuses("%chat_threads restore 3", "that %chat_threads dropped lists")
    nb.run("%chat_threads restore 1")
    assert prompts(nb, "-t eda") == ["second", "turn 1", "turn 2"]
