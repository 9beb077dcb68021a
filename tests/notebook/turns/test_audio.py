import base64

import pytest

from tests.support.dialects import answer, stream
from tests.support.model_server import Raw

WAV = b"RIFF\x00\x00\x00\x00WAVE"


@pytest.fixture(autouse=True)
def recording(nb):
    nb.server.root = None
    (nb.folder / "Talk.WAV").write_bytes(WAV)


def test_a_model_that_hears_gets_the_sound_and_a_later_one_is_told_of_it(nb):
    nb.answers("Ann.")
    nb.run("%chat -m openai:gpt-audio -a Talk.WAV Who speaks?")
    sound = {"data": base64.b64encode(WAV).decode(), "format": "wav"}
    sent = nb.server.requests[0].json["messages"][-1]["content"]
    assert sent[1] == {"type": "input_audio", "input_audio": sound}
    assert "cannot hear" in nb.run("%chat And then?").text
    assert "input_audio" not in str(nb.server.requests[1].json)


def test_gemini_hears(nb):
    nb.answers(stream("gemini", answer("gemini", "Ann.")))
    nb.run(f"%chat_config -m gemini:gemini-3-flash --base-url {nb.server.url}")
    nb.run("%chat -a Talk.WAV Who speaks?")
    assert (
        nb.server.requests[0].json["contents"][0]["parts"][1]["inlineData"]["mimeType"]
        == "audio/wav"
    )


def test_any_other_gets_a_transcript_which_is_made_once(nb):
    line = "%chat -a Talk.WAV --transcriber openai:ears"
    nb.run(f"{line} --dry-run Summarise")
    assert not nb.server.requests
    nb.answers(Raw({"text": "Sales rose."}))
    for _ in range(2):
        assert "transcript by openai:ears" in nb.run(f"{line} Summarise").text
    paths = [request.path.rpartition("/")[2] for request in nb.server.requests]
    assert paths == ["transcriptions", "completions", "completions"]
    assert "Sales rose." in str(nb.server.requests[-1].json["messages"][-1])


def test_what_cannot_be_attached(nb):
    nb.refuses("%chat -a tlak.mp3 Summarise", "There is no file")
    nb.refuses("%chat -a Talk.WAV --rows 0 Summarise", "Nothing can be hidden")


def test_a_spent_cap_pays_for_no_transcript(nb):
    nb.run("%chat_config --cap 1\n%chat Hi")
    nb.refuses("%chat -a Talk.WAV --transcriber openai:ears Summarise", "this kernel's cap")
