import pytest

from aisuite_nb.notebook.turns.instructions import AGENT_INSTRUCTIONS
from tests.support.magics import calling, text_of


def system(nb):
    return text_of(nb.request["messages"][0])


def test_a_capable_model_gets_the_environment_and_the_same_start_each_time(nb):
    nb.run("%agent one")
    first = system(nb)
    assert all(word in first for word in ("run_python", "Python 3.", "pandas ", str(nb.folder)))
    assert len(first) < 4000
    nb.run("x = 1\n%agent --add-system 'In euros.' two")
    assert system(nb) == f"{first}\n\nIn euros."
    assert "How to work" in str(nb.run("%chat_inspect").outputs)
    nb.run("%agent --no-python -T files three")
    assert "run_python" not in system(nb)
    nb.run("%chat four")
    assert "cannot run code" in system(nb)


@pytest.mark.parametrize(
    ("model", "small"),
    [
        ("local:HuggingFaceTB/SmolLM3-3B", True),
        ("mock:HuggingFaceTB/SmolLM3-3B", True),
        ("local:acme/big/big-30B-Q4_K_M.gguf", False),
    ],
)
def test_a_small_model_keeps_the_short_form_whoever_serves_it(nb, model, small):
    shown = nb.run(f"%agent -m {model} --dry-run hi").text
    assert AGENT_INSTRUCTIONS[:40] in shown
    assert ("How to work" not in shown) == small


def test_the_users_files_are_sent_and_shown_unless_left_out(nb):
    (nb.folder / "AGENTS.md").write_text("Leave out test orders.")
    (nb.folder / "skills/report").mkdir(parents=True)
    (nb.folder / "skills/report/SKILL.md").write_text("---\ndescription: Monthly.\n---\nUse bars.")
    nb.answers(calling("read_skill", name="report"))
    assert "AGENTS.md" in nb.run("%agent go").text
    assert "Leave out test orders." in system(nb)
    assert "- report: Monthly." in system(nb)
    assert "Use bars." not in system(nb)
    assert "Use bars." in nb.said[-1]
    for line in ("%agent --no-agents-md go", "%agent -s Mine. go", "%chat go"):
        assert "AGENTS.md" not in nb.run(line).text
        assert "test orders" not in system(nb)
        assert "read_skill" not in nb.tools


def test_a_recording_notices_an_edit_to_the_users_file_and_no_other_change(nb):
    (nb.folder / "AGENTS.md").write_text("Use metres.")
    nb.run("%agent --no-history --replay r.jsonl go")
    line = "%agent --no-history --replay r.jsonl --strict go"
    reworded = "aisuite_nb.notebook.turns.instructions._ANSWER", "Other words."
    assert (
        "recorded"
        in nb.run(f"from unittest.mock import patch\nwith patch{reworded}:\n {line}").text
    )
    (nb.folder / "AGENTS.md").write_text("Use feet.")
    nb.refuses(line, "The instructions are not the recorded ones")


def test_new_instructions_replace_those_of_a_thread_that_runner_began(nb):
    nb.run(
        "import aisuite_nb as ai\n"
        "agent = ai.Agent(name='a', model='mock:echo', instructions='OLD')\n"
        "_ = ai.Runner.run_sync(agent, 'one', state_store=ai.FileStateStore(), thread_id='led')"
    )
    for flags, expected in [("", "OLD"), ("-s NEW", "NEW")]:
        nb.run(f"%chat -t led {flags} next")
        assert [text_of(m) for m in nb.request["messages"] if m["role"] == "system"] == [expected]


@pytest.mark.parametrize("name", ["run_python", "insert_cell", "read_cells", "AskUser"])
def test_the_users_own_tool_is_not_taken_for_ours_by_its_name(nb, name):
    nb.run(f"def {name}(code: str): return 'Mine.'\ndef other(code: str): pass")
    nb.run("%agent --no-python -T other go")
    usual = system(nb)
    nb.answers(calling(name, code="1"))
    nb.run(f"%agent --no-python -T {name} --allow {name} go")
    assert system(nb) == usual and nb.tools == [name] and "Mine." in nb.said[-1]
    nb.run(f"del {name}, other")


def test_a_replay_gives_no_stand_in_for_the_users_own_tool(nb):
    nb.run("calls = []\ndef insert_cell(source: str): calls.append(source)")
    nb.answers(calling("insert_cell", source="1"))
    for flag in "", "--strict":
        nb.run(f"%agent --no-history -T insert_cell --mode bypass --replay own.jsonl {flag} go")
    assert nb.value("calls") == ["1", "1"]
    nb.run("del insert_cell")
