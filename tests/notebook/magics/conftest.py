import socket

import pytest

from tests.support.kernel import Kernel
from tests.support.magics import Notebook
from tests.support.model_server import ModelServer


@pytest.fixture(scope="package")
def kernel(tmp_path_factory):
    # An empty cache, so that the embedded model is never there and never fetched.
    env = {"HF_HOME": str(tmp_path_factory.mktemp("models")), "HF_HUB_OFFLINE": "1"}
    env["HF_HUB_CACHE"] = env["HF_HOME"]
    env["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))  # for what a test agrees to
    with socket.socket() as silent:
        # With no model chosen, running servers are looked for. None of the developer's is asked.
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        env |= dict.fromkeys(("OLLAMA_API_URL", "LMSTUDIO_API_URL", "LLAMACPP_BASE_URL"), url)
        with Kernel(cwd=tmp_path_factory.mktemp("kernel"), env=env, widgets=True) as kernel:
            yield kernel


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def nb(kernel, server, tmp_path):
    yield Notebook(kernel, server, tmp_path)
    if kernel.busy:  # a failed test must not hold up the next
        kernel.restart()
