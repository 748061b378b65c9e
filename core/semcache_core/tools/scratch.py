"""A real cache that leaves nothing behind, for trying settings out."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from semcache_core.cache import SemanticCache
from semcache_core.errors import OptionError
from semcache_core.observe.options import ObserveOptions
from semcache_core.options import Options, parse_options

if TYPE_CHECKING:
    from semcache_core.matching.matcher import Explanation

# A settings file may name the application's own store and log, which a trial must not touch.
_OUTWARD = {"path", "url", "api_key", "client", "collection", "shards", "replicas", "store", "audit_rate"}
_OUTWARD |= ObserveOptions.model_fields.keys() - {"prices"}


def trial_options(given: Mapping[str, Any]) -> Options:
    """The given options, with any settings file laid under them, less all that reaches outside."""
    if parse_options({}).mode != "on":
        raise OptionError("SEMCACHE_MODE would change the result: unset it for this command")
    options = parse_options(given)
    ignored = _OUTWARD if options.mode == "exact" else _OUTWARD | {"mode"}
    return parse_options(
        {name: value for name, value in given_options(options).items() if name not in ignored}
    )


def given_options(options: Options) -> dict[str, Any]:
    return {name: value for name, value in options if name in options.model_fields_set}


@contextmanager
def scratch_cache(options: Options, **changes: Any) -> Iterator[SemanticCache]:
    given = given_options(options) | changes
    # Failing open would turn a broken model into a low hit rate.
    with (
        tempfile.TemporaryDirectory(prefix="semcache-") as folder,
        SemanticCache(**given | {"path": folder, "fail_open": False}) as cache,
    ):
        yield cache


def explain(a: str, b: str, *, route: str | None = None, **options: Any) -> "Explanation":
    """Whether a cache with these options would serve one answer for both questions, and why."""
    with scratch_cache(trial_options(options)) as cache, cache.scope(route=route):
        return cache.explain(a, b)
