"""Questions, tools and a small corpus that the LlamaIndex tests share."""

import inspect

from llama_index.core import Document, PromptTemplate
from llama_index.core.llms import ChatMessage
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeRelationship, NodeWithScore, TextNode
from llama_index.core.tools import FunctionTool
from pydantic import BaseModel

QUESTION = "How do I reset my password?"
PARAPHRASE = "How can I reset my password?"
OTHER = "How do I delete my account?"

TEMPLATE = PromptTemplate("Be brief.\nQuery: {query_str}\nAnswer: ")


class Step(BaseModel):
    """One thing to do."""

    action: str
    minutes: int


def user(text):
    return [ChatMessage(text)]


def layer(response):
    return response.additional_kwargs["semcache"]["layer"]


def reason(response):
    return response.additional_kwargs["semcache"]["reason"]


def weather_tool(report=lambda city: f"Sunny in {city}"):
    def weather(city: str) -> str:
        """The weather in a city."""
        return report(city)

    return FunctionTool.from_defaults(weather)


async def finished(result):
    """Whatever a sync or async, plain or streaming method returned, with any stream read into a list."""
    result = await result if inspect.isawaitable(result) else result
    if inspect.isasyncgen(result):
        return [item async for item in result]
    return list(result) if inspect.isgenerator(result) else result


def node(name, text, id_=None):
    document = Document(text=text, id_=id_ or f"id-{name}", metadata={"file_name": name})
    source = {NodeRelationship.SOURCE: document.as_related_node_info()}
    return TextNode(text=text, metadata=document.metadata, relationships=source)


RESET = node("reset.md", "Open Settings.\nChoose 'Reset password'.")
EMAIL = node("email.md", 'The "reset" link arrives by email.')
EXPIRY = node("expiry.md", "A link expires after an hour.")


class Fixed(BaseRetriever):
    """Retrieves the nodes that the test sets."""

    def __init__(self, *nodes):
        super().__init__()
        self.nodes = nodes

    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=node, score=1.0) for node in self.nodes]
