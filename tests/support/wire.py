"""One scripted answer, and how each provider's API would put it."""

import json
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

INPUT_TOKENS, OUTPUT_TOKENS = 10, 5


@dataclass
class Answer:
    text: str | None = None
    """By default a numbered sentence, or an instance of the schema or tool that the request demands."""
    tool_calls: Sequence[tuple[str, dict]] = ()
    reasoning: str = ""
    refusal: str | None = None
    finish: str | None = None
    """In the provider's own words. By default, its word for a proper end."""
    chunks: Sequence[str] = ()
    """How a stream splits the text. By default, into words."""
    logprob: float = -0.1
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None
    """Hang up after this many stream events."""
    hold_after: int | None = None
    """Wait for `provider.release()` after this many stream events; 0 holds any reply from the start."""
    number: int = 0

    @property
    def pieces(self):
        return self.chunks or re.findall(r"\s*\S+|\s+", self.text)

    @property
    def calls(self):
        return [(f"call_{self.number}_{i}", name, args) for i, (name, args) in enumerate(self.tool_calls)]


def default_answer(answer, body):
    if answer.text is not None:
        return answer
    if answer.chunks or answer.tool_calls or answer.refusal:
        return replace(answer, text="".join(answer.chunks))
    sentence = f"This is answer {answer.number}."
    if tool := _forced_tool(body):
        arguments = _instance(tool.get("parameters") or tool["input_schema"], sentence)
        return replace(answer, text="", tool_calls=[(tool["name"], arguments)])
    schema = _demanded_schema(body)
    return replace(answer, text=json.dumps(_instance(schema, sentence)) if schema else sentence)


def _forced_tool(body):
    choice = body.get("tool_choice")
    if choice in (None, "auto", "none") or (isinstance(choice, dict) and choice.get("type") == "auto"):
        return None
    tools = [tool.get("function", tool) for tool in body["tools"]]
    return next((tool for tool in tools if f'"{tool["name"]}"' in json.dumps(choice)), tools[0])


def _demanded_schema(body):
    wanted = body.get("response_format") or (body.get("text") or body.get("output_config") or body).get(
        "format"
    )
    if wanted == "json" or (wanted and wanted.get("type") == "json_object"):
        return {"type": "object", "properties": {"answer": {"type": "string"}}}
    if not wanted or wanted.get("type") == "text":
        return None
    return wanted.get("json_schema", wanted).get("schema", wanted)


def _instance(schema, sentence, root=None):
    root = root or schema
    if "$ref" in schema:
        return _instance(root["$defs"][schema["$ref"].rpartition("/")[2]], sentence, root)
    if "anyOf" in schema:
        return _instance(schema["anyOf"][0], sentence, root)
    if "enum" in schema:
        return schema["enum"][0]
    if "properties" in schema:
        return {name: _instance(part, sentence, root) for name, part in schema["properties"].items()}
    samples = {"integer": 1, "number": 1.5, "boolean": True, "array": [], "object": {}}
    return samples.get(schema.get("type"), sentence)


def _halves(arguments):
    text = json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


class Chat:
    streams_by_default, content_type, kind = False, "text/event-stream", "chat.completion"

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    def whole(self, answer, body):
        message = {"role": "assistant", "content": answer.text or None, "refusal": answer.refusal}
        if answer.reasoning:
            message["reasoning_content"] = answer.reasoning
        if answer.tool_calls:
            message["tool_calls"] = [
                self._call(id_, name, json.dumps(args)) for id_, name, args in answer.calls
            ]
        choice = {
            "finish_reason": self._finish(answer),
            "logprobs": self._logprobs(answer.pieces, answer, body),
        }
        others = [{**message, "content": f"{answer.text} ({i})"} for i in range(1, body.get("n") or 1)]
        choices = [{**choice, "index": i, "message": each} for i, each in enumerate([message, *others])]
        return self._envelope(answer, body, choices, usage=True)

    def events(self, answer, body):
        def chunk(delta, **more):
            choice = {"index": 0, "delta": delta, "finish_reason": None, **more}
            return self._envelope(answer, body, [choice]) | {"object": "chat.completion.chunk"}

        yield chunk({"role": "assistant", "content": ""})
        if answer.reasoning:
            yield chunk({"reasoning_content": answer.reasoning})
        if answer.refusal:
            yield chunk({"refusal": answer.refusal})
        for piece in answer.pieces:
            yield chunk({"content": piece}, logprobs=self._logprobs([piece], answer, body))
        for index, (id_, name, arguments) in enumerate(answer.calls):
            start, rest = _halves(arguments)
            yield chunk({"tool_calls": [{"index": index, **self._call(id_, name, start)}]})
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
        yield chunk({}, finish_reason=self._finish(answer))
        if (body.get("stream_options") or {}).get("include_usage"):
            yield self._envelope(answer, body, [], usage=True) | {"object": "chat.completion.chunk"}
        yield "[DONE]"

    def _envelope(self, answer, body, choices, usage=False):
        tokens = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        head = {
            "id": f"chatcmpl-{answer.number}",
            "object": self.kind,
            "created": 1,
            "model": body.get("model"),
        }
        spent = {"usage": {**tokens, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}} if usage else {}
        return {**head, "choices": choices, **spent}

    def _call(self, id_, name, arguments):
        return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}

    def _finish(self, answer):
        return answer.finish or ("tool_calls" if answer.tool_calls else "stop")

    def _logprobs(self, pieces, answer, body):
        tokens = [{"token": p, "logprob": answer.logprob, "bytes": None, "top_logprobs": []} for p in pieces]
        return {"content": tokens} if body.get("logprobs") else None


class Completions(Chat):
    kind = "text_completion"

    def whole(self, answer, body):
        prompts = len(body["prompt"]) if isinstance(body["prompt"], list) else 1
        texts = [answer.text, *(f"{answer.text} ({i})" for i in range(1, prompts * (body.get("n") or 1)))]
        choices = [self._choice(text, self._finish(answer), i) for i, text in enumerate(texts)]
        return self._envelope(answer, body, choices, usage=True)

    def events(self, answer, body):
        for piece in answer.pieces:
            yield self._envelope(answer, body, [self._choice(piece, None)])
        yield self._envelope(answer, body, [self._choice("", self._finish(answer))])
        yield "[DONE]"

    def _choice(self, text, finish, index=0):
        return {"index": index, "text": text, "finish_reason": finish, "logprobs": None}


class NamedEvents:
    streams_by_default, content_type = False, "text/event-stream"

    def frame(self, event):
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


class Responses(NamedEvents):
    def whole(self, answer, body):
        output, done = [], {"status": "completed"}
        if answer.reasoning:
            summary = [{"type": "summary_text", "text": answer.reasoning}]
            output.append({"type": "reasoning", "id": f"rs_{answer.number}", "summary": summary})
        if any(tool["type"].startswith("web_search") for tool in body.get("tools") or ()):
            action = {"type": "search", "query": "news"}
            output.append({"type": "web_search_call", "id": f"ws_{answer.number}", "action": action, **done})
        if answer.text:
            content = [{"type": "output_text", "text": answer.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{answer.number}", "role": "assistant"}
            output.append({**message, "content": content, **done})
        for id_, name, arguments in answer.calls:
            call = {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": name}
            output.append({**call, "arguments": json.dumps(arguments), **done})
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage |= {"total_tokens": INPUT_TOKENS + OUTPUT_TOKENS, "input_tokens_details": {"cached_tokens": 0}}
        return {
            **{"id": f"resp_{answer.number}", "object": "response", "created_at": 1, "model": body["model"]},
            **{"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": output},
            "status": "incomplete" if answer.finish else "completed",
            "incomplete_details": {"reason": answer.finish} if answer.finish else None,
            "text": body.get("text") or {"format": {"type": "text"}},
            "usage": {**usage, "output_tokens_details": {"reasoning_tokens": 0}},
        }

    def events(self, answer, body):
        response = self.whole(answer, body)
        yield {"type": "response.created", "response": {**response, "output": [], "status": "in_progress"}}
        for index, item in enumerate(response["output"]):
            empty = {name: type(item[name])() for name in item.keys() & {"content", "summary", "arguments"}}
            yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
            for kind, event in self._parts(item, answer):
                yield {"type": f"response.{kind}", "output_index": index, "item_id": item["id"], **event}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{response['status']}", "response": response}

    def _parts(self, item, answer):
        if item["type"] == "message":
            yield "content_part.added", {"content_index": 0, "part": {**item["content"][0], "text": ""}}
            yield from (
                ("output_text.delta", {"content_index": 0, "delta": piece}) for piece in answer.pieces
            )
            yield "output_text.done", {"content_index": 0, "text": answer.text}
        elif item["type"] == "reasoning":
            yield (
                "reasoning_summary_part.added",
                {"summary_index": 0, "part": {"type": "summary_text", "text": ""}},
            )
            yield "reasoning_summary_text.delta", {"summary_index": 0, "delta": answer.reasoning}
        elif item["type"] == "function_call":
            for half in _halves(json.loads(item["arguments"])):
                yield "function_call_arguments.delta", {"delta": half}


class Anthropic(NamedEvents):
    def whole(self, answer, body):
        thinking = {"type": "thinking", "thinking": answer.reasoning, "signature": "signed"}
        content = [thinking] if answer.reasoning else []
        content += [{"type": "text", "text": answer.text}] if answer.text else []
        content += [
            {"type": "tool_use", "id": id_, "name": name, "input": args} for id_, name, args in answer.calls
        ]
        return {
            **{"id": f"msg_{answer.number}", "type": "message", "role": "assistant", "model": body["model"]},
            "content": content,
            "stop_reason": answer.finish or ("tool_use" if answer.tool_calls else "end_turn"),
            "stop_sequence": None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    def events(self, answer, body):
        message = self.whole(answer, body)
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            empty = {name: type(block[name])() for name in block.keys() - {"type", "id", "name"}}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for delta in self._deltas(block, answer):
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": end, "usage": message["usage"]}
        yield {"type": "message_stop"}

    def _deltas(self, block, answer):
        if block["type"] == "text":
            return [{"type": "text_delta", "text": piece} for piece in answer.pieces]
        if block["type"] == "tool_use":
            return [{"type": "input_json_delta", "partial_json": half} for half in _halves(block["input"])]
        return [{"type": f"{name}_delta", name: block[name]} for name in ("thinking", "signature")]


class Ollama:
    streams_by_default, content_type = True, "application/x-ndjson"

    def frame(self, event):
        return json.dumps(event) + "\n"

    def whole(self, answer, body):
        return self._part(body, answer.text, answer.reasoning, answer.tool_calls) | self._end(answer)

    def events(self, answer, body):
        if answer.reasoning:
            yield self._part(body, "", answer.reasoning)
        yield from (self._part(body, piece) for piece in answer.pieces)
        if answer.tool_calls:
            yield self._part(body, "", tool_calls=answer.tool_calls)
        yield self._part(body, "") | self._end(answer)

    def _part(self, body, text, reasoning="", tool_calls=()):
        head = {"model": body["model"], "created_at": "2026-01-01T00:00:00Z", "done": False}
        if "messages" not in body:
            return {**head, "response": text, "thinking": reasoning or None}
        calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in tool_calls]
        message = {"role": "assistant", "content": text, "thinking": reasoning or None}
        return {**head, "message": message | ({"tool_calls": calls} if calls else {})}

    def _end(self, answer):
        counts = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        return {"done": True, "done_reason": answer.finish or "stop", **counts}


def embeddings(body):
    """Bags of words, so that texts with the same words are close."""
    data = []
    for index, text in enumerate([body["input"]] if isinstance(body["input"], str) else body["input"]):
        vector = [0.001] * (body.get("dimensions") or 64)
        for word in re.findall(r"\w+", str(text).lower()):
            vector[zlib.crc32(word.encode()) % len(vector)] += 1
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    return {"object": "list", "model": body.get("model"), "data": data, "usage": usage}


FORMATS = {
    "/chat/completions": Chat(),
    "/completions": Completions(),
    "/responses": Responses(),
    "/messages": Anthropic(),
    "/api/chat": Ollama(),
    "/api/generate": Ollama(),
}
UTILITIES = {
    "/embeddings": embeddings,
    "/api/show": lambda body: {"model_info": {"llama.context_length": 8192}, "capabilities": ["tools"]},
}
