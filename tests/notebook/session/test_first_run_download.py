import pytest

import aisuite_nb as ai
from aisuite_nb.providers.local import DEFAULT_MODEL


@pytest.fixture
def nb(nb):
    """A key is there, but no model is named. The hub is the test's own server."""
    (nb.folder / ".env").write_text(f"OPENAI_API_KEY=sk-paid\nOPENAI_BASE_URL={nb.server.url}")
    nb.run(
        "import aisuite_nb as ai\n"
        f"hub = ai.Client({{'local': {{'base_url': {nb.server.origin!r}}}}})"
        "\n%chat_config --client hub --retries 0"
    )
    return nb


def test_no_paid_model_is_guessed_and_nothing_is_fetched_unasked(nb):
    nb.refuses("%chat hi", f"To agree, add -m {DEFAULT_MODEL}")
    assert "Nothing was downloaded" in nb.click_through("%chat quince", "Cancel").error
    assert "quince" not in nb.run("%chat --dry-run hi").text
    assert "Request to" in nb.run("%chat --dry-run hi").text
    assert not nb.server.lookups


def test_the_question_is_asked_once(nb):
    cell = nb.start("%chat hi")
    nb.kernel.until(lambda: "6.2 GB" in nb.kernel.screen)
    nb.kernel.click("Download")
    failure = nb.kernel.finish(cell).error  # the download itself, which finds no hub
    assert "No model is chosen" not in failure
    assert nb.fails("%chat hi") == failure


def test_a_replayed_reply_needs_no_question(nb):
    class Scripted(ai.MiddlewareBase):
        def on_model_call(self, agent, input_kwargs, next_handler):
            return next_handler(current_model="mock:echo")

    agent = ai.Agent(name="a", model=DEFAULT_MODEL, instructions="Hi.")
    ai.Thread(agent, middleware=[ai.Replay("tour.json"), Scripted()]).reply_sync("hello")
    assert "You said: hello" in nb.run("%chat -s Hi. --replay tour.json hello").text
