import base64

import pytest

from aisuite_nb import errors
from tests.support.dialects import HI, PNG, TOOLS, answer, exchange
from tests.support.vendors import check_types


def ending(*parts, reason="STOP"):
    return [{"candidates": [{"content": {"parts": list(parts)}, "finishReason": reason}]}]


async def sent_back(message):
    return (await exchange("gemini", None, [*HI, message], TOOLS)).body["contents"]


async def test_a_signed_part_is_never_joined_with_another():
    first = await exchange("gemini", answer("gemini", "Hello", signature="c2ln"))
    parts = [{"text": "Hello"}, {"text": "", "thoughtSignature": "c2ln"}]
    assert (await sent_back(first.message))[1]["parts"] == parts


async def test_foreign_calls_get_the_placeholder_and_no_ids():
    first = await exchange("chat", answer("chat", "", [("a", "f", "{}"), ("b", "f", "{}")]))
    _, calls, results = await sent_back(first.message)
    signatures = [base64.b64decode(part.get("thoughtSignature", "")) for part in calls["parts"]]
    assert signatures == [b"skip_thought_signature_validator", b""]
    assert results["parts"][0]["functionResponse"].keys() == {"name", "response"}
    assert results["parts"][0]["functionResponse"]["response"].keys() == {"error"}


async def test_the_models_own_id_returns_with_the_result():
    first = await exchange("gemini", ending({"functionCall": {"id": "x1", "name": "f"}}))
    assert (await sent_back(first.message))[2]["parts"][0]["functionResponse"]["id"] == "x1"


async def test_an_image_that_it_made_goes_back_to_it():
    part = {"inlineData": {"mimeType": "image/png", "data": PNG}, "thoughtSignature": "c2ln"}
    first = await exchange("gemini", ending(part))
    assert first.message["content"][0]["image_url"]["url"].endswith(PNG)
    assert (await sent_back(first.message))[1]["parts"] == [part]


async def test_answers_without_an_answer():
    blocked = await exchange("gemini", [{"promptFeedback": {"blockReason": "SAFETY"}}])
    assert blocked.message["refusal"] == "The prompt was blocked (SAFETY)."
    assert (await exchange("gemini", ending(reason="RECITATION"))).finish_reason == "content_filter"
    with pytest.raises(errors.StreamError, match="MALFORMED_FUNCTION_CALL"):
        await exchange("gemini", ending(reason="MALFORMED_FUNCTION_CALL"))


async def test_keywords_that_it_lacks_are_rewritten_but_names_are_not():
    schema = {"$schema": "draft-07", "type": "object", "properties": {"const": {"const": 1}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    function = (await exchange("gemini", tools=tools)).body["tools"][0]["functionDeclarations"][0]
    assert function["parametersJsonSchema"] == {
        "type": "object",
        "properties": {"const": {"enum": [1]}},
    }


async def test_settings_find_their_place():
    safety = [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_NONE"}]
    settings = {"top_p": 0.5, "stop": "END", "safety_settings": safety, "reasoning_effort": "low"}
    json_mode = {"response_format": {"type": "json_object"}}
    body = (await exchange("gemini", model="gemini:gemini-2.5-pro", **settings, **json_mode)).body
    check_types("gemini", body)
    assert body["safetySettings"] == safety
    assert body["generationConfig"] == {
        "topP": 0.5,
        "stopSequences": ["END"],
        "responseMimeType": "application/json",
        "thinkingConfig": {"thinkingBudget": 2048, "includeThoughts": True},
    }
