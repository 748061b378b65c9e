"""Every option, declared once. Both adapters hand theirs to the core."""

import difflib
import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, SecretStr, ValidationError, model_validator

from semcache_core.admission import DEFAULT_RULES, Rule
from semcache_core.errors import OptionError
from semcache_core.lifetime import DEFAULT_TTL, TIME_SENSITIVE_TTL, seconds
from semcache_core.matching.settings import MatchSettings
from semcache_core.observe.options import ObserveOptions
from semcache_core.request import Turn
from semcache_core.store.protocol import Eviction, Store

Mode = Literal["on", "off", "shadow", "exact"]
Seconds = Annotated[float, BeforeValidator(seconds)]
Count = Annotated[int, Field(gt=0, strict=True)]


class RouteOptions(MatchSettings):
    """What a route may set for itself. It inherits the rest from the cache."""

    ttl: Seconds = DEFAULT_TTL
    time_sensitive_ttl: Seconds = TIME_SENSITIVE_TTL
    exact_only: bool = False
    match_structured: bool = False
    share_across_models: bool = False
    ignore_system_prompt: bool = False
    history_limit: Annotated[int, Field(ge=0)] | None = None
    match_corpus_version: bool = False
    public_corpus: bool = False
    replay_pace: Literal["instant", "recorded"] = "instant"

    def with_threshold(self, threshold: float | None) -> Self:
        return self if threshold is None else self.model_copy(update={"threshold": threshold})

    def strict(self) -> Self:
        """What decides under an error budget, where the traffic has nothing to say."""
        return self.model_copy(update={"preset": "strict"})


class Options(RouteOptions, ObserveOptions):
    model_config = ConfigDict(
        frozen=True, extra="forbid", arbitrary_types_allowed=True, hide_input_in_errors=True
    )

    # Where entries live
    path: Path | None = None
    url: str | None = Field(None, repr=False)
    api_key: SecretStr | None = None
    client: Any = None
    collection: str | None = Field(None, min_length=1)
    shards: Count | None = None
    replicas: Count | None = None
    store: Store | None = None
    max_entries: Count = 100_000
    eviction: Eviction = "lru"

    # Who shares them
    namespace: str = ""
    require_tenant: bool = False
    routes: Mapping[str, Mapping[str, Any]] = {}
    only_routes: frozenset[str] | None = None

    # What counts as the same question
    embedder: Any = "default"
    verifier: Any = "default"
    guards: Sequence[Callable[[str, str], str | None]] = ()
    protected_terms: Sequence[str] = ()
    extract_question: Callable[[str], str | None] | None = None
    rewrite_question: Callable[[Sequence[Turn], str], str] | None = None
    summarize_history: Callable[[Sequence[Turn]], str] | None = None

    # What is stored
    admission: Sequence[Rule] = DEFAULT_RULES
    admit: Callable[[str, str], bool] | None = None

    # How matches are checked
    judge: Callable[[str, str, str], bool] | None = None
    audit_rate: float = Field(0.0, ge=0, le=1)
    max_false_hit_rate: float | None = Field(None, gt=0, lt=0.5)

    # How it runs
    mode: Mode = "on"
    timeout: float = Field(2.0, gt=0, le=3600)
    coalesce_timeout: float = Field(30.0, ge=0, le=3600)
    fail_open: bool = True
    clock: Callable[[], float] = time.time
    seed: int | None = None

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        places = [name for name in ("path", "url", "client", "store") if getattr(self, name) is not None]
        if len(places) > 1:
            raise ValueError(f"{' and '.join(places)} each say where the cache lives: give one")
        for name in ("api_key", "collection", "shards", "replicas"):
            if getattr(self, name) is not None and places not in (["url"], ["client"]):
                raise ValueError(f"{name} is for a Qdrant server: give url= too")
        if self.url is not None and not self.url.startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://; for a folder, use path=")
        if self.audit_rate and self.judge is None:
            raise ValueError(
                "audit_rate needs judge=: equal_answers for labels and JSON, or LLMJudge for text"
            )
        if self.rewrite_question and self.summarize_history:
            raise ValueError("rewrite_question and summarize_history each replace the history: give one")
        if self.max_false_hit_rate and self.embedder is None:
            raise ValueError("max_false_hit_rate learns non-exact matches, so it needs an embedder")
        return self

    def for_route(self, name: str) -> RouteOptions:
        inherited = {field: getattr(self, field) for field in RouteOptions.model_fields}
        try:
            return RouteOptions(**{**inherited, **self.routes.get(name, {})})
        except ValidationError as error:
            raise OptionError(f"routes[{name!r}]: {_in_words(error, RouteOptions)}") from None


def parse_options(given: Mapping[str, Any]) -> Options:
    """Lay the given options over the `settings` file, and SEMCACHE_MODE over both."""
    options = dict(given)
    if (path := options.pop("settings", None)) is not None:
        options = _over_file(Path(path), options)
    if mode := os.environ.get("SEMCACHE_MODE", "").strip().lower():
        if mode not in get_args(Mode):
            raise OptionError(f"SEMCACHE_MODE={mode} is not one of {', '.join(get_args(Mode))}")
        options["mode"] = mode
    try:
        return Options(**options)
    except ValidationError as error:
        raise OptionError(_in_words(error, Options)) from None


def check_threshold(threshold: float) -> None:
    try:
        MatchSettings(threshold=threshold)
    except ValidationError as error:
        raise OptionError(_in_words(error, MatchSettings)) from None


def _over_file(path: Path, options: dict[str, Any]) -> dict[str, Any]:
    try:
        saved = dict(json.loads(path.read_bytes()))
        routes = {name: dict(route) for name, route in saved.get("routes", {}).items()}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise OptionError(f"settings: cannot read {path} as a JSON object of options: {error}") from None
    for name, route in options.get("routes", {}).items():
        routes[name] = {**routes.get(name, {}), **route}
    return {**saved, **options, "routes": routes}


def _in_words(error: ValidationError, model: type[MatchSettings]) -> str:
    problems = []
    for problem in error.errors():
        name = ".".join(map(str, problem["loc"]))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(name, model.model_fields, n=1, cutoff=0.5)
            message = f"no such option; did you mean {close[0]}?" if close else "no such option"
        problems.append(f"{name}: {message}" if name else message)
    return "; ".join(problems)
