"""`semcache demo`: a small support log, through a LangChain model and the real cache."""

import json
import os
import time
from collections import Counter
from importlib.resources import files
from tempfile import TemporaryDirectory
from typing import Any

from langchain_core.language_models import BaseChatModel, SimpleChatModel
from langchain_core.messages import BaseMessage

from langchain_semcache.cache import SemanticQdrantCache
from langchain_semcache.replies import MARK
from semcache_core import OptionError, SemcacheError
from semcache_core.errors import require

SYSTEM = "You answer questions for an online shop, in one sentence."


class ScriptedModel(SimpleChatModel):
    answers: dict[str, str]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _call(self, messages: list[BaseMessage], *_: Any, **__: Any) -> str:
        return self.answers[messages[-1].text]


def run(model: str | None = None, base_url: str | None = None) -> None:
    """Print each decision and the totals. With `model`, an OpenAI-compatible endpoint answers."""
    data = json.loads((files("langchain_semcache") / "demo_log.json").read_bytes())
    topics = {question: topic for topic, question in data["log"]}
    script = {question: data["answers"][topic] for question, topic in topics.items()}
    chat = _endpoint(model, base_url) if model or base_url else ScriptedModel(answers=script)
    print(f"Model: {model or 'scripted (fixed answers, no LLM; use --model for a real one)'}")
    print(f"Log: {len(data['log'])} invented, model-labelled messages. An illustration, not a benchmark.\n")
    with TemporaryDirectory(prefix="semcache-demo-") as folder, SemanticQdrantCache(path=folder) as cache:
        totals = _replay(cache.wrap(chat), data["log"], topics)
    hits = totals["exact"] + totals["semantic"] + totals["verified"]
    print(f"\nModel calls: {len(data['log']) - hits} for {len(data['log'])} messages")
    print(f"Hits: {hits} ({totals['exact']} exact, {hits - totals['exact']} reworded)")
    print(f"Wrong hits, by the log's labels: {totals['wrong']}")
    print(f"Repeats that were missed: {totals['missed']}")


def _replay(model: BaseChatModel, log: list[list[str]], topics: dict[str, str]) -> Counter[str]:
    totals, seen = Counter[str](), set[str]()
    for topic, question in log:
        start = time.perf_counter()
        mark = _ask(model, question).response_metadata[MARK]
        milliseconds, matched = 1000 * (time.perf_counter() - start), mark["matched_question"]
        wrong = matched is not None and topics[matched] != topic
        missed = matched is None and topic in seen
        totals.update({mark["layer"]: 1, "wrong": wrong, "missed": missed})
        seen.add(topic)
        note = f"{mark['similarity']:.2f} to {matched!r}" if matched else mark["reason"]
        verdict = " WRONG" if wrong else " (a missed repeat)" if missed else ""
        print(f"{mark['layer']:<8} {milliseconds:6.1f} ms  {question:<47} {note}{verdict}")
    return totals


def _ask(model: BaseChatModel, question: str) -> BaseMessage:
    try:
        return model.invoke([("system", SYSTEM), ("user", question)])
    except Exception as error:
        raise SemcacheError(f"the model did not answer: {error}") from error


def _endpoint(model: str | None, base_url: str | None) -> BaseChatModel:
    if not model:
        raise OptionError("--base-url needs --model, the name of a model that it serves")
    key = os.environ.get("OPENAI_API_KEY")
    if not (key or base_url or os.environ.get("OPENAI_BASE_URL")):
        raise OptionError("--model needs OPENAI_API_KEY, or --base-url for a local endpoint")
    integration = require("langchain_openai", "demo")
    chat: BaseChatModel = integration.ChatOpenAI(model=model, base_url=base_url, api_key=key or "none")
    return chat
