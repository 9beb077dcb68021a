import pytest

import aisuite_nb as ai
from tests.support.dialects import exchange
from tests.support.model_server import ModelServer, Raw


class Pages(ModelServer):
    """A server that answers each path with its JSON, or with what its function returns."""

    def __init__(self, pages):
        super().__init__()
        self.pages, self.asked = pages, []

    def answer(self, request):
        self.asked.append(path := request.path.partition("?")[0])
        page = self.pages.get(path)
        return Raw(page() if callable(page) else page) if page else Raw(b"no", 404, "text/plain")


async def window(server, model, **config):
    client = ai.Client({model.partition(":")[0]: {"base_url": server.url, **config}})
    await client._discover(model)
    return client.context_size(model)


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "gpt-4.1", **fields}]}}


@pytest.mark.parametrize(
    ("provider", "pages", "size"),
    [
        ("vllm", listing(max_model_len=9000), 9000),
        ("openai", listing(context_length=9000), 9000),
        ("anthropic", listing(max_input_tokens=9000), 9000),
        ("openai", listing(), 1_000_000),
        ("vllm", listing(max_model_len="many"), None),
        ("llamacpp", {}, None),
        (
            "openai",
            listing(owned_by="llamacpp")
            | {"/props": {"default_generation_settings": {"n_ctx": 9}}},
            9,
        ),
        (
            "lmstudio",
            {"/api/v0/models": {"data": [{"id": "gpt-4.1", "loaded_context_length": 9000}]}},
            9000,
        ),
    ],
)
async def test_the_server_is_asked_and_then_the_catalogue(provider, pages, size):
    with Pages(pages) as server:
        assert await window(server, f"{provider}:gpt-4.1") == size
        asked = len(server.asked)
        await window(server, f"{provider}:gpt-4.1")
        assert len(server.asked) == asked


async def test_nobody_is_asked_what_the_user_has_said():
    with Pages({}) as server:
        assert (await window(server, "vllm:m", context_size=5000), server.asked) == (5000, [])


async def test_ollama_does_not_drop_text_in_silence():
    options = {"model": "ollama:m", "config": {"context_size": 1000}}
    long = [{"role": "user", "content": "word " * 1000}]
    with pytest.raises(ai.errors.ContextOverflowError, match="would drop the rest"):
        await exchange("chat", None, long, **options)
    assert not (await exchange("chat", **options)).notices


async def test_ollama_knows_once_it_has_loaded_the_model():
    def running():
        loaded = [{"name": "qwen3:latest", "context_length": 32_768}]
        return {"models": loaded if "/api/generate" in server.asked else []}

    shown = {"capabilities": ["tools"], "model_info": {"qwen3.context_length": 262_144}}
    with Pages({"/api/ps": running, "/api/show": shown, "/api/generate": {"done": True}}) as server:
        assert await window(server, "ollama:qwen3") == 32_768
        assert await window(server, "ollama:qwen3:480b-cloud") == 262_144
        assert server.asked.count("/api/generate") == 1
