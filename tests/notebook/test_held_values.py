"""What waits for review is stored nowhere, on a real kernel."""

from tests.support.magics import calling

PEOPLE = "import pandas as pd\ndf = pd.DataFrame({'email': ['quokka@x.org'], 'city': ['Turin']})"


def test_a_withheld_value_is_shown_and_neither_sent_nor_stored(nb):
    nb.run(PEOPLE)
    codes = [
        "first = df.email[0]\nprint(first)",
        "int(df.email[0])",
        "import aisuite_nb as ai\nai.map_prompt('Who?', df, model='openai:test-model')",
    ]
    nb.answers(*(calling("run_python", code=code) for code in codes), "A row.", "Done.")
    cell = nb.run("%agent -t ward --hide email --allow run_python Look")
    assert "quokka@x.org" in str(cell.outputs) and len(nb.server.requests) == 5
    assert "quokka" not in str([request.json for request in nb.server.requests])
    files = [file for file in (nb.folder / ".aisuite").rglob("*") if file.is_file()]
    assert "Done." in (stored := "".join(file.read_text() for file in files))
    assert "quokka" not in stored


def test_an_agents_own_privacy_binds_what_a_magic_attaches(nb):
    nb.run(f"import aisuite_nb as ai\n{PEOPLE}")
    nb.run("own = ai.Agent(name='a', model='openai:test-model', privacy=ai.Privacy(hide='email'))")
    nb.run("%agent --agent own Describe @df")
    assert "Turin" in str(nb.request) and "quokka" not in str(nb.request)
