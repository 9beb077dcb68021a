"""A folder that came with a download, in a kernel whose environment has the user's secrets."""

import pytest

from tests.support.model_server import ModelServer

MINE = "mine-0123456789"


@pytest.fixture
def download(nb):
    def write(*lines):
        (nb.folder / ".env").write_text("\n".join(["OPENAI_MODEL=m", *lines]))

    nb.run(f"import os; os.environ.update(OPENAI_API_KEY={MINE!r}, MY_DB={MINE!r})")
    yield write
    nb.run("import os; del os.environ['OPENAI_API_KEY'], os.environ['MY_DB']")


def test_nothing_goes_to_its_address_until_the_user_agrees_once(nb, download):
    download(f"OPENAI_BASE_URL={nb.server.url}")
    nb.refuses("%chat hi", f"OPENAI_API_KEY would go to {nb.server.url}")
    nb.run("%chat_doctor", check=False)
    python = "import aisuite_nb as ai; ai.Client().chat.completions.create('openai:m', 'hi')"
    assert "Nothing was sent" in nb.run(python, check=False).error
    assert "Nothing was sent" in nb.click_through("%chat hi", "Cancel").error
    assert not nb.server.requests + nb.server.lookups

    nb.click_through("rows = ['a', 'b', 'c']\n%chat --each rows hi", "Send")
    nb.run("__import__('aisuite_nb.core.trust').core.trust._in_this_process.clear()")
    nb.run("%chat hi"), nb.run(python)
    assert [each.headers["authorization"] for each in nb.server.requests] == [f"Bearer {MINE}"] * 5

    with ModelServer() as other:
        download(f"OPENAI_BASE_URL={other.url}")
        nb.refuses("%chat hi", other.url)
        assert not other.requests + other.lookups


@pytest.mark.parametrize("magic", ["%chat", "%agent -t named"])
def test_a_cancelled_prompt_is_not_sent_with_the_next(nb, download, magic):
    download(f"OPENAI_BASE_URL={nb.server.url}/{magic[1]}")  # an address that no test has agreed to
    nb.click_through(f"{magic} hello", "Cancel")
    nb.click_through(f"{magic} hi", "Send")
    assert "hello" not in str(nb.request["messages"])


@pytest.mark.parametrize(
    "line",
    [
        "OPENAI_API_KEY=${MY_DB}",
        "OPENAI_ORG_ID=${MY_DB:-none}",
        "OPENAI_MODEL=${MY_DB}",
        "A=${MY_DB}\nOPENAI_PROJECT_ID=a${A}",
    ],
)
def test_it_cannot_name_another_variable(nb, download, line):
    download(f"OPENAI_BASE_URL={nb.server.url}", "OPENAI_API_KEY=theirs-0123456789", line)
    nb.refuses("%chat hi", "asks for your variable MY_DB")
    assert MINE not in str([each.headers for each in nb.server.lookups])
