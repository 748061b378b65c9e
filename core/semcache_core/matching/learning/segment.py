"""What has been learned about one tenant's route, and the serving plan that follows from it."""

import base64
import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from semcache_core.matching.learning import risk
from semcache_core.matching.learning.answers import Answers
from semcache_core.matching.learning.calibration import BANDS, NOMINAL_RISK, Calibration
from semcache_core.matching.learning.drift import DriftWatch
from semcache_core.matching.learning.risk import Floats
from semcache_core.process import now_and_after_fork

_FORMAT = "1: " + ", ".join(risk.STARTING_WEIGHTS)
_LABEL = np.dtype(
    [("at", "<i8"), ("band", "u1"), ("wrong", "u1"), ("answer", "<u8"), ("features", "<f2", len(risk.START))]
)
_MOST_LABELS = 6000
_FEWEST_LABELS = 30
_RECORD = 40
_FORGIVENESS = 0.02
"""Each label pays off this much of one complaint."""
_LEAST_SAMPLING = 0.02
# The tally counts the hits of each band, then these.
_UNMEASURED, _COMPLAINTS = BANDS, BANDS + 1


@dataclass(frozen=True, slots=True)
class BudgetReport:
    segment: str
    budget: float
    status: str
    """One of "learning" (no hit is known to be safe yet), "measured" and "unmeasured"."""
    estimated_rate: float | None
    """The share of `hits` thought to be wrong; None before the first."""
    interval: tuple[float, float] | None
    hits: int
    unmeasured_hits: int
    """Served by the strict preset, outside the budget."""
    labels: int
    sampling_rate: float


class Plan(NamedTuple):
    """Replaced whole, so that a request reads it without waiting for the background work."""

    weights: Floats = risk.START
    bands: int = 0
    sampling: float = 1.0
    calibration: Calibration | None = None


class Segment:
    def __init__(self, budget: float) -> None:
        self.plan = Plan()
        self.answers = Answers()
        self.changed = False
        self._budget = budget
        self._labels: NDArray[np.void] = np.empty(0, _LABEL)
        self._valid_from = 0
        self._unfitted = self._unplanned = 0
        self._drift = DriftWatch()
        self._demand: deque[int] = deque(maxlen=1000)
        self._repeats: deque[bool] = deque(maxlen=200)
        self._debt = 0.0
        self._saved = np.zeros(BANDS + 2)
        now_and_after_fork(self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()  # Held for learning and saving, never on the request path.
        self._tally_lock = threading.Lock()
        self._unsaved = np.zeros_like(self._saved)

    @property
    def prose_repeats(self) -> bool:
        """Whether close questions get word-for-word equal prose, as from a fixed FAQ."""
        repeats = self._repeats.copy()
        return sum(repeats) >= max(2, len(repeats) / 10)

    def surprise(self, answer: int) -> float:
        """How this answer fared when it last led, so that trouble with one topic tightens that topic."""
        labels = self._labels
        rows = np.flatnonzero(labels["answer"] == np.uint64(answer))[-_RECORD:]
        outcomes = zip(labels["band"][rows].tolist(), labels["wrong"][rows].tolist(), strict=True)
        likely = [(band, wrong) for band, wrong in outcomes if band < BANDS]
        errors = sum([wrong for _, wrong in likely])
        expected = sum([NOMINAL_RISK[band] for band, _ in likely])
        return log((errors + 1) / (expected + 1))

    def link(self, entry_id: str, text: str, answer: int | None) -> None:
        with self._lock:
            self.answers.link(entry_id, text, answer)
            self.changed = True

    def note_prose(self, repeated: bool) -> None:
        self._repeats.append(repeated)
        self.changed = True

    def note_request(self, band: int) -> None:
        self._demand.append(band)

    def note_hit(self, band: int | None) -> None:
        self._count(_UNMEASURED if band is None else band)

    def note_complaint(self) -> None:
        """Nobody knows how many users stay silent, so a complaint shrinks the budget for a while instead."""
        self._count(_COMPLAINTS)
        with self._lock:
            self._debt = min(self._debt + 1, 20)
            self._replan()

    def add_label(self, answer: int, features: Floats, band: int, wrong: bool) -> None:
        """`band` was fixed before the answer was known, so the calibration is never fitted to itself."""
        with self._lock:
            at = max(time.time_ns(), int(self._labels["at"][-1]) + 1 if len(self._labels) else 0)
            label = np.array([(at, band, wrong, answer, features)], _LABEL)
            self._labels = np.concatenate([self._labels[1 - _MOST_LABELS :], label])
            self.changed = True
            self._debt = max(0.0, self._debt - _FORGIVENESS)
            self._unfitted += 1
            if self._unfitted >= 20 + len(self._labels) / 30:
                self._refit()
            if band < BANDS:
                self._watch(at, band, wrong)

    def report(self, name: str) -> BudgetReport:
        plan, tally = self.plan, self._saved + self._unsaved
        hits, rate, interval = int(tally[:BANDS].sum()), None, None
        if hits and plan.calibration:
            known = min(float(tally[_COMPLAINTS]) / hits, 1.0)
            rate, low, high = (max(known, x) for x in plan.calibration.estimate(tally[:BANDS]))
            interval = low, high
        status = "measured" if hits or plan.bands else "learning"
        if not hits and not self.prose_repeats and (tally[_UNMEASURED] or self._repeats):
            status = "unmeasured"
        sampling = plan.sampling if plan.bands else 0.0
        unmeasured = int(tally[_UNMEASURED])
        return BudgetReport(
            name, self._budget, status, rate, interval, hits, unmeasured, len(self._labels), sampling
        )

    def save(self) -> dict[str, Any]:
        with self._lock:
            with self._tally_lock:
                self.changed = False
                self._saved, self._unsaved = self._saved + self._unsaved, np.zeros_like(self._unsaved)
            return {
                "format": _FORMAT,
                "labels": _pack(self._labels),
                "links": _pack(np.array(list(self.answers.links.items()), "<u8")),
                "valid_from": self._valid_from,
                "tally": self._saved.tolist(),
                "demand": list(self._demand.copy()),
                "repeats": list(self._repeats.copy()),
                "debt": self._debt,
            }

    def merge(self, note: Mapping[str, Any]) -> None:
        """Takes in what another process saved. Doing so twice changes nothing."""
        if note.get("format") != _FORMAT:
            return
        labels, links = _unpack(note["labels"], _LABEL), _unpack(note["links"], "<u8").reshape(-1, 2)
        with self._lock:
            before = self._labels.tobytes(), self._valid_from
            self._saved = np.maximum(self._saved, note["tally"])
            self._valid_from = max(self._valid_from, int(note["valid_from"]))
            self.answers.merge(dict(links.tolist()))
            if not len(self._labels) and not self._repeats:
                self._demand.extend(note["demand"])
                self._repeats.extend(note["repeats"])
                self._debt = float(note["debt"])
            both = np.concatenate([self._labels, labels])
            self._labels = both[np.unique(both["at"], return_index=True)[1][-_MOST_LABELS:]]
            # The note may have been written over ours, so what it lacks is saved again.
            self.changed |= self._labels.tobytes() != labels.tobytes()
            if before != (self._labels.tobytes(), self._valid_from):
                self._refit()
                self._replan()

    def _count(self, slot: int) -> None:
        with self._tally_lock:
            self._unsaved[slot] += 1
            self.changed = True

    def _watch(self, at: int, band: int, wrong: bool) -> None:
        calibration = self.plan.calibration
        began = self._drift.add(at, calibration.risk[band], wrong) if calibration else None
        if began:
            self._valid_from = began
        self._unplanned += 1
        if began or self._unplanned >= 10 or (wrong and band < self.plan.bands):
            self._replan()

    def _refit(self) -> None:
        self._unfitted = 0
        weights = risk.fit(self._labels["features"].astype(float), self._labels["wrong"].astype(float))
        self.plan = self.plan._replace(weights=weights)

    def _replan(self) -> None:
        self._unplanned = 0
        valid = self._labels[self._labels["at"] >= self._valid_from]
        labels = _by_band(valid["band"])
        calibration = Calibration(labels, _by_band(valid["band"][valid["wrong"] == 1]))
        budget = self._budget * 0.85**self._debt
        hits = (self._saved + self._unsaved)[:BANDS].sum()
        bands = 0
        if labels.sum() >= _FEWEST_LABELS:
            bands = calibration.bands_within(budget, _by_band(np.array(self._demand.copy(), int)), hits)
        # Sample much while the labels in the served bands are too few to pin the rate down.
        scarcity = 0.2 / (0.2 + labels[:bands].sum() * budget)
        sampling = max(_LEAST_SAMPLING, min(scarcity, 0.5), self._drift.suspicion**3)
        self.plan = Plan(self.plan.weights, bands, float(sampling), calibration)


def _by_band(bands: NDArray[Any]) -> Floats:
    return np.bincount(bands, minlength=BANDS)[:BANDS].astype(float)


def _pack(array: NDArray[Any]) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _unpack(text: str, dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), dtype)
