"""Adding up what speaks for items, at a cost that follows the candidates and not the catalogue.

An item becomes a candidate when it is first named, and goes by its turn from then on.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from app.core.compiled import Int32s, helper, kernel, vector_helper
from app.core.events import Floats
from app.core.profile import NO_ITEMS
from app.core.rows import Indices
from app.core.scores import Admits

# A score this small is rounding.
TINY = 1e-12
_ITEM_BITS = 2**32 - 1

_idle = threading.local()

# Gives further items among those that are admitted, and what they gain.
Deeper = Callable[[Admits], tuple[Indices, Floats]]


class Listed(NamedTuple):
    items: Indices
    # For each turn, its place among them, or -1.
    column_of: Int32s


class Retrieval:
    """For a `with` block. Each thread keeps one between uses."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._turn_of = np.full(room, -1, np.int32)
        self._items, self._sums = np.empty(room + 1, np.int64), np.zeros(room, np.float32)
        self._count = self._seen = 0
        # What is worth adding only for a list that reaches past the shortlist.
        self.deeper: list[Deeper] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # After an error, the count may be wrong.
        if error is None:
            _clear(self._turn_of, self._items, self._sums, self._count)
            self._count, self.deeper, _idle.retrieval = 0, [], self

    def start(self, seen: Indices) -> Self:
        self.turns_of(seen)
        self._seen = self._count
        return self

    def turns_of(self, items: Indices) -> Int32s:
        turns, self._count = _enlist(self._turn_of, self._items, self._count, items)
        return turns

    def add(self, items: Indices, values: Floats) -> None:
        _add(self._sums, self.turns_of(items), values)

    def add_scaled(self, items: Indices, scores: Floats) -> float:
        """So that the best unseen of these distinct items gains 1. Returns its score, or 0."""
        return _add_scaled(self._sums, self.turns_of(items), scores, self._seen)

    def add_summed(self, turns: Int32s, scores: Floats, weight: float) -> Floats:
        """Adds the scores up by unseen candidate, so that the best gains `weight`.

        Returns the totals, by turn.
        """
        return _add_summed(self._sums[: self._count], turns, scores, self._seen, weight)

    def collected(self) -> tuple[Indices, Floats]:
        """By turn, so the seen come first: the candidates and their sums."""
        return self._items[: self._count].copy(), self._sums[: self._count].copy()

    def best(self, count: int, standing: Floats) -> tuple[Indices, Floats]:
        """The unseen candidates with the highest sums, once their standing is added."""
        keys = _keys_of_sums(self._items, self._sums[: self._count], self._seen, standing)
        return _unpacked(_least(keys, count))

    def best_of(self, count: int, totals: Floats, scales: Floats) -> tuple[Indices, Floats]:
        """The items with the highest totals above 0, times their scales."""
        return _unpacked(_least(_keys_of_totals(self._items, totals, scales), count))

    def listed(self, items: Indices) -> Listed:
        """Of distinct candidates."""
        return Listed(items, _columns(self._turn_of, self._count, items))


def retrieving(catalogue: int, seen: Indices = NO_ITEMS) -> Retrieval:
    retrieval: Retrieval | None = vars(_idle).pop("retrieval", None)
    if retrieval is None or retrieval.room < catalogue:
        retrieval = Retrieval(catalogue + catalogue // 8)
    return retrieval.start(seen)


def _least(keys: Indices, count: int) -> Indices:
    if len(keys) > count:
        keys.partition(count)
        keys = keys[:count]
    keys.sort()
    return keys


@kernel
def _enlist(turn_of: Int32s, items: Indices, count: int, named: Indices) -> tuple[Int32s, int]:
    turns = np.empty(len(named), np.int32)
    for at, item in enumerate(named):
        known = turn_of[item]
        turns[at] = turn_of[item] = count if known < 0 else known
        items[count] = item
        count += known < 0
    return turns, count


@kernel
def _clear(turn_of: Int32s, items: Indices, sums: Floats, count: int) -> None:
    for turn in range(count):
        turn_of[items[turn]], sums[turn] = -1, 0


@kernel
def _columns(turn_of: Int32s, count: int, items: Indices) -> Int32s:
    column_of = np.full(count, -1, np.int32)
    for column, item in enumerate(items):
        column_of[turn_of[item]] = column
    return column_of


@kernel
def _add(sums: Floats, turns: Int32s, values: Floats) -> None:
    for at, turn in enumerate(turns):
        sums[turn] += values[at]


@kernel
def _add_scaled(sums: Floats, turns: Int32s, scores: Floats, seen: int) -> float:
    best = np.float32(0)
    for at, turn in enumerate(turns):
        if scores[at] > best and turn >= seen:
            best = scores[at]
    if best <= TINY:
        return 0.0
    scale = np.float32(1 / best)
    for at, turn in enumerate(turns):
        sums[turn] += scores[at] * scale
    return float(best)


@vector_helper
def _add_share(sums: Floats, totals: Floats, weight: float) -> None:
    """Floats of 0 or more are in the order of their bits, which vector registers compare."""
    bits, best = totals.view(np.int32), np.int32(0)
    for turn in range(len(bits)):
        best = max(best, bits[turn])
    scale = np.float32(weight / max(float(np.int32(best).view(np.float32)), TINY))
    for turn in range(len(sums)):
        sums[turn] += totals[turn] * scale


@kernel
def _add_summed(sums: Floats, turns: Int32s, scores: Floats, seen: int, weight: float) -> Floats:
    totals = np.zeros(len(sums), np.float32)
    for at, turn in enumerate(turns):
        totals[turn] += scores[at]
    totals[:seen] = 0
    _add_share(sums, totals, weight)
    return totals


@helper
def _ordered(bits: np.int64) -> np.int64:
    """From a float's bits to an integer that sorts as the float does, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


@helper
def _key(value: float, item: int) -> np.int64:
    """Lower for a higher value, and then for an earlier item."""
    return ~_ordered(np.int64(np.float32(value).view(np.int32))) << 32 | item


@kernel
def _keys_of_sums(items: Indices, sums: Floats, seen: int, standing: Floats) -> Indices:
    keys = np.empty(len(sums) - seen, np.int64)
    for turn in range(seen, len(sums)):
        keys[turn - seen] = _key(sums[turn] + standing[items[turn]], items[turn])
    return keys


@kernel
def _keys_of_totals(items: Indices, totals: Floats, scales: Floats) -> Indices:
    keys, count = np.empty(len(totals), np.int64), 0
    for turn, total in enumerate(totals):
        if total > 0:
            keys[count] = _key(total * scales[items[turn]], items[turn])
            count += 1
    return keys[:count]


@kernel
def _unpacked(keys: Indices) -> tuple[Indices, Floats]:
    items, bits = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    for at, key in enumerate(keys):
        items[at], bits[at] = key & _ITEM_BITS, _ordered(~key >> 32)
    return items, bits.view(np.float32)
