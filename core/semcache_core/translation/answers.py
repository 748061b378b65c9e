"""What adapters say about a reply, and do to its tool-call ids."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean
from typing import Any

from semcache_core.reply import Ending, Json, ending

_FORMAT_SETTINGS = {"response_format", "response_schema", "format", "text", "output_config", "json_mode"}
_ID_KEYS = frozenset({"id", "call_id", "tool_call_id", "tool_use_id"})
_USER_DATA_KEYS = frozenset({"args", "input", "parsed", "tool_kwargs"})


def asks_for_json(settings: Mapping[str, Any]) -> bool:
    """Whether a call's parameters ask for JSON, in any provider's way."""
    return any(_is_json(name, settings[name]) for name in _FORMAT_SETTINGS & settings.keys())


def searches_web(settings: Mapping[str, Any]) -> bool:
    """OpenAI's chat API may leave no trace of a search in the reply."""
    return "web_search_options" in settings


def text_for_judge(text: str, calls: Iterable[tuple[str, Json]]) -> str:
    """The text, then each tool's name and arguments on a line."""
    lines = (json.dumps(call, sort_keys=True, ensure_ascii=False, default=str) for call in calls)
    return "\n".join(filter(None, [text, *lines]))


def how_it_ended(reason: object, *, owed: bool, refused: bool, parsed: bool) -> Ending:
    """`owed`: this provider says why it stopped, so silence means that it was cut off."""
    if refused:
        return "refused"
    return worst([ending(reason) if reason or owed else "complete", "complete" if parsed else "unparseable"])


def worst(endings: Iterable[Ending]) -> Ending:
    return next((each for each in endings if each != "complete"), "complete")


def parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except Exception:  # parsers and validators are the user's, and raise what they like
        return False
    return True


def logprob_tokens(logprobs: Any) -> list[Any]:
    """The tokens in OpenAI's or Ollama's form of log-probabilities."""
    return (logprobs if isinstance(logprobs, list) else at(logprobs, "content")) or []


def mean_logprob(logprobs: Any) -> float | None:
    values = [value for token in logprob_tokens(logprobs) if (value := at(token, "logprob")) is not None]
    return fmean(values) if values else None


def at(value: Any, *path: str | int) -> Any:
    """What lies at a path, or None. Integrations hand over SDK objects, dicts, and mixtures of the two."""
    for step in path:
        if value is None:
            break
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and value else None
        else:
            value = fields_of(value).get(step)
    return value


def fields_of(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


class CallNumbers(dict[str, str]):
    """Tool calls by position in a conversation, since their ids are new in every run."""

    def number(self, id_: str | None) -> str:
        return self.setdefault(id_ or "", f"call {len(self)}")


def new_ids(calls: Iterable[tuple[str | None, str]]) -> dict[str, str]:
    """A new id for each call's old id and tool name. Some providers use the name as the id."""
    return {id_: _id_like(id_) for id_, name in calls if id_ and id_ != name}


def with_ids(value: Any, ids: Mapping[str, str]) -> Any:
    """A copy with tool-call ids replaced, wherever a provider's format repeats them."""
    if not ids:
        return value
    if isinstance(value, list):
        return [with_ids(item, ids) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        ids.get(key, key): ids.get(item, item)
        if key in _ID_KEYS and isinstance(item, str)
        else with_ids(item, {} if key in _USER_DATA_KEYS else ids)
        for key, item in value.items()
    }


def _is_json(name: str, value: object) -> bool:
    if isinstance(value, dict):
        if name in ("text", "output_config"):
            return _is_json("format", value.get("format"))
        return value.get("type") != "text"
    return bool(value) if name == "json_mode" else isinstance(value, type) or value == "json"


def _id_like(old: str) -> str:
    """Providers check the prefix or the length of the ids sent back to them."""
    prefix = old[: old.find("_") + 1]
    length = max(len(old) - len(prefix), 9)
    return prefix + os.urandom(length).hex()[:length]
