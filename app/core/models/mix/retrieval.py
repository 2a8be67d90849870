"""Adding up what speaks for items, at a cost that follows the candidates and not the catalogue.

An item becomes a candidate when it is first named, and goes by its turn from then on.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from app.core.arrays import Array
from app.core.compiled import Int32s, Real, kernel, vector_helper
from app.core.events import Floats
from app.core.models.mix import best_few
from app.core.profile import NO_ITEMS
from app.core.rows import Indices
from app.core.scores import Admits

# A score this small is rounding.
TINY = 1e-12

_idle = threading.local()

# Gives further items among those that are admitted, and what they gain.
Deeper = Callable[[Admits], tuple[Indices, Floats]]


class Listed(NamedTuple):
    items: Indices
    turns: Int32s
    # For each turn, its place among them, or -1.
    column_of: Int32s

    def among(self, turns: Int32s) -> Int32s:
        """The ascending places in `turns` of those that are listed."""
        return _listed_among(self.column_of, turns)

    def pick(self, totals: Floats) -> Floats:
        """From totals by turn, which end before the candidates that came later."""
        return _picked(totals, self.turns)


class Retrieval:
    """For a `with` block. Each thread keeps one between uses."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._turn_of = np.full(room, -1, np.int32)
        self._items, self._sums = np.empty(room + 1, np.int64), np.zeros(room, np.float32)
        self._count = self._seen = self._catalogue = 0
        # What is worth adding only for a list that reaches past the shortlist.
        self.deeper: list[Deeper] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # After an error, the count may be wrong.
        if error is None:
            _clear(self._turn_of, self._items, self._sums, self._count)
            self._count, self.deeper, _idle.retrieval = 0, [], self

    def start(self, catalogue: int, seen: Indices) -> Self:
        self._catalogue = catalogue
        self.turns_of(seen)
        self._seen = self._count
        return self

    def turns_of(self, items: Indices) -> Int32s:
        """Raises unless all are in the catalogue."""
        turns, self._count = _enlist(
            self._turn_of, self._items, self._count, items, self._catalogue
        )
        return turns

    def add(self, items: Indices, values: Floats) -> None:
        _add(self._sums, self.turns_of(items), values)

    def add_scaled(self, items: Indices, scores: Floats) -> float:
        """So that the best unseen of these distinct items gains 1. Returns its score, or 0."""
        return _add_scaled(self._sums, self.turns_of(items), scores, self._seen)

    def add_summed(self, turns: Int32s, scores: Floats, weight: float) -> Floats:
        """Adds the scores up by unseen candidate, so that the best gains `weight`.

        Returns the totals by turn, those of the seen too.
        """
        return _add_summed(self._sums[: self._count], turns, scores, self._seen, weight)

    def collected(self) -> tuple[Indices, Floats]:
        """By turn, so the seen come first: the candidates and their sums."""
        return self._items[: self._count].copy(), self._sums[: self._count].copy()

    def best(self, count: int, standing: Floats) -> tuple[Indices, Floats]:
        """The unseen candidates with the highest sums, once their standing is added."""
        unseen = slice(self._seen, self._count)
        return best_few.by_sum(self._items[unseen], self._sums[unseen], standing, count)

    def best_of(self, count: int, totals: Floats, scales: Floats) -> tuple[Indices, Floats]:
        """The unseen items with the highest totals above 0, times their scales."""
        unseen = slice(self._seen, len(totals))
        return best_few.by_product(self._items[unseen], totals[unseen], scales, count)

    def listed(self, items: Indices) -> Listed:
        """Of distinct candidates."""
        return Listed(items, *_columns(self._turn_of, self._count, items))


def retrieving(catalogue: int, seen: Indices = NO_ITEMS) -> Retrieval:
    retrieval: Retrieval | None = vars(_idle).pop("retrieval", None)
    if retrieval is None or retrieval.room < catalogue:
        retrieval = Retrieval(catalogue + catalogue // 8)
    return retrieval.start(catalogue, seen)


@vector_helper
def _check(indices: Array, stop: int) -> None:
    """They may be used unchecked after this, and unsigned, which spares a test for each."""
    highest = np.uint64(0)
    for at in range(len(indices)):
        highest = max(highest, np.uint64(indices[at]))
    if len(indices) and highest >= np.uint64(stop):
        raise IndexError("There is no such item or turn.")


@vector_helper
def _give_turns(turn_of: Int32s, items: Indices, count: int, named: Indices, turns: Int32s) -> int:
    for at in range(len(named)):
        item = named[at]
        known = turn_of[np.uint64(item)]
        turns[at] = turn_of[np.uint64(item)] = count if known < 0 else known
        items[np.uint64(count)] = item
        count += known < 0
    return count


@kernel
def _enlist(
    turn_of: Int32s, items: Indices, count: int, named: Indices, catalogue: int
) -> tuple[Int32s, int]:
    _check(named, catalogue)
    turns = np.empty(len(named), np.int32)
    return turns, _give_turns(turn_of, items, count, named, turns)


@vector_helper
def _forget(turn_of: Int32s, items: Indices) -> None:
    for turn in range(len(items)):
        turn_of[np.uint64(items[turn])] = -1


@kernel
def _clear(turn_of: Int32s, items: Indices, sums: Floats, count: int) -> None:
    _forget(turn_of, items[:count])
    sums[:count] = 0


@kernel
def _columns(turn_of: Int32s, count: int, items: Indices) -> tuple[Int32s, Int32s]:
    turns, column_of = turn_of[items], np.full(count, -1, np.int32)
    for column, turn in enumerate(turns):
        column_of[turn] = column
    return turns, column_of


@kernel
def _picked(totals: Floats, turns: Int32s) -> Floats:
    picked = np.empty(len(turns), np.float32)
    for at, turn in enumerate(turns):
        picked[at] = totals[turn] if turn < len(totals) else 0
    return picked


@vector_helper
def _sift(column_of: Int32s, turns: Int32s, places: Int32s) -> int:
    _check(turns, len(column_of))
    found = np.uint64(0)
    for at in range(len(turns)):
        places[found] = at
        found += np.uint64(column_of[np.uint32(turns[at])] >= 0)
    return int(found)


@kernel
def _listed_among(column_of: Int32s, turns: Int32s) -> Int32s:
    places = np.empty(len(turns), np.int32)
    return places[: _sift(column_of, turns, places)]


@vector_helper
def _add_at(sums: Floats, turns: Int32s, values: Floats) -> None:
    _check(turns, len(sums))
    if len(values) != len(turns):
        raise ValueError("Each turn needs one value.")
    for at in range(len(turns)):
        sums[np.uint32(turns[at])] += values[at]


@kernel
def _add(sums: Floats, turns: Int32s, values: Floats) -> None:
    _add_at(sums, turns, values)


@vector_helper
def _highest(scores: Floats) -> Real:
    """Or 0. Floats of 0 or more are in the order of their bits, which vector registers compare."""
    bits, best = scores.view(np.int32), np.int32(0)
    for at in range(len(bits)):
        best = max(best, bits[at])
    highest: np.float32 = np.int32(best).view(np.float32)
    return highest


@vector_helper
def _of_unseen(turns: Int32s, scores: Floats, seen: int) -> Floats:
    unseen = np.empty(min(len(turns), len(scores)), np.float32)
    for at in range(len(unseen)):
        unseen[at] = scores[at] * np.float32(turns[at] >= seen)
    return unseen


@kernel
def _add_scaled(sums: Floats, turns: Int32s, scores: Floats, seen: int) -> float:
    best = _highest(_of_unseen(turns, scores, seen))
    if best <= TINY:
        return 0.0
    _add_at(sums, turns, scores * np.float32(1 / best))
    return float(best)


@vector_helper
def _add_share(sums: Floats, totals: Floats, weight: float) -> None:
    scale = np.float32(weight / max(float(_highest(totals)), TINY))
    for turn in range(len(sums)):
        sums[turn] += totals[turn] * scale


@kernel
def _add_summed(sums: Floats, turns: Int32s, scores: Floats, seen: int, weight: float) -> Floats:
    totals = np.zeros(len(sums), np.float32)
    _add_at(totals, turns, scores)
    _add_share(sums[seen:], totals[seen:], weight)
    return totals
