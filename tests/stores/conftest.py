import pytest

from aisuite_nb.stores import open_store
from tests.support.postgres import new_dsn


@pytest.fixture(params=["file", "postgres"])
def place(request, tmp_path):
    """Somewhere that several processes can open."""
    return new_dsn() if request.param == "postgres" else str(tmp_path / "state")


@pytest.fixture(params=["memory", "file", "postgres"])
def store(request):
    return open_store(new_dsn() if request.param == "postgres" else request.param)
