import asyncio
import contextvars
import functools

import pytest

from tests.support.interfaces import INTERFACES
from tests.support.model import QUESTION


@pytest.fixture(params=INTERFACES, ids=lambda kind: kind.__name__)
def interface(request):
    return request.param


@pytest.fixture(params=["sync", "async"])
def ask(request, interface, provider):
    """`ask(core, question, earlier)` through each interface, sync and async."""
    connect = functools.cache(lambda core, model: interface(core, provider.url, model))

    with asyncio.Runner() as runner:

        def ask(core, question=QUESTION, earlier=(), model="gpt-4o-mini"):
            messages = [*earlier, ("user", question)]
            if request.param == "sync":
                return connect(core, model).call(messages)
            return runner.run(connect(core, model).acall(messages), context=contextvars.copy_context())

        yield ask
