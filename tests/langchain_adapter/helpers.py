from langchain_core.tools import tool
from pydantic import BaseModel

from tests.support.provider import Answer

LOOK_UP_OSLO = Answer(tool_calls=[("weather", {"city": "Oslo"})])


class City(BaseModel):
    """A city."""

    name: str


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return "Sunny"


def mark(message):
    return message.response_metadata["semcache"]


def layer(message):
    return mark(message)["layer"]


def whole(chunks):
    first, *rest = chunks
    return first + rest if rest else first


def stored(cache):
    """Every byte that the cache has written."""
    cache.flush()
    return b"".join(path.read_bytes() for path in cache.core.options.path.rglob("*") if path.is_file())
