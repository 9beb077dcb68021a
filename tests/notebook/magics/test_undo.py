from tests.support.magics import calling, python


def test_variables_files_and_the_turn_are_taken_back_across_a_pause(nb):
    nb.refuses("%chat_undo", "no turn")
    nb.answers(calling("write_file", path="new.txt", content="x"), python("rows.pop(); made = 1"))
    nb.fails("rows = [1, 2]\n%agent -t eda -T edit --mode accept_edits tidy")
    nb.run("%chat_resume --allow run_python")
    nb.run("%chat -t eda thanks @rows")
    assert nb.run("%chat_undo").text == "Took back “thanks @rows” from the thread 'eda'.\n"
    assert nb.value("rows") == [1]
    assert "Restored rows" in nb.run("%chat_undo").text
    assert nb.value("rows, 'made' in dir()") == ([1, 2], False)
    assert not (nb.folder / "new.txt").exists()
    nb.run("%chat -t eda hi")
    assert nb.said == ["hi"]


def test_force_restores_what_the_user_changed_and_takes_no_second_turn(nb):
    nb.run("x = 1\n%chat keep me")
    nb.answers(python("x = 2"))
    nb.run("%agent --allow run_python go\nx = 3")
    assert "--force" in nb.run("%chat_undo").text
    assert nb.value("x") == 3
    nb.run("%chat_undo --force\n%chat hi")
    assert nb.value("x") == 1
    assert nb.said[0] == "keep me"


def test_after_a_restart_it_says_what_it_cannot_restore(nb):
    nb.answers(python("x = 2"))
    nb.run("%agent -t eda --allow run_python go")
    nb.start_afresh()
    assert "What its tools changed remains" in nb.run("%chat_undo -t eda").text
