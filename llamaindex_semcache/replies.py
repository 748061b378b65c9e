"""Translates chat and completion responses to and from stored JSON."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeAlias

from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse, MessageRole
from llama_index.core.instrumentation.events import BaseEvent
from llama_index_instrumentation import get_dispatcher
from pydantic_core import PydanticSerializationError, to_jsonable_python

from llamaindex_semcache.messages import BOOKKEEPING, calls_tool_in_text
from llamaindex_semcache.raw import Report
from semcache_core.errors import Uncacheable
from semcache_core.reply import Json, Mark, Reply
from semcache_core.translation.answers import new_ids, parses, text_for_judge, with_ids
from semcache_core.translation.watch import detached

Response: TypeAlias = ChatResponse | CompletionResponse
Parse: TypeAlias = Callable[[str], object]

_STORABLE = ("text", "thinking", "tool_call")  # a stored media block could name a local file
_NOT_OF_THE_ANSWER = BOOKKEEPING | {"tool_calls", "thinking_delta"}
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_dispatcher = get_dispatcher(__name__)


class CacheHitEvent(BaseEvent):
    """Dispatched in place of the model's own start and end events, which token counters would count."""

    mark: dict[str, Any]

    @classmethod
    def class_name(cls) -> str:
        return "CacheHitEvent"


def announce(mark: Mark) -> None:
    if mark["entry_id"]:  # `warm` rehearses with hits that have no entry
        _dispatcher.event(CacheHitEvent(mark=mark))


@dataclass(slots=True)
class ResponseCodec:
    chat: bool
    in_schema: bool = False
    parse: Parse | None = None
    """What the caller will do with the answer. One that makes it raise is neither stored nor served."""
    web_search: bool = False

    def encode(self, response: Response) -> Reply:
        report = Report()
        report.read(response.raw, response.additional_kwargs)
        return self.reply(snapshot(response), report)

    def reply(self, said: Json, report: Report) -> Reply:
        value = _storable(said)
        text, calls, extras = text_of(value), _calls(value), value.get("extras", {})
        return Reply(
            value,
            text=text_for_judge(text, calls),
            ending=report.ending(self._parses(value)),
            structured=bool(self.in_schema or calls or calls_tool_in_text(text)),
            provider_tools=bool(
                self.web_search or extras.get("built_in_tool_calls") or extras.get("annotations")
            ),
            logprob=report.logprob,
            input_tokens=report.input_tokens,
            output_tokens=report.output_tokens,
        )

    def decode(self, value: Json, mark: Mark) -> Response:
        if self.parse and not self._parses(value):
            raise Uncacheable("unparseable")
        extras = {**value.get("extras", {}), **_NO_USAGE, "semcache": mark}
        common: dict[str, Any] = {"additional_kwargs": extras, "logprobs": value.get("logprobs")}
        response: Response
        if self.chat:
            response = ChatResponse(message=_message(value), **common)
        else:
            response = CompletionResponse(text=text_of(value), **common)
        announce(mark)
        return response

    def mark(self, response: Response, mark: Mark) -> None:
        response.additional_kwargs["semcache"] = mark

    def value_of(self, text: str) -> Json:
        return {"blocks": [{"block_type": "text", "text": text}]}

    def _parses(self, value: Json) -> bool:
        arguments = [arguments for _, arguments in _calls(value)]
        if any(isinstance(given, str) for given in arguments):
            return False
        texts = [json.dumps(given) for given in arguments] or [text_of(value)]
        return self.parse is None or all(parses(self.parse, text) for text in texts)


def snapshot(response: Response) -> Json:
    """What a response says now, in the shape in which it is stored. Later edits to it do not show here."""
    message: ChatMessage | None = vars(response).get("message")
    said: dict[str, Any]
    if message is None:
        said = {"blocks": [{"block_type": "text", "text": vars(response)["text"]}]}
    else:
        said = {"blocks": [detached(vars(block)) for block in message.blocks]}
        if message.role is not MessageRole.ASSISTANT:
            said["role"] = message.role
        said["arguments"] = _of_the_answer(message.additional_kwargs)
    said["extras"] = _of_the_answer(response.additional_kwargs)
    said["logprobs"] = response.logprobs
    if sdk_calls := (message or response).additional_kwargs.get("tool_calls"):
        said["sdk_calls"] = deepcopy(sdk_calls)
        said["openai"] = type(sdk_calls[0]).__module__.startswith("openai.")
    return said


def blocks_of(value: Json, kind: str) -> list[Json]:
    return [block for block in value["blocks"] if block["block_type"] == kind]


def text_of(value: Json) -> str:
    return "\n".join(block["text"] for block in blocks_of(value, "text"))


def _of_the_answer(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: detached(value) for name, value in arguments.items() if name not in _NOT_OF_THE_ANSWER}


def _storable(said: Json) -> Json:
    kinds = {block["block_type"] for block in said["blocks"]}
    if not kinds.issubset(_STORABLE) or ("sdk_calls" in said and "tool_call" not in kinds):
        raise Uncacheable("unsupported reply")
    try:
        return to_jsonable_python({name: part for name, part in said.items() if part or name == "blocks"})
    except (PydanticSerializationError, UnicodeError):
        raise Uncacheable("not JSON") from None


def _calls(value: Json) -> list[tuple[str, Any]]:
    """Each tool's name and arguments. Arguments that are not JSON stay text."""
    return [(call["tool_name"], _loaded(call["tool_kwargs"])) for call in blocks_of(value, "tool_call")]


def _loaded(arguments: Any) -> Any:
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def _message(value: Json) -> ChatMessage:
    calls = blocks_of(value, "tool_call")
    value = with_ids(value, new_ids((call["tool_call_id"], call["tool_name"]) for call in calls))
    arguments = value.get("arguments", {})
    if sdk_calls := value.get("sdk_calls"):  # streaming programs and older applications look for them here
        arguments["tool_calls"] = _as_openai(sdk_calls) if value.get("openai") else sdk_calls
    role = value.get("role", MessageRole.ASSISTANT)
    return ChatMessage(role=role, blocks=value["blocks"], additional_kwargs=arguments)


def _as_openai(calls: list[Json]) -> list[Any]:
    from openai.types.chat import ChatCompletionMessageToolCall

    return [ChatCompletionMessageToolCall.model_construct(**call) for call in calls]
