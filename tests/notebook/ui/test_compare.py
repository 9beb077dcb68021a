from tests.support.kernel import WIDGET

COMPARE = """
kept = []
threads = [start({a}, name="a", delay=0.01), start({b}, name="b", delay=0.01)]
results = compare(threads, "go", choose=kept.append, commands=["%use a", "%use b"])
"""


def test_a_button_keeps_an_answer_after_the_cell_has_ended(kernel):
    cell = kernel.run(COMPARE.format(a='"Apples."', b='"Pears."'))
    assert "Apples." in cell.html and "Pears." in cell.html and "1 out" in cell.html
    kernel.click("Continue with mock:b")
    kernel.until(lambda: not kernel.models)
    assert "continues with the answer of mock:b" in cell.text and not cell.data(WIDGET)
    assert kernel.value("kept, [str(each) for each in results]") == ([1], ["Apples.", "Pears."])


def test_the_next_cell_leaves_the_commands_in_place_of_the_buttons(kernel):
    cell = kernel.run(COMPARE.format(a='"Apples."', b='"Pears."'))
    assert kernel.value("kept") == []
    assert "%use b" in cell.html and not cell.data(WIDGET) and not kernel.models


def test_one_failure_does_not_spoil_the_others(kernel):
    cell = kernel.run(COMPARE.format(a='ValueError("no luck")', b='"Pears."'), stdin=False)
    assert "no luck" in cell.html and "Pears." in cell.html
    assert "%use b" in cell.text and "%use a" not in cell.text


def test_the_cell_fails_if_all_do(kernel):
    cell = kernel.run(COMPARE.format(a='ValueError("one")', b='ValueError("two")'), check=False)
    assert "one" in cell.error and "two" in cell.html


def test_stop_ends_them_all(kernel):
    cell = kernel.start(COMPARE.format(a='"apple " * 9999', b='"pear " * 9999'))
    kernel.until(lambda: "apple apple" in kernel.screen and "pear pear" in kernel.screen)
    kernel.click("Stop")
    assert kernel.finish(cell).html.count("Interrupted") == 2


def test_with_no_thread_to_continue_nothing_is_offered(kernel):
    cell = kernel.run('compare([start("A.", name="a"), start("B.")], "go", choose=0, commands=[]);')
    assert len(cell.outputs) == 1 and "B." in cell.html and not kernel.models
