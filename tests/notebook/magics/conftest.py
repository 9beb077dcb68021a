import pytest

from tests.support.kernel import Kernel
from tests.support.magics import Notebook
from tests.support.model_server import ModelServer


@pytest.fixture(scope="package")
def kernel(tmp_path_factory):
    # An empty cache, so that the embedded model is never there and never fetched.
    env = {"HF_HOME": str(tmp_path_factory.mktemp("models")), "HF_HUB_OFFLINE": "1"}
    env["HF_HUB_CACHE"] = env["HF_HOME"]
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
