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
