from contextlib import ExitStack

import pytest

import aisuite_nb as ai
from tests.support import served


@pytest.fixture
def serve():
    """Each call is one more worker. Unless told otherwise, they share a folder of threads."""
    with ExitStack() as stack:

        def serve(agent=None, **options):
            app = ai.create_app(agent or served.agent(), **{"token": served.TOKEN} | options)
            return stack.enter_context(served.serving(app))

        yield serve


@pytest.fixture
def client(serve):
    return serve()
