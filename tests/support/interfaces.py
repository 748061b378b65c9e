"""Every way to call a model through the cache, behind one signature, with the real OpenAI integrations."""

import asyncio
from typing import NamedTuple

import openai
from langchain_openai import ChatOpenAI
from llama_index.core.llms import ChatMessage
from llama_index.llms.openai import OpenAI

from langchain_semcache import SemanticQdrantCache
from llamaindex_semcache import CachedLLM
from semcache_core import Reply
from semcache_core.reply import ending


class Heard(NamedTuple):
    text: str
    mark: dict


class Core:
    def __init__(self, core, url, model):
        self.core, self.model = core, model
        self.client = openai.OpenAI(base_url=url, api_key="key", max_retries=0)

    def call(self, messages):
        return self._heard(self.core.get_or_create(*self._arguments(messages), **self._context(messages)))

    async def acall(self, messages):
        question, ask = self._arguments(messages)
        result = await self.core.aget_or_create(
            question, lambda: asyncio.to_thread(ask), **self._context(messages)
        )
        return self._heard(result)

    def _arguments(self, messages):
        def ask():
            sent = [{"role": role, "content": text} for role, text in messages]
            (choice,) = self.client.chat.completions.create(model=self.model, messages=sent).choices
            return Reply(choice.message.content, ending=ending(choice.finish_reason))

        return messages[-1][1], ask

    def _context(self, messages):
        return {"model": self.model, "history": messages[:-1]}

    def _heard(self, result):
        names = ("layer", "reason", "entry_id", "similarity", "matched_question")
        return Heard(result.value, {name: getattr(result, name) for name in names})


class LangChainCache:
    def __init__(self, core, url, model):
        options = {"model": model, "base_url": url, "api_key": "key", "max_retries": 0}
        self.model = self._cached(SemanticQdrantCache(core), options)

    def _cached(self, cache, options):
        return ChatOpenAI(cache=cache, **options)

    def call(self, messages):
        return self._heard(self.model.invoke(messages))

    async def acall(self, messages):
        return self._heard(await self.model.ainvoke(messages))

    def _heard(self, message):
        return Heard(message.text, message.response_metadata["semcache"])


class LangChainWrapper(LangChainCache):
    def _cached(self, cache, options):
        return cache.wrap(ChatOpenAI(**options))


class LangChainStream(LangChainWrapper):
    def call(self, messages):
        first, *rest = self.model.stream(messages)
        return self._heard(sum(rest, first))

    async def acall(self, messages):
        first, *rest = [chunk async for chunk in self.model.astream(messages)]
        return self._heard(sum(rest, first))


class LlamaIndex:
    def __init__(self, core, url, model):
        self.llm = CachedLLM(OpenAI(model=model, api_base=url, api_key="key", max_retries=0), core)

    def call(self, messages):
        return self._heard(self.llm.chat(self._messages(messages)))

    async def acall(self, messages):
        return self._heard(await self.llm.achat(self._messages(messages)))

    def _messages(self, messages):
        return [ChatMessage(role=role, content=text) for role, text in messages]

    def _heard(self, response):
        return Heard(response.message.content or "", response.additional_kwargs["semcache"])


class LlamaIndexStream(LlamaIndex):
    def call(self, messages):
        return self._heard(list(self.llm.stream_chat(self._messages(messages)))[-1])

    async def acall(self, messages):
        return self._heard(
            [chunk async for chunk in await self.llm.astream_chat(self._messages(messages))][-1]
        )


INTERFACES = [Core, LangChainCache, LangChainWrapper, LangChainStream, LlamaIndex, LlamaIndexStream]
