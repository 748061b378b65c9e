import asyncio

import pytest

from tests.support.model import QUESTION, Model


@pytest.fixture
def model():
    return Model()


@pytest.fixture(params=["sync", "async"])
def ask(request, model):
    """Asks through `get_or_create`, then again through `aget_or_create`."""

    async def call_model(question):
        return model(question)

    def ask_async(cache, question=QUESTION, **options):
        return asyncio.run(cache.aget_or_create(question, call_model, **{"model": "m", **options}))

    return model.ask if request.param == "sync" else ask_async
