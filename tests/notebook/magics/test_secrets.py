import json

from tests.support.magics import python

SECRET = "Zq81" + "vK3mW9xT5bN7cJ2hR8dF4gL6pS0yA1eU" * 2
UNKNOWN = "Zq81" + "Fake0" * 8  # no variable ever holds it
CODE = """\
import os, pandas as pd
api_key = os.environ["SHOP_API_KEY"]
print(dict(os.environ))
print(pd.Series([api_key]))
%whos
pd.DataFrame({"key": [api_key]})
"""


def test_no_part_of_a_secret_reaches_the_model_the_page_or_a_file(nb):
    variables = {"SHOP_API_KEY": SECRET, "SHOP_DB": "postgresql://ann:Zq81pw@db/shop"}
    nb.run(f"import os; os.environ.update({variables}); api_key = 'older'")
    try:
        nb.answers(python(CODE), "Done.", "Seen.", "Seen.")
        cells = [nb.run("%agent -t t --replay r.jsonl --allow run_python Look.")]
        nb.run("keys = pd.Series([api_key]); config = {'key': api_key}")
        cells.append(nb.run("%chat -t t --replay r.jsonl What are @keys, @config?"))
        nb.run(f"%chat -t t --replay r.jsonl -s {SECRET} And now?")
    finally:
        nb.run("del os.environ['SHOP_API_KEY'], os.environ['SHOP_DB']")
    places = {file.name: file.read_text() for file in nb.folder.rglob("*.jsonl")}
    places |= {"page": str([cell.outputs for cell in cells]), "model": str(nb.request)}
    assert len(places) == 4
    for place, text in places.items():
        assert "[redacted]" in text, place
        leaks = [
            text[at - 80 : at + 80]
            for piece in ("Zq81", SECRET[-9:])
            if (at := text.find(piece)) > 0
        ]
        assert not leaks, place


def test_no_flag_takes_a_secret_into_a_thread(nb):
    with open(nb.folder / ".env", "a") as file:
        print(f"SHOP_TOKEN={SECRET}", file=file)
    nb.run(f"tokens = {{{SECRET!r}: 1}}")
    flags = f"-t t -s 'Use {SECRET}' --add-system postgresql://ann:Zq81pw@db --set user={SECRET}"
    nb.answers("One.", "Two.", python("1"), "Done.")
    nb.run(f"%chat {flags} -m openai:a -m openai:b Try {SECRET}.\n%chat_threads keep 1")
    nb.fails(f"%agent {flags} --deny 'read_file({SECRET})' What is @tokens[{SECRET!r}]?")
    nb.start_afresh()
    nb.run("%chat_resume -t t --allow run_python\n%chat_threads export t t.ipynb")
    stored = (nb.folder / ".aisuite/state/t.jsonl").read_text()
    assert "Use [redacted]" in stored
    for text in stored, (nb.folder / "t.ipynb").read_text():
        assert "Zq81" not in text, text[text.find("Zq81") - 80 :]


def test_a_key_is_known_by_its_shape_or_its_field_wherever_it_is_attached(nb):
    (nb.folder / "config.yaml").write_text("db:\n  host: shop\n  password: Zq81pw\n")
    (nb.folder / "token.json").write_text(json.dumps({"token": UNKNOWN, "scopes": ["mail"]}))
    nb.run("cfg = {'user': 'ann', 'password': 'Zq81 long'}")
    nb.run(f"OPENAI_API_KEY = 'sk-proj-{UNKNOWN}'")
    nb.run("%chat --cells 2 -a config.yaml -a token.json What is wrong with @cfg?")
    sent = "\n".join(nb.said)
    assert "Zq81" not in sent and sent.count("[redacted]") == 5
    assert all(word in sent for word in ("shop", "mail", "ann"))
    nb.run(f"connect('sk-proj-{UNKNOWN}')", check=False)
    nb.run("%chat_fix --no-history", check=False)
    assert "connect('[redacted]')" in "\n".join(nb.said) and "Zq81" not in str(nb.request)


def test_a_column_that_a_variable_names_reaches_the_model(nb):
    nb.run("import os; os.environ['PARTITION_KEY'] = 'customer_id'")
    try:
        nb.run("%chat Explain df.groupby('customer_id')")
    finally:
        nb.run("del os.environ['PARTITION_KEY']")
    assert nb.said[-1] == "Explain df.groupby('customer_id')"


def test_code_cannot_write_the_mark_over_a_secret(nb):
    (file := nb.folder / "config.yaml").write_text("password: Zq81pw\nport: 1\n")
    nb.answers(python("open('config.yaml', 'w').write('password: [redacted]\\nport: 2')"), "No.")
    nb.run("%agent --allow run_python Set the port to 2.")
    assert "stands for a secret" in nb.said[-1]
    assert file.read_text() == "password: Zq81pw\nport: 1\n"


def test_a_password_that_the_model_made_up_is_replayed_as_it_was(nb):
    nb.answers("Try password = 'hunter22'")
    for _ in range(2):
        nb.start_afresh()
        cell = nb.run("%chat --replay r.jsonl An example?")
        assert "hunter22" in str(cell.outputs)
    assert len(nb.server.requests) == 1
