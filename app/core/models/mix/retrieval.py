"""Adding up what speaks for items, at a cost that follows the candidates and not the catalogue.

An item becomes a candidate when it is first named, and goes by its turn from then on.
"""

import threading
from typing import NamedTuple, Self

import numpy as np

from app.core.arrays import Array
from app.core.compiled import Int32s, Real, helper, kernel, vector_helper
from app.core.events import Floats
from app.core.models.mix.best_few import best_above_zero, best_few
from app.core.rows import Indices

# A score this small is rounding.
TINY = 1e-12
_CANDIDATES, _SEEN, _CATALOGUE = range(3)

_idle = threading.local()


class Found(NamedTuple):
    """Distinct items, and a value for each."""

    items: Indices
    values: Floats


class Listed(NamedTuple):
    items: Indices
    turns: Int32s
    # For each turn, its place among them, or -1.
    column_of: Int32s


class Retrieval(NamedTuple):
    """For a `with` block. Each thread keeps one between uses."""

    turn_of: Int32s
    items: Indices
    sums: Floats
    counts: Indices

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # After an error, the count may be wrong.
        if error is None:
            clear(self)
            _idle.retrieval = self


def retrieving(catalogue: int) -> Retrieval:
    retrieval: Retrieval | None = vars(_idle).pop("retrieval", None)
    if retrieval is None or len(retrieval.turn_of) < catalogue:
        room = catalogue + catalogue // 8
        turn_of, items = np.full(room, -1, np.int32), np.empty(room + 1, np.int64)
        retrieval = Retrieval(turn_of, items, np.zeros(room, np.float32), np.zeros(3, np.int64))
    retrieval.counts[_CATALOGUE] = catalogue
    return retrieval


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


@helper
def turns_of(retrieval: Retrieval, named: Indices) -> Int32s:
    """Raises unless all are in the catalogue."""
    turn_of, items, _, counts = retrieval
    _check(named, counts[_CATALOGUE])
    turns = np.empty(len(named), np.int32)
    counts[_CANDIDATES] = _give_turns(turn_of, items, counts[_CANDIDATES], named, turns)
    return turns


@kernel
def start(retrieval: Retrieval, seen: Indices) -> None:
    turns_of(retrieval, seen)
    retrieval.counts[_SEEN] = retrieval.counts[_CANDIDATES]


@vector_helper
def _forget(turn_of: Int32s, items: Indices) -> None:
    for turn in range(len(items)):
        turn_of[np.uint64(items[turn])] = -1


@kernel
def clear(retrieval: Retrieval) -> None:
    turn_of, items, sums, counts = retrieval
    _forget(turn_of, items[: counts[_CANDIDATES]])
    sums[: counts[_CANDIDATES]] = 0
    counts[_CANDIDATES] = counts[_SEEN] = 0


@vector_helper
def _add_at(sums: Floats, turns: Int32s, values: Floats) -> None:
    _check(turns, len(sums))
    if len(values) != len(turns):
        raise ValueError("Each turn needs one value.")
    for at in range(len(turns)):
        sums[np.uint32(turns[at])] += values[at]


@kernel
def add(retrieval: Retrieval, items: Indices, values: Floats) -> None:
    _add_at(retrieval.sums, turns_of(retrieval, items), values)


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


@helper
def add_scaled(retrieval: Retrieval, items: Indices, scores: Floats) -> float:
    """So that the best unseen of these distinct items gains 1. Returns its score, or 0."""
    turns = turns_of(retrieval, items)
    best = _highest(_of_unseen(turns, scores, retrieval.counts[_SEEN]))
    if best <= TINY:
        return 0.0
    _add_at(retrieval.sums, turns, scores * np.float32(1 / best))
    return float(best)


@vector_helper
def _add_share(sums: Floats, totals: Floats, weight: float) -> None:
    scale = np.float32(weight / max(float(_highest(totals)), TINY))
    for turn in range(len(sums)):
        sums[turn] += totals[turn] * scale


@helper
def add_summed(retrieval: Retrieval, turns: Int32s, scores: Floats, weight: float) -> Floats:
    """Adds the scores up by unseen candidate, so that the best gains `weight`.

    Returns the totals by turn, those of the seen too.
    """
    count, seen = retrieval.counts[_CANDIDATES], retrieval.counts[_SEEN]
    totals = np.zeros(count, np.float32)
    _add_at(totals, turns, scores)
    _add_share(retrieval.sums[seen:count], totals[seen:], weight)
    return totals


@kernel
def add_relative(retrieval: Retrieval, items: Indices, scores: Floats, weight: float) -> None:
    """`add_summed`, by item."""
    add_summed(retrieval, turns_of(retrieval, items), scores, weight)


def collected(retrieval: Retrieval) -> Found:
    """By turn, so the seen come first: the candidates and their sums."""
    count = retrieval.counts[_CANDIDATES]
    return Found(retrieval.items[:count].copy(), retrieval.sums[:count].copy())


@vector_helper
def _looked_up(table: Floats, items: Indices) -> Floats:
    _check(items, len(table))
    values = np.empty(len(items), np.float32)
    for at in range(len(items)):
        values[at] = table[np.uint64(items[at])]
    return values


@helper
def best(retrieval: Retrieval, count: int, standing: Floats) -> tuple[Indices, Floats]:
    """The unseen candidates with the highest sums, once their standing is added."""
    unseen = slice(retrieval.counts[_SEEN], retrieval.counts[_CANDIDATES])
    items = retrieval.items[unseen]
    return best_few(items, _looked_up(standing, items) + retrieval.sums[unseen], count)


@helper
def best_of(
    retrieval: Retrieval, count: int, totals: Floats, scales: Floats
) -> tuple[Indices, Floats]:
    """The unseen items with the highest totals above 0, times their scales."""
    unseen = slice(retrieval.counts[_SEEN], len(totals))
    items = retrieval.items[unseen]
    return best_above_zero(items, _looked_up(scales, items) * totals[unseen], count)


@helper
def list_of(retrieval: Retrieval, items: Indices) -> Listed:
    """Of distinct candidates."""
    turns = np.empty(len(items), np.int32)
    column_of = np.full(retrieval.counts[_CANDIDATES], -1, np.int32)
    for column, item in enumerate(items):
        turns[column] = retrieval.turn_of[item]
        column_of[turns[column]] = column
    return Listed(items, turns, column_of)


@vector_helper
def _sift(
    column_of: Int32s, turns: Int32s, offsets: Indices, places: Int32s, firsts: Indices
) -> None:
    _check(turns, len(column_of))
    _check(offsets, len(turns) + 1)
    found = np.uint64(0)
    for row in range(len(offsets) - 1):
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            places[found] = at
            found += np.uint64(column_of[np.uint32(turns[at])] >= 0)
        firsts[row + 1] = found


@helper
def listed_among(listed: Listed, turns: Int32s, offsets: Indices) -> tuple[Int32s, Indices]:
    """The ascending places in `turns` of those that are listed, and where each row's begin."""
    places, firsts = np.empty(len(turns), np.int32), np.zeros(len(offsets), np.int64)
    _sift(listed.column_of, turns, offsets, places, firsts)
    return places[: firsts[-1]], firsts


@helper
def pick(listed: Listed, totals: Floats, out: Floats) -> None:
    """From totals by turn, which end before the candidates that came later."""
    for column, turn in enumerate(listed.turns):
        out[column] = totals[turn] if turn < len(totals) else 0
