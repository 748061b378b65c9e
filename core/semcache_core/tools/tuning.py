"""Picks, for each route, the setting with the most right hits that provably meets a false-hit target."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from semcache_core.entry import Entry, Neighbour
from semcache_core.errors import OptionError, SemcacheError, require
from semcache_core.keys import normalise, valid_unicode
from semcache_core.matching.matcher import Matcher
from semcache_core.models import LocalVerifier, as_embedder, as_verifier
from semcache_core.options import Options, RouteOptions
from semcache_core.tools.bounds import GRID, Setting, hits_needed, upper_bound
from semcache_core.tools.output import printable, replacing, table, with_progress
from semcache_core.tools.pairs import Pair, read_pairs
from semcache_core.tools.records import File, InputError
from semcache_core.tools.scratch import given_options, trial_options

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TARGET = 0.02


class Score(NamedTuple):
    setting: Setting
    right: int
    wrong: int

    @property
    def hits(self) -> int:
        return self.right + self.wrong

    @property
    def bound(self) -> float:
        return upper_bound(self.wrong, self.hits)


@dataclass(frozen=True)
class RouteTuning:
    route: str
    target: float
    pairs: int
    same: int
    current: Score
    """How the settings in force do."""
    scores: list[Score]

    @property
    def chosen(self) -> Score | None:
        """Among equals, the strictest."""
        best_first = sorted(self.scores, key=lambda s: (s.right, -s.wrong, s.setting[::-1]), reverse=True)
        return next((score for score in best_first if score.bound <= self.target), None)

    @property
    def pairs_needed(self) -> int | None:
        """About how many pairs like these would show that some setting meets the target."""
        needs = [(hits_needed(s.wrong / s.hits, self.target), s.hits) for s in self.scores if s.hits]
        return min((math.ceil(self.pairs * need / hits) for need, hits in needs if need), default=None)

    @property
    def advice(self) -> str:
        if chosen := self.chosen:
            return f"at most {chosen.bound:.2%} of reworded hits are wrong, with 95% confidence."
        if needed := self.pairs_needed:
            return f"too few pairs. About {needed:,} like these are needed, and there are {self.pairs:,}."
        if not any(score.hits for score in self.scores):
            return (
                f"no setting serves any of these pairs; {hits_needed(0, self.target)} or more must be served."
            )
        return "no setting meets the target on these pairs. Check the labels, or set exact_only."


@dataclass(frozen=True, repr=False)
class Tuning:
    routes: dict[str, RouteTuning]
    """Pairs without a route are under ""."""
    left_out: int
    """Pairs that were unlabelled, repeated, or of two equal questions."""
    base: Mapping[str, Any]
    """The options that the tuning started from. The result holds only with them."""

    @property
    def settings(self) -> dict[str, Any]:
        """Options for `SemanticCache`. A route with no proven setting keeps those it had."""
        settings = dict(self.base)
        routes = {name: dict(route) for name, route in settings.pop("routes", {}).items()}
        general_is_tuned = "" in self.routes and self.routes[""].chosen
        for name, route in self.routes.items():
            # Pinned, or it would inherit a setting that was not shown to suit it.
            if score := route.chosen or (route.current if general_is_tuned else None):
                (routes.setdefault(name, {}) if name else settings).update(score.setting._asdict())
        return settings | ({"routes": routes} if routes else {})

    def save(self, path: File) -> None:
        """Write the file that `SemanticCache(settings=path)` loads. Functions and models are left out."""
        if not any(route.chosen for route in self.routes.values()):
            raise SemcacheError("no setting was shown to meet the target, so none was written")
        with replacing(Path(path)) as file:
            file.write(json.dumps(_plain_data(self.settings), indent=2) + "\n")
        Path(path).expanduser().chmod(0o644)  # services often run as another user

    def plot(self) -> "Figure":
        """Precision against hit rate for every setting tried. Needs matplotlib."""
        figure: Figure = require("matplotlib.figure", "notebooks").Figure((7, 4), layout="constrained")
        axes = figure.subplots()
        for number, route in enumerate(self.routes.values()):
            colour, name = f"C{number}", printable(route.route and f"{route.route}: ").replace("$", r"\$")
            axes.plot(*_points(route, route.scores), ".", color=colour, alpha=0.5, label=f"{name}tried")
            for score, marker, label in (route.current, "s", "current"), (route.chosen, "*", "chosen"):
                if score and score.hits:
                    style: dict[str, Any] = {"color": colour, "markersize": 13, "fillstyle": "none"}
                    axes.plot(*_points(route, [score]), marker, label=f"{name}{label}", **style)
            if chosen := route.chosen:
                (x,), (y,) = _points(route, [chosen])
                axes.plot([x, x], [y, 100 * (1 - chosen.bound)], ":_", color=colour, label=f"{name}bound")
        axes.axhline(100 * (1 - route.target), color="grey", linestyle="--", label="target")
        axes.set(xlabel="Hit rate (% of same pairs served)", ylabel="Precision (% of hits that are right)")
        axes.legend(fontsize="small")
        return figure

    def __repr__(self) -> str:
        headers = ["Route", "pairs", "setting", "threshold", "confidence", "same pairs served", "wrong hits"]
        rows = [
            [
                _name(route),
                route.pairs,
                label,
                *s.setting,
                f"{s.right} of {route.same}",
                f"{s.wrong} of {s.hits}",
            ]
            for route in self.routes.values()
            for label, s in (("current", route.current), ("chosen", route.chosen))
            if s
        ]
        lines = [f"{_name(route)}: {route.advice}" for route in self.routes.values()]
        if self.left_out:
            lines.append(f"{self.left_out:,} pairs were left out: unlabelled, repeated, or exactly equal.")
        return table(headers, rows) + "\n\n" + "\n".join(lines)


def tune(pairs: File | Iterable[Pair | tuple[Any, ...]], target: float = TARGET, **options: Any) -> Tuning:
    """`target` is the share of reworded hits that may be wrong. `options` are those of the cache."""
    check_target(target)
    chosen = trial_options(options)
    given = read_pairs(pairs) if isinstance(pairs, str | PathLike) else [Pair(*pair) for pair in pairs]
    usable = _usable(given)
    tester, by_route = _Tester(chosen), dict[str, list[Pair]]()
    for pair in usable:
        by_route.setdefault(pair.route, []).append(pair)
    routes = {name: tester.sweep(name, by_route[name], target) for name in sorted(by_route)}
    return Tuning(routes, len(given) - len(usable), given_options(chosen))


def check_target(target: float) -> None:
    if not 1e-4 <= target < 0.5:
        raise OptionError(f"target is a share from 0.0001 to 0.5, such as 0.01 for 1%, not {target:g}")


class _Tester:
    def __init__(self, options: Options) -> None:
        if options.embedder is None or options.mode == "exact" or options.max_false_hit_rate:
            raise OptionError("there is nothing to tune in a cache that matches exactly, or that learns")
        self._options, self._embedder = options, as_embedder(options.embedder)
        verifier = None if options.verifier is None else as_verifier(options.verifier)
        self._matcher = Matcher(
            self._embedder,
            # Every setting asks about the same pair, and a remote verifier charges for each call.
            lru_cache(16)(verifier.verify) if verifier else None,
            guards=options.guards,
            protected_terms=options.protected_terms,
            local_verifier=isinstance(verifier, LocalVerifier),
        )
        self._embedder.load()
        self._matcher.load()

    def sweep(self, name: str, pairs: list[Pair], target: float) -> RouteTuning:
        route = self._options.for_route(name)
        settings = [Setting(route.lowest_similarity, route.lowest_confidence)]
        settings += [each for each in GRID if each.threshold <= (route.accept_threshold or 1)]
        variations = [route.model_copy(update=setting._asdict()) for setting in settings]
        right, wrong = [0] * len(settings), [0] * len(settings)
        for pair in with_progress(pairs, "Matching"):
            for index in self._serving(pair, variations):
                (right if pair.same else wrong)[index] += 1
        current, *scores = map(Score, settings, right, wrong)
        return RouteTuning(name, target, len(pairs), sum(bool(p.same) for p in pairs), current, scores)

    def _serving(self, pair: Pair, variations: list[RouteOptions]) -> Iterator[int]:
        if self._matcher.exact_only(pair.a) or self._matcher.exact_only(pair.b):
            return
        similarity = min(float(self._embedder.embed(pair.a) @ self._embedder.embed(pair.b)), 1.0)
        near = [Neighbour(Entry(id="", scope="", question=pair.a, value=""), similarity)]
        for index, each in enumerate(variations):
            if (
                similarity >= each.lowest_similarity
                and self._matcher.decide(pair.b, near, each).layer != "miss"
            ):
                yield index


def _usable(pairs: list[Pair]) -> list[Pair]:
    """A repeated pair is no new evidence, and the exact layer needs no tuning."""
    usable: dict[tuple[str, ...], Pair] = {}
    for pair in pairs:
        if pair.same not in (True, False, None):
            raise InputError(f"same must be True or False, not {pair.same!r}")
        a, b = valid_unicode(normalise(pair.a)), valid_unicode(normalise(pair.b))
        if pair.same is not None and a != b:
            first = usable.setdefault((pair.route, *sorted([a, b])), pair._replace(a=a, b=b))
            if first.same != pair.same:
                raise InputError(f"{a[:80]!r} and {b[:80]!r} are labelled both same and different")
    if not usable:
        raise InputError("there is no labelled pair of two different questions: fill in the column 'same'")
    return list(usable.values())


def _plain_data(options: Mapping[str, Any]) -> dict[str, Any]:
    plain = {}
    for name, value in options.items():
        with suppress(TypeError):
            plain[name] = json.loads(json.dumps(value, default=_as_json))
    return plain


def _as_json(value: Any) -> object:
    """Raises TypeError for a function or a model."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return sorted(value) if isinstance(value, frozenset) else fspath(value)


def _points(route: RouteTuning, scores: list[Score]) -> tuple[list[float], list[float]]:
    served = [score for score in scores if score.hits]
    return [100 * s.right / max(route.same, 1) for s in served], [100 * s.right / s.hits for s in served]


def _name(route: RouteTuning) -> str:
    return printable(route.route) or "(no route)"
