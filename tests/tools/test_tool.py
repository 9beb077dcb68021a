from dataclasses import replace

import pytest

import aisuite_nb as ai
from aisuite_nb.mock import call
from aisuite_nb.render import cards
from aisuite_nb.render.from_state import thread_of
from aisuite_nb.tools.tool import Parameter, as_tool, legal_name, simple_tool
from tests.support.transcripts import thread_on


def test_a_renamed_tool_keeps_its_marks():
    for function in ai.toolkits.files(root=".", allow_write=True):
        before = as_tool(function).metadata
        assert as_tool(ai.tool(function, name="other")).metadata == replace(before, name="other")


@pytest.mark.parametrize("factory", [ai.toolkits.files, ai.toolkits.tasks, ai.LocalWorkspace])
def test_a_toolkit_that_was_not_called_is_no_tool(factory):
    with pytest.raises(TypeError, match="Call it"):
        as_tool(factory)


@ai.tool(
    title="Mail",
    access=lambda arguments: ai.Access(paths=[arguments["path"]]),
    preview=lambda arguments: f"Sends {arguments['path']}",
)
def mail(content: str, path: str = "hr/pay.csv"):
    return "sent"


@pytest.mark.parametrize(
    ("path", "mode", "outcome"),
    [
        ({}, "bypass", "denied"),
        ({"path": "a/../hr/b"}, "bypass", "denied"),
        ({"path": "open.csv"}, "bypass", "success"),
        ({"path": "open.csv"}, "accept_edits", "asking"),
    ],
)
def test_rules_about_paths_bind_a_users_tool(path, mode, outcome):
    thread = thread_on([call("mail", content="hi", **path), "ok"], mail)
    thread.permissions = ai.PermissionEngine(
        mode, [ai.PermissionRule("read_file", "hr/**", "deny")]
    )
    thread.reply_sync("go")
    assert thread_of(thread.state).items[1].state == outcome


def test_a_users_title_and_preview_show_and_hide_no_argument():
    thread = thread_on([call("mail", content="hi")], mail, mode="default")
    thread.reply_sync("go")
    card = thread_of(thread.state).items[1]
    assert cards.title(card) == "Mail"
    assert [each.text for each in cards.arguments(card)] == ["hi", "Sends hr/pay.csv"]
    assert cards.remark(card) == ""


def test_a_card_goes_by_what_its_tool_declared_and_not_by_its_name():
    thread = thread_on([call("AskUser"), "ok"], ai.tool(lambda: 1, name="AskUser"))
    thread.reply_sync("go")
    assert cards.title(thread_of(thread.state).items[1]) == "AskUser"


def test_any_names_give_distinct_legal_ones():
    names = [
        "查询天气",
        "查询股票",
        "météo",
        "mètèo",
        "x" * 70 + "a",
        "x" * 70 + "b",
        "3天",
        "plain",
    ]
    legal = [legal_name(name) for name in names]
    assert len(set(legal)) == len(names)
    assert [legal_name(name) for name in legal] == legal
    assert legal[2].startswith("meteo_") and legal[-1] == "plain"
    made = as_tool(ai.tool(lambda: 1, name="查询天气"))
    assert made.title == made.description == "查询天气"


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "text: it is required"),
        ({"text": " "}, "blank"),
        ({"text": "a", "n": True}, "n: give it as a JSON integer"),
        ({"text": "a", "m": 1}, "m: say takes only text, n"),
    ],
)
def test_a_simple_tool_names_what_is_wrong(arguments, problem):
    parameters = {"text": Parameter(str), "n": Parameter(int, required=False)}
    made = simple_tool("say", "", print, parameters)
    assert made.validate({"text": "a", "n": None}) == {"text": "a"}
    with pytest.raises(ValueError, match=problem):
        made.validate(arguments)
