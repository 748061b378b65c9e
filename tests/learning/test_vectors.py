import numpy as np

from semcache_core.engine import vectors as module
from semcache_core.entry import Entry, Neighbour


class Searches:
    def __init__(self):
        self.known, self.with_vectors = module.KnownVectors(), []

    def around(self, *numbers):
        def search(vectors):
            self.with_vectors.append(vectors)
            stored = {n: np.full(2, n, np.float32) if vectors else None for n in numbers}
            return [
                Neighbour(Entry(id=str(n), scope="", question="", value="", vector=vector), 0.9)
                for n, vector in stored.items()
            ]

        return [int(entry.vector[0]) for entry, _ in self.known.around(search)]


def test_vectors_are_read_from_the_store_only_while_new_entries_turn_up():
    searches = Searches()
    asked = [(1, 2), (2, 3), (1, 3), (2, 1), (3, 4)]
    assert [tuple(searches.around(*numbers)) for numbers in asked] == asked
    assert searches.with_vectors == [False, True, True, True, False, False, True]


def test_more_neighbours_than_are_remembered_all_get_their_vectors(monkeypatch):
    monkeypatch.setattr(module, "MAX_VECTORS", 2)
    searches = Searches()
    assert [searches.around(1, 2, 3) for _ in range(3)] == [[1, 2, 3]] * 3
    assert len(searches.known) == 2
