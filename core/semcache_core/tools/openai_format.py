"""Finds the request and the response in a logged OpenAI call: chat, Responses or batch."""

from collections.abc import Mapping
from typing import Any

from semcache_core.reply import ending
from semcache_core.request import Turn
from semcache_core.tools.records import filled

# Named one by one, because a logger adds fields of its own, such as request ids, that differ every time.
_PARAMETERS = {
    *("temperature", "top_p", "top_k", "n", "seed", "stop", "frequency_penalty", "presence_penalty"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "logit_bias", "logprobs", "top_logprobs"),
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "web_search_options"),
    *("response_format", "text", "reasoning", "reasoning_effort", "verbosity", "modalities", "audio"),
    *("prediction", "previous_response_id", "conversation", "truncation", "suffix"),
}
_INSTRUCTING = ("system", "developer")
_ROLES = (*_INSTRUCTING, "user", "assistant", "tool", "function")


def request_in(logged: Mapping[str, Any]) -> dict[str, Any] | None:
    """The fields of the call's request, or None if this is no such call."""
    body = _unwrapped(logged, "body", "request", "request_body")
    messages = body.get("messages")
    if messages is None and "model" in body:
        messages = body.get("input", body.get("prompt"))
    if messages is None:
        return None
    turns = [Turn("user", messages)] if isinstance(messages, str) else [_turn(each) for each in messages]
    if not turns:
        raise ValueError("it has no messages")
    fields = {"model": body.get("model"), "user": body.get("user")}
    if len(turns) > 1 and turns[-1].role == "assistant":  # a saved conversation
        fields["answer"] = turns.pop().text
    instructions = [
        body.get("instructions") or "",
        _turn({"role": "system", "content": body.get("system")}).text,
    ]
    while turns and turns[0].role in _INSTRUCTING:
        instructions.append(turns.pop(0).text)
    last = turns.pop() if turns and turns[-1].role == "user" else Turn("user", "")
    parameters = {name: value for name, value in body.items() if name in _PARAMETERS}
    fields |= {"question": last.text, "system": "\n".join(filter(None, instructions)), "turns": turns}
    return filled(fields) | {"parameters": [parameters, last.extra]}


def response_in(logged: Mapping[str, Any]) -> dict[str, Any] | None:
    """The fields of the call's response, or None if there is none."""
    body = _unwrapped(logged, "response", "response_body")
    body = logged if body is logged else _unwrapped(body, "body")
    usage = body.get("usage") or {}
    fields = {
        "time": body.get("created", body.get("created_at")),
        "input_tokens": usage.get("prompt_tokens", usage.get("input_tokens")),
        "output_tokens": usage.get("completion_tokens", usage.get("output_tokens")),
    }
    if body.get("error"):
        return {"ending": "interrupted"}
    if body.get("choices"):
        choice = body["choices"][0]
        turns = [_turn({"role": "assistant", "content": choice.get("text"), **choice.get("message", {})})]
        fields["ending"] = ending(choice.get("finish_reason") or "stop")
    elif isinstance(body.get("output"), list):
        turns = [_turn(item) for item in body["output"] if item.get("type") != "reasoning"]
        fields["ending"] = ending(body.get("status") or "completed")
    else:
        return filled(fields) if usage else None
    calls = [call for turn in turns for call in _tool_calls(turn.extra)]
    answer = "\n".join([*(turn.text for turn in turns if turn.text), *calls])
    return filled(fields | {"answer": answer, "structured": bool(calls)})


def _unwrapped(logged: Mapping[str, Any], *wrappers: str) -> Mapping[str, Any]:
    inner = next((logged[name] for name in wrappers if isinstance(logged.get(name), dict)), None)
    return logged if inner is None else _unwrapped(inner, *wrappers)


def _turn(message: Mapping[str, Any]) -> Turn:
    content = message.get("content") or ""
    parts = [{"text": content}] if isinstance(content, str) else content
    extra = {name: value for name, value in message.items() if value and name not in ("role", "content")}
    if attachments := [part for part in parts if "text" not in part]:
        extra["attachments"] = attachments
    text = "\n".join(part["text"] for part in parts if "text" in part)
    if (role := message.get("role", "tool").strip().lower()) not in _ROLES:
        raise ValueError(role)
    return Turn(role, text, extra or None)


def _tool_calls(extra: Any) -> list[str]:
    calls = [call.get("function", call) for call in (extra or {}).get("tool_calls", [extra or {}])]
    return [f"{call.get('name')}({call['arguments']})" for call in calls if "arguments" in call]
