"""Logged traffic, from files of any kind, in order of time."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from semcache_core.engine.faults import log
from semcache_core.reply import Ending
from semcache_core.request import Request, Turn
from semcache_core.scope import Scope
from semcache_core.tools.openai_format import request_in, response_in
from semcache_core.tools.output import with_progress
from semcache_core.tools.records import Columns, File, InputError, Record, filled, read_records
from semcache_core.tools.spelling import Spelling, tag, text

_COLUMNS = Columns(
    ["question"],
    question="questions prompt prompts query user_message input message text utterance",
    answer="response completion output reply",
    group="intent",
    time="timestamp ts created_at created datetime start_time",
    date="",
    model="model_name",
    system="system_prompt",
    tenant="tenant_id",
    user="user_id",
    route="",
    scope="",
    context="",
    history="",
    input_tokens="prompt_tokens",
    output_tokens="completion_tokens",
    latency="latency_s latency_seconds model_seconds duration_s duration_seconds",
    latency_ms="duration_ms response_time_ms",
    cost="cost_usd",
)
_LONGEST_PLAUSIBLE_CALL = 900
_SPREADSHEET_DAYS = range(36_526, 73_051)  # the years 2000 to 2099


@dataclass(kw_only=True)
class Call:
    """One logged model call. None means that the log does not say."""

    question: str = ""
    time: float | None = None
    model: str = ""
    system: str = ""
    turns: Sequence[Sequence[Any]] = ()
    context: object = None
    tenant: str = ""
    user: str = ""
    route: str = ""
    uncacheable: str | None = None
    exact_only: bool = False
    answer: str | None = None
    ending: Ending = "complete"
    structured: bool = False
    group: str | None = None
    """Calls of one group have one right answer."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency: float | None = None
    cost: float | None = None

    def request(self) -> Request:
        fields = {name: value for name in ("tenant", "user", "route") if (value := getattr(self, name))}
        return Request(
            message=self.question,
            format="replay",
            model=self.model,
            system=self.system,
            history=[Turn(*turn) for turn in self.turns],
            context=self.context,
            scope=Scope(fields, exact_only=self.exact_only),
            uncacheable=self.uncacheable,
        )


class Traffic:
    """Checks whole logs before any work starts. They wait on disk, so their size costs no memory."""

    def __init__(self, logs: File | Sequence[File], *, day_first: bool | None = None) -> None:
        self._db = sqlite3.connect("")  # a private temporary file, gone once closed
        self._db.executescript("""
            CREATE TABLE calls (id TEXT, time REAL, place TEXT, fields TEXT);
            CREATE TABLE responses (id TEXT PRIMARY KEY, time REAL, fields TEXT);
            CREATE VIEW traffic AS
                SELECT calls.rowid AS position, coalesce(calls.time, responses.time) AS moment, place,
                       calls.fields AS call, coalesce(responses.fields, '{}') AS response
                FROM calls LEFT JOIN responses USING (id);
        """)
        self._count = self._blank = 0
        self._last_id = self._first_blank = ""
        self.known: set[str] = set()
        """The fields that any call has."""
        paths = [
            Path(each).expanduser() for each in ([logs] if isinstance(logs, str | os.PathLike) else logs)
        ]
        try:
            # A pattern may name a file twice, or match a rotated log's lock and its empty successor.
            for path in {os.path.realpath(path): path for path in paths}.values():
                if not (len(paths) > 1 and path.is_file() and path.stat().st_size == 0):
                    self._read(path, day_first)
            self._check(paths)
        except BaseException:
            self._db.close()
            raise

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Call]:
        for call, response in self._db.execute(
            "SELECT call, response FROM traffic ORDER BY moment, position"
        ):
            yield Call(**json.loads(response) | json.loads(call))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def _read(self, path: Path, day_first: bool | None) -> None:
        spelling = Spelling(
            lambda: read_records(path, _COLUMNS), ("latency", "latency_ms", "cost"), day_first
        )
        for record in with_progress(read_records(path, _COLUMNS), "Reading"):
            given, is_call = _given(record)
            if not (given or is_call):
                self._blank, self._first_blank = self._blank + 1, self._first_blank or record.place
                continue
            fields = _checked(record._replace(fields=given), spelling)
            self.known |= fields.keys()
            id_ = str(record.json.get("custom_id", ""))
            if is_call:
                self._count += 1
                self._last_id = id_ = json.dumps(id_ or self._count)
                row = id_, fields.get("time"), ascii(record.place)[1:-1], json.dumps(fields)
                self._db.execute("INSERT INTO calls VALUES (?, ?, ?, ?)", row)
            else:  # a response on a line of its own answers the request of its id, or the one before it
                answer = json.dumps(id_) if id_ else self._last_id, fields.get("time"), json.dumps(fields)
                self._db.execute("REPLACE INTO responses VALUES (?, ?, ?)", answer)

    def _check(self, paths: list[Path]) -> None:
        if not self._count:
            names = ", ".join(map(str, paths))
            raise InputError(f"there are no requests in {names}: each needs a question, prompt or messages")
        if self._blank:
            log.warning(
                "Rows without a question are left out: %s, from %s on", self._blank, self._first_blank
            )
        if "question" not in self.known:
            raise InputError(f"{paths[0]} holds no questions; the cache logs them only with log_text=True")
        untimed = self._db.execute("SELECT place FROM traffic WHERE moment IS NULL AND response = '{}'")
        if "time" in self.known and (place := untimed.fetchone()):
            raise InputError(f"{place[0]}: this request has no time, though others do; give all one, or none")
        first, last = self._db.execute("SELECT min(moment), max(moment) FROM traffic").fetchone()
        if first and int(first) in _SPREADSHEET_DAYS and int(last) in _SPREADSHEET_DAYS:
            raise InputError(f"times such as {first:g} look like a spreadsheet's days: save them as dates")


def _given(record: Record) -> tuple[dict[str, Any], bool]:
    """The record's fields as written, and whether it is a request rather than a lone response."""
    if "semcache" in record.json:
        return _own_event(record), True
    try:
        request, response = request_in(record.json), response_in(record.json)
    except (AttributeError, LookupError, TypeError, ValueError):
        raise record.error(
            "not an OpenAI call: each message has content and a role such as system or user"
        ) from None
    fields = dict(record.fields)
    if request is not None:
        fields.pop("question", None)
    if response is not None and not isinstance(fields.get("answer"), str):
        fields.pop("answer", None)
    if request is None and "question" not in fields:
        return response or {}, False
    return {**(response or {}), **fields, **(request or {})}, True


def _own_event(record: Record) -> dict[str, Any]:
    event, fields = record.json, dict(record.fields)
    if event.get("layer") in ("semantic", "verified"):
        fields.pop("answer", None)  # another question's, so no evidence of what this one needed
    if "question" not in event:
        fields["uncacheable"] = "skipped"
    if event.get("reason") in ("wording task", "no question found"):
        fields["exact_only"] = True  # decided from parts of the prompt that are not logged
    if event.get("not_stored"):
        fields["ending"] = "interrupted"
    if not (event.get("input_tokens") or event.get("output_tokens")):
        fields |= {"input_tokens": "", "output_tokens": ""}
    return fields | {"structured": bool(event.get("structured"))}


def _checked(record: Record, spelling: Spelling) -> dict[str, Any]:
    given = record.fields
    fields = {
        name: given.get(name) for name in ("turns", "ending", "structured", "uncacheable", "exact_only")
    }
    fields |= {name: text(record, name) for name in ("question", "system")}
    fields |= {name: tag(record, name) for name in ("model", "tenant", "user", "route", "group")}
    fields["context"] = [given.get(name) for name in ("parameters", "scope", "context", "history")]
    if isinstance(answer := given.get("answer"), dict | list):
        fields |= {"answer": json.dumps(answer), "structured": True}
    else:
        fields["answer"] = text(record, "answer")
    for name in ("input_tokens", "output_tokens"):
        count = spelling.number(record, name, whole=True)
        fields[name] = None if count is None else round(count)
    fields |= {"time": spelling.time(record), "cost": spelling.number(record, "cost")}
    fields["latency"] = _latency(record, spelling)
    return filled(fields)


def _latency(record: Record, spelling: Spelling) -> float | None:
    if (milliseconds := spelling.number(record, "latency_ms")) is not None:
        return milliseconds / 1000
    seconds = spelling.number(record, "latency")
    if seconds and seconds > _LONGEST_PLAUSIBLE_CALL:
        raise record.error(
            f"latency is in seconds, and {seconds:g} looks like milliseconds: call it latency_ms"
        )
    return seconds
