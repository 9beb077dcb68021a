import pytest


@pytest.fixture
def nb(nb):
    """No model is chosen, and the test's server stands where LM Studio would."""
    (nb.folder / ".env").write_text(f"LMSTUDIO_API_URL={nb.server.url}")
    nb.server.models = ["nomic-embed-text", "big:120b-cloud", "qwen3-4b"]
    return nb


def test_a_running_model_is_offered_once_and_answers(nb):
    nb.answers("From the server.")
    cell = nb.start("%chat hi")
    nb.kernel.find(description="Cancel")
    labels = [widget.get("description", "") for widget in nb.kernel.visible().values()]
    assert [label for label in labels if label.startswith("Use")] == ["Use lmstudio:qwen3-4b"]
    nb.kernel.click("Use lmstudio:qwen3-4b")
    text = nb.kernel.finish(cell).text
    assert "From the server." in text
    assert "AISUITE_MODEL=lmstudio:qwen3-4b" in text
    assert "local:" not in text
    assert "lmstudio:qwen3-4b" in nb.click_through("%chat again").text


def test_nothing_is_used_unasked(nb):
    nb.refuses("%chat hi", "No model is chosen")
    assert not nb.server.lookups
    assert "Nothing was sent" in nb.click_through("%chat hi", "Cancel").error
    assert not nb.server.requests


def test_to_choose_the_download_is_to_agree_to_it(nb):
    cell = nb.click_through("%chat hi", "Download HuggingFaceTB/SmolLM3-3B (6.2 GB)")
    assert "could not be downloaded" in cell.error  # the kernel is offline
