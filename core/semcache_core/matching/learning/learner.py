"""Decides hits from what earlier misses taught, and turns each new miss into a label."""

import random
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from semcache_core.entry import Neighbour
from semcache_core.matching.learning.answers import digest, is_prose
from semcache_core.matching.learning.calibration import BANDS, band_of
from semcache_core.matching.learning.neighbourhood import Neighbourhood
from semcache_core.matching.learning.risk import Floats, as_features
from semcache_core.matching.learning.segment import BudgetReport, Segment
from semcache_core.matching.learning.vetoes import Ruling, rule
from semcache_core.matching.matcher import Matcher
from semcache_core.matching.verdict import Verdict
from semcache_core.models.judges import equal_answers
from semcache_core.models.protocols import Judge
from semcache_core.process import Recent, now_and_after_fork

_MOST_SEGMENTS = 256
_RELATED = 0.5
"""A less similar entry is neither served nor worth a call to the judge."""
_CLOSE = 0.75
_MOST_REPEATS = 2
_MOST_JUDGE_FAILURES = 3


class _Option(NamedTuple):
    """A stored answer to compare the fresh one with."""

    entry_id: str
    text: str
    answer: int


@dataclass(slots=True)
class Trial:
    """One decision, kept until its outcome is known."""

    segment: Segment
    question: str = field(default="", repr=False)
    options: list[_Option] = field(default_factory=list, repr=False)
    features: Floats | None = None
    band: int | None = None
    """None where the budget had no say: a veto, no related entry, or free text without a judge."""
    tests_prose: bool = False
    complained_of: bool = False


class Learner:
    """Keeps each segment's wrong hits within `budget`, as a share of its non-exact hits."""

    NEIGHBOURS = 32
    FLOOR = 0.3
    NOTES = "learning/"

    def __init__(
        self, budget: float, matcher: Matcher, judge: Judge | None, *, seed: int | None = None
    ) -> None:
        self._budget, self._matcher, self._judge = budget, matcher, judge
        # Forked workers share a seeded generator's state; the system's has none.
        self._random = random.SystemRandom() if seed is None else random.Random(seed)
        self._segments: OrderedDict[str, Segment] = OrderedDict()
        self._dropped: set[str] = set()
        self._began = time.time()
        self._judge_failures = 0
        self._matched: Recent[int, int] = Recent(20_000)
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def decide(
        self,
        segment: str,
        question: str,
        neighbours: Sequence[Neighbour],
        default: Callable[[], Verdict],
        threshold: float | None = None,
    ) -> tuple[Verdict, Trial]:
        """`default` gives the strict preset's verdict. It is called only where the neighbours cannot say.

        Entries below `threshold` vote, but are not served.
        """
        verdict, trial = self._assess(self._segment(segment), question, neighbours, default, threshold)
        if trial.band is not None:
            trial.segment.note_request(trial.band)
            if verdict.layer != "miss" and self._is_drawn(trial, neighbours[0].entry.scope):
                verdict = Verdict("miss", "sampled", verdict.neighbour, "a check on the budget")
        return verdict, trial

    def served(self, trial: Trial) -> None:
        trial.segment.note_hit(trial.band)

    def observe(self, trial: Trial, entry_id: str, fresh_text: str) -> None:
        """Learns from the model's own answer. Calls the judge twice at most."""
        segment = trial.segment
        agrees = [self._agree(trial.question, option.text, fresh_text) for option in trial.options]
        matches = [option for option, agreed in zip(trial.options, agrees, strict=True) if agreed]
        segment.link(entry_id, fresh_text, matches[0].answer if matches else None)
        # Only the entry that was judged moves: merging whole groups would spread a judge's mistake.
        for other in matches[1:]:
            segment.link(other.entry_id, other.text, matches[0].answer)
        if trial.tests_prose:
            segment.note_prose(bool(matches))
        if trial.features is not None and trial.band is not None:
            segment.add_label(trial.options[0].answer, trial.features, trial.band, wrong=not agrees[0])

    def feedback(self, trial: Trial, good: bool) -> None:
        """Users choose what they report, so praise is not evidence. A complaint counts once."""
        if not good and trial.band is not None and not trial.complained_of:
            trial.complained_of = True
            trial.segment.note_complaint()

    def explain(
        self, segment: str, question: str, neighbours: Sequence[Neighbour], threshold: float | None = None
    ) -> Verdict | None:
        """What `decide` would say, without side effects. None where the strict preset decides."""
        known = self._segments.get(segment) or Segment(self._budget)
        if self._is_unmeasured(known, neighbours):
            return None
        verdict, trial = self._assess(known, question, neighbours, None, threshold)
        detail = f"{verdict.detail or verdict.reason}; the budget is {100 * self._budget:g}%"
        if trial.band is not None and trial.band < BANDS and (calibration := known.plan.calibration):
            detail += f", and this hit's estimated risk {calibration.risk[trial.band]:.2%}"
        return replace(verdict, detail=detail)

    def report(self) -> list[BudgetReport]:
        with self._lock:
            segments = list(self._segments.items())
        return [segment.report(name) for name, segment in segments]

    def state(self) -> dict[str, dict[str, Any] | None]:
        """The notes that changed since the last call. None stands for a note to drop."""
        with self._lock:
            changed = [(name, segment) for name, segment in self._segments.items() if segment.changed]
            dropped, self._dropped = self._dropped, set()
        notes: dict[str, dict[str, Any] | None] = {self.NOTES + name: None for name in dropped}
        times = {"began": self._began, "saved": time.time()}
        return notes | {self.NOTES + name: segment.save() | times for name, segment in changed}

    def restore(
        self,
        notes: Mapping[str, Mapping[str, Any] | None],
        cleared_since: Callable[[float], bool] = lambda _: False,
    ) -> None:
        """Merges saved notes into what is known, so it also serves to pool several processes' labels."""
        if cleared_since(self._began):  # by another process
            self.forget()
        own = [(title, note) for title, note in notes.items() if note and title.startswith(self.NOTES)]
        for place, (title, note) in enumerate(sorted(own, key=lambda each: -each[1].get("saved", 0))):
            name = title.removeprefix(self.NOTES)
            with self._lock:
                if place >= _MOST_SEGMENTS or cleared_since(note.get("began", 0)):
                    self._dropped.add(name)
                    continue
                if name not in self._segments and len(self._segments) < _MOST_SEGMENTS:
                    self._segments[name] = Segment(self._budget)
                    self._segments.move_to_end(name, last=False)
                segment = self._segments.get(name)
            if segment:
                segment.merge(note)

    def forget(self) -> None:
        with self._lock:
            self._segments.clear()
            self._began = time.time()

    def _segment(self, name: str) -> Segment:
        with self._lock:
            if name not in self._segments:
                self._segments[name] = Segment(self._budget)
                if len(self._segments) > _MOST_SEGMENTS:
                    self._segments.popitem(last=False)
            self._segments.move_to_end(name)
            return self._segments[name]

    def _agree(self, question: str, cached: str, fresh: str) -> bool:
        if cached == fresh:
            return True
        self._judge_failures += 1  # unless it answers
        agreed = (self._judge or equal_answers)(question, cached, fresh)
        self._judge_failures = 0
        return agreed

    def _is_drawn(self, trial: Trial, scope: str) -> bool:
        """A popular question is always checked: a mistake would be repeated, and one call makes it exact."""
        if self._judge_failures > _MOST_JUDGE_FAILURES:  # nothing measures the hits, so none is served
            return True
        key = digest(trial.question, digest(scope))
        count = self._matched.pop(key, 0) + 1
        if count > _MOST_REPEATS or self._random.random() < trial.segment.plan.sampling:
            return True
        self._matched.put(key, count)
        return False

    def _is_unjudged_prose(self, neighbours: Sequence[Neighbour]) -> bool:
        return self._judge is None and bool(neighbours) and is_prose(neighbours[0].entry)

    def _is_unmeasured(self, segment: Segment, neighbours: Sequence[Neighbour]) -> bool:
        return self._is_unjudged_prose(neighbours) and not segment.prose_repeats

    def _assess(
        self,
        segment: Segment,
        question: str,
        neighbours: Sequence[Neighbour],
        default: Callable[[], Verdict] | None,
        threshold: float | None,
    ) -> tuple[Verdict, Trial]:
        trial = Trial(segment, question)
        # A reply without text would agree with every other such reply.
        neighbours = [n for n in neighbours if n.entry.text and n.entry.vector is not None]
        if not neighbours or neighbours[0].similarity < _RELATED:
            return Verdict("miss", "below threshold"), trial
        trial.tests_prose = self._is_unjudged_prose(neighbours) and neighbours[0].similarity >= _CLOSE
        answers = segment.answers.of(neighbours)

        def option(neighbour: Neighbour) -> _Option:
            answer = next(a for n, a in zip(neighbours, answers, strict=True) if n is neighbour)
            return _Option(neighbour.entry.id, neighbour.entry.text, answer)

        if default and self._is_unmeasured(segment, neighbours):
            trial.options = [option(neighbours[0])]
            return default(), trial
        around = Neighbourhood.of(neighbours, answers)
        ruling = rule(self._matcher, question, around)
        trial.options = [
            option(n) for n in (ruling.neighbour, *around.rivals[:1]) if n.similarity >= _RELATED
        ]
        if ruling.veto:
            return Verdict("miss", ruling.veto.kind, ruling.neighbour, ruling.veto.detail), trial
        if ruling.neighbour.similarity < max(_RELATED, threshold or 0):
            return Verdict("miss", "below threshold", neighbours[0]), trial
        return _weigh_risk(trial, around, ruling, default), trial


def _weigh_risk(
    trial: Trial, around: Neighbourhood, ruling: Ruling, default: Callable[[], Verdict] | None
) -> Verdict:
    accepted = refused = False
    if default and _needs_verifier(around):
        strict = default()
        accepted = strict.layer != "miss" and strict.neighbour in around.allies
        refused = not accepted
    trial.features = as_features(
        around.signals(trial.question)
        | {
            "surprise": trial.segment.surprise(trial.options[0].answer),
            "soft vetoes": min(ruling.doubts, 2),
            "overruled veto": ruling.overruled,
            "verifier accepts": accepted,
            "verifier refuses": refused,
        }
    )
    plan = trial.segment.plan
    trial.band = band_of(float(plan.weights @ trial.features))
    votes = f"{len(around.allies)} of {len(around.allies) + len(around.rivals)} neighbours give this answer"
    if trial.band < plan.bands:
        return Verdict("verified" if accepted else "semantic", "within budget", ruling.neighbour, votes)
    if not plan.bands:
        return Verdict("miss", "learning", ruling.neighbour, f"{votes}, but no hit is known to be safe yet")
    return Verdict("miss", "over budget", ruling.neighbour, f"{votes}, which leaves too much risk")


def _needs_verifier(around: Neighbourhood) -> bool:
    """A close match that few other entries vouch for or against."""
    return len(around.allies) < 3 and around.allies[0].similarity >= 0.8 and around.support > 0.5
