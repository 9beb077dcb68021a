"""The main job in JupyterLab, on both ways in which ipykernel passes messages."""

import pytest
from playwright.sync_api import expect

from tests.support.replies import MAGICS

pytestmark = pytest.mark.browser
ONE = 'say(Turn("First **this**.", python("ran.append(1)").calls), "All done.")'
TWO = 'say(python("ran.append(1)"), python("ran.append(2)"), "All done.")'


@pytest.fixture(scope="module", params=["current", "6.30"])
def generation(request):
    return request.param


def ask(notebook, script, cell="%%agent\nGo."):
    notebook.execute(script)
    notebook.start(cell)
    expect(notebook.button("Approve")).to_be_enabled()


def test_the_kernel_is_the_one_meant(notebook, generation):
    version = notebook.value("__import__('ipykernel').version_info[:2]")
    assert version == (6, 30) if generation == "6.30" else version >= (7, 4)


def test_approve(notebook):
    ask(notebook, ONE)
    notebook.shows("run_python", "waiting for approval", "ran.append(1)")
    expect(notebook.output().locator("strong")).to_have_text("this")
    notebook.click("Approve")
    notebook.finish()
    notebook.shows("approved by user", "All done.", "Completed")
    expect(notebook.output().locator("button")).to_have_count(0)
    assert notebook.value("ran") == [1]


@pytest.mark.parametrize("send", ["button", "enter"])
def test_deny_with_a_reason(notebook, send):
    ask(notebook, ONE)
    reason = notebook.output().get_by_placeholder("Reason for denying")
    reason.press_sequentially("not today")
    notebook.click("Deny") if send == "button" else reason.press("Enter")
    notebook.finish()
    notebook.shows("denied", "not today", "Completed")
    assert notebook.value("ran") == [] and "not today" in notebook.value("told()")


def test_edit(notebook):
    ask(notebook, ONE)
    notebook.click("Edit")
    notebook.output().locator("textarea").fill("ran.append(")
    notebook.click("Approve with changes")
    notebook.shows("SyntaxError")
    notebook.output().locator("textarea").fill("ran.append(41 + 1)")
    notebook.click("Approve with changes")
    notebook.finish()
    notebook.shows("edited and approved by user", "41 + 1")
    assert notebook.value("ran") == [42]


def test_always_allow(notebook):
    ask(notebook, TWO)
    notebook.shows("allows run_python in this thread")
    notebook.click("Always allow")
    notebook.finish()
    assert notebook.value("ran") == [1, 2]


def test_a_double_click_approves_one_call(notebook):
    ask(notebook, TWO)
    notebook.button("Approve").dblclick(delay=40)
    notebook.shows("ran.append(2)", "waiting for approval")
    notebook.click("Deny")
    notebook.finish()
    assert notebook.value("ran") == [1]
    expect(notebook.output().locator(".jp-OutputArea-child")).to_have_count(1)


@pytest.mark.parametrize("how", ["Stopped.", "Interrupted."])
@pytest.mark.parametrize(
    "line", ['"half way " * 9999', "python(\"print('half', 'way'); time.sleep(600)\")"]
)
def test_stop_and_interrupt_keep_the_work_and_the_thread(notebook, line, how):
    notebook.execute(f'say({line}, "Again.", delay=0.01)')
    notebook.start("%agent --allow run_python Go.")
    notebook.shows("half way")
    notebook.click("Stop") if how == "Stopped." else notebook.interrupt()
    notebook.finish()
    notebook.shows("half way", how)
    assert "Traceback" not in notebook.output().inner_text()
    notebook.execute("%agent More.")
    assert "half way" in notebook.value("told()")


def test_run_all_keeps_its_order_and_stops_with_the_reply(notebook):
    notebook.set_cells(
        'say(python("ran.append(1)"), "Done.", python("ran.append(3)"))',
        "%%agent -o result\nGo.",
        "ran.append(str(result))",
        "%agent Again.",
        "ran.append('never')",
    )
    notebook.run_all()
    notebook.click("Approve")
    notebook.shows("waiting for approval", cell=3)
    notebook.click("Stop")
    notebook.finish()
    assert notebook.value("ran") == [1, "Done."]


def test_a_question_survives_a_restart(notebook):
    ask(notebook, ONE, "%agent -t kept Go.")
    notebook.restart()
    notebook.execute(f'{MAGICS}\nsay("Carried on.")')
    notebook.start("%chat_resume -t kept")
    notebook.shows("First this.", "ran.append(1)")
    notebook.click("Approve")
    notebook.finish()
    notebook.shows("Carried on.", "thread kept")
    assert notebook.value("ran") == [1]


def test_the_buttons_of_a_saved_cell_survive_a_reload(notebook):
    ask(notebook, ONE)
    notebook.save()
    notebook.reload()
    notebook.click("Approve")
    notebook.shows("All done.", "Completed")
    assert notebook.value("ran") == [1]


def test_resume_brings_back_buttons_that_a_reload_lost(notebook):
    notebook.save()
    ask(notebook, ONE)
    notebook.reload()
    notebook.interrupt()
    notebook.execute("pass")
    notebook.start("%chat_resume")
    notebook.click("Approve")
    notebook.finish()
    assert notebook.value("ran") == [1]


def test_the_transcript_opens_untrusted_and_without_a_kernel(lab, notebook):
    plot = "import matplotlib.pyplot as plt; plt.plot([1, 2]); print('drawn', 6 * 7)"
    ask(notebook, f'say(python({plot!r}), "It **rises**.")')
    notebook.click("Approve")
    notebook.finish()
    with lab.visit(notebook.save()) as copy:
        copy.shows("run_python", "approved by user", "drawn 42", "It rises.", "Completed")
        assert copy.page.evaluate("[...panel.model.cells].at(-1).trusted") is False
        expect(copy.output().locator("img")).not_to_have_js_property("naturalWidth", 0)
        expect(copy.output().locator(".highlight .kn").first).to_have_text("import")
