"""What the `semcache` command does, as Python: explain, tune, replay, and manage a saved cache."""

from semcache_core.models import download_models
from semcache_core.tools.outcome import Outcome, Replay
from semcache_core.tools.pairs import Pair, draw_pairs, label_pairs, read_pairs, write_pairs
from semcache_core.tools.records import InputError
from semcache_core.tools.replaying import replay
from semcache_core.tools.saved import SavedCache
from semcache_core.tools.scratch import explain
from semcache_core.tools.tuning import Tuning, tune

__all__ = [
    "InputError",
    "Outcome",
    "Pair",
    "Replay",
    "SavedCache",
    "Tuning",
    "download_models",
    "draw_pairs",
    "explain",
    "label_pairs",
    "read_pairs",
    "replay",
    "tune",
    "write_pairs",
]
