"""The time that each interface adds, and how it grows with prompts, histories and streams."""

import itertools
import statistics
import tempfile

from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from llama_index.core.llms import ChatMessage, CompletionResponse, CustomLLM, LLMMetadata
from llama_index.llms.openai import OpenAI

from benchmarks.common import arguments, ms, print_table, seconds_each
from langchain_semcache import SemanticQdrantCache
from llamaindex_semcache import CachedLLM
from semcache_core import SemanticCache
from tests.support.provider import Provider

QUESTION = "How do I reset my password?"
ANSWER = "Open Settings, choose Security, and follow the link that we send you. " * 6
PASSAGE = "Refunds reach the card that paid within five working days of approval. "

numbers = itertools.count()


class InstantChat(BaseChatModel):
    """A model that takes no time, so that the cache's own shows."""

    chunks: int = 1

    @property
    def _llm_type(self):
        return "instant"

    def _generate(self, *_, **__):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(ANSWER))])

    def _stream(self, *_, **__):
        return (ChatGenerationChunk(message=AIMessageChunk("word ")) for _ in range(self.chunks))


class InstantLLM(CustomLLM):
    chunks: int = 1

    @property
    def metadata(self):
        return LLMMetadata(model_name="instant")

    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=ANSWER)

    def stream_complete(self, prompt, formatted=False, **kwargs):
        return (CompletionResponse(text="word " * (n + 1), delta="word ") for n in range(self.chunks))


def medians(calls, make_input, rounds=20, each=50):
    """The calls take turns, so that a noisy moment costs them all alike."""
    times = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(rounds), calls.items()):
        times[name] += seconds_each(call, [make_input() for _ in range(each)])
    return {name: statistics.median(seen) for name, seen in times.items()}


def new_question():
    return f"What is item {next(numbers)} for?"


def exact_hits(core, url):
    cache, connection = SemanticQdrantCache(core), {"model": "gpt-4o-mini", "api_key": "key"}
    llm = CachedLLM(OpenAI(api_base=url, **connection), core)
    calls = {
        "InMemoryCache, invoke": ChatOpenAI(base_url=url, cache=InMemoryCache(), **connection).invoke,
        "SemanticQdrantCache, invoke": ChatOpenAI(base_url=url, cache=cache, **connection).invoke,
        "cache.wrap, invoke": cache.wrap(ChatOpenAI(base_url=url, **connection)).invoke,
        "CachedLLM, chat": lambda question: llm.chat([ChatMessage(question)]),
        "get_or_create": lambda question: core.get_or_create(question, lambda: ANSWER, model="m"),
    }
    times = medians(calls, lambda: QUESTION)
    floor, inner = times["InMemoryCache, invoke"], times["get_or_create"]
    rows = [[name, ms(time), f"{time / floor:.2f}x", ms(time - inner)] for name, time in times.items()]
    print_table(["Exact hit", "Median", "Against InMemoryCache", "Beyond the core"], rows)


def misses(core):
    """With no embedder, so that what is left is translation, admission and queueing."""
    cache = SemanticQdrantCache(core)
    calls = {
        "LangChain": InstantChat().invoke,
        "LlamaIndex": InstantLLM().complete,
        "get_or_create": lambda question: core.get_or_create(question, lambda: ANSWER, model="m"),
        "SemanticQdrantCache, invoke": InstantChat(cache=cache).invoke,
        "cache.wrap, invoke": cache.wrap(InstantChat()).invoke,
        "CachedLLM, complete": CachedLLM(InstantLLM(), core).complete,
    }
    times = medians(calls, new_question)
    bare, inner = {name: times.pop(name) for name in ("LangChain", "LlamaIndex")}, times.pop("get_or_create")
    added = {
        name: time - bare["LlamaIndex" if "LLM" in name else "LangChain"] for name, time in times.items()
    }
    rows = [[name, ms(time), ms(time - inner)] for name, time in ({"get_or_create": inner} | added).items()]
    print_table(["Miss, without embedding", "Added to the bare model", "Beyond the core"], rows)


def growth(core):
    chat = InstantChat(cache=SemanticQdrantCache(core))
    llm = CachedLLM(InstantLLM(), core)
    calls = {
        "get_or_create": lambda m: core.get_or_create(m[-1][1], lambda: ANSWER, model="m", history=m[:-1]),
        "LangChain": chat.invoke,
        "LlamaIndex": lambda m: llm.chat([ChatMessage(role=role, content=text) for role, text in m]),
    }

    def prompt(kilobytes):
        context = f"Copy {next(numbers)}. " + PASSAGE * (kilobytes * 1000 // len(PASSAGE))
        return [("user", f"Answer from the context.\n\nContext:\n{context}\n\nQuestion: {QUESTION}")]

    def history(turns):
        earlier = [turn for _ in range(turns) for turn in (("user", new_question()), ("assistant", ANSWER))]
        return [*earlier, ("user", QUESTION)]

    rows = []
    for make, unit, sizes in ((prompt, "KB prompt", (10, 100, 1000)), (history, "turns", (5, 50, 500))):
        for size in sizes:
            row = [f"{size} {unit}"]
            for call in calls.values():
                inputs = [make(size) for _ in range(15)]
                row.append(" / ".join(ms(statistics.median(seconds_each(call, inputs))) for _ in range(2)))
            rows.append(row)
    print_table(["Miss / exact hit", *calls], rows)


def streams(core):
    rows = []
    for chunks in (500, 5000):
        chat, llm = InstantChat(chunks=chunks), InstantLLM(chunks=chunks)
        for name, bare, cached in (
            ("LangChain", chat.stream, SemanticQdrantCache(core).wrap(chat).stream),
            ("LlamaIndex", llm.stream_complete, CachedLLM(llm, core).stream_complete),
        ):
            questions = [new_question() for _ in range(7)]
            runs = [
                seconds_each(lambda q, s=stream: all(s(q)), questions) for stream in (bare, cached, cached)
            ]
            rows.append([f"{name}, {chunks} chunks", *(ms(statistics.median(run)) for run in runs)])
    print_table(["Stream", "Bare model", "Miss", "Hit"], rows)


def main():
    arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder, Provider() as provider:
        provider.respond = lambda body: ANSWER
        with SemanticCache(path=f"{folder}/default", fail_open=False) as core:
            exact_hits(core, provider.url)
            growth(core)
        with SemanticCache(path=f"{folder}/exact", embedder=None, fail_open=False) as core:
            misses(core)
            streams(core)


if __name__ == "__main__":
    main()
