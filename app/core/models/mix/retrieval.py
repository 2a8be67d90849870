"""Adding up what speaks for items, at a cost that follows the candidates and not the catalogue."""

import threading
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from app.core.events import Floats
from app.core.models.mix.index.pool import TINY
from app.core.rows import Indices
from app.core.scores import Admits

# Picking an item out costs about this many times as much as passing over it.
_COST_OF_PICKING = 3


class _Scratch(NamedTuple):
    """Over the catalogue, and all zeros between uses."""

    sums: Floats
    totals: Floats
    places: Indices


_idle = threading.local()

# Gives further items among those that are admitted, and what they gain.
Deeper = Callable[[Admits], tuple[Indices, Floats]]


class Retrieval:
    def __init__(self, scratch: _Scratch, items: int) -> None:
        self._scratch = scratch
        self._sums, self._totals = scratch.sums[:items], scratch.totals[:items]
        self._places = scratch.places[:items]
        self._touched: dict[int, Indices] = {}
        self._touched_all = False
        # What is worth adding only for a list that reaches past the shortlist.
        self.deeper: list[Deeper] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # After an error, the scratch arrays may not be all zeros.
        if error is None:
            _idle.scratch = self._scratch

    def add_to_all(self, values: Floats) -> None:
        self._sums += values
        self._touched_all = True

    def add(self, items: Indices, values: Floats) -> None:
        """An item that is named twice has the same value both times, and gains it once."""
        self._sums[items] += values
        self._touched[id(items)] = items

    def add_summed(self, targets: Indices, scores: Floats, seen: Indices, weight: float) -> None:
        """Add the scores up by target, so that the best unseen item gains `weight`."""
        totals = self._totals
        np.add.at(totals, targets, scores)
        totals[seen] = 0
        if _COST_OF_PICKING * len(targets) > len(totals):
            totals *= weight / max(totals.item(totals.argmax()), TINY)
            self.add_to_all(totals)
            totals.fill(0)
        else:
            sums = totals.take(targets)
            totals[targets] = 0
            self.add(targets, sums * (weight / float(sums.max(initial=TINY))))

    def totals_of(self, targets: Indices, scores: Floats) -> tuple[Indices, Floats]:
        """The distinct targets and their sums, which are not added to the retrieval."""
        np.add.at(self._totals, targets, scores)
        items = self._distinct(targets)
        totals = self._totals.take(items)
        self._totals[items] = 0
        return items, totals

    def collect(self, also: Indices) -> tuple[Indices, Floats]:
        """The distinct items that gained something or are in `also`, and their sums. Then empty.

        If they are all of the catalogue, they are in order.
        """
        touched, self._touched = [also, *self._touched.values()], {}
        if self._touched_all or _COST_OF_PICKING * sum(map(len, touched)) > len(self._sums):
            self._touched_all, sums = False, self._sums.copy()
            self._sums.fill(0)
            return np.arange(len(sums)), sums
        items = self._distinct(np.concatenate(touched))
        sums = self._sums.take(items)
        self._sums[items] = 0
        return items, sums

    def places(self, listed: Indices, items: Indices) -> Indices:
        """For each of `items`, its place among `listed` counted from 1, or else 0."""
        self._places[listed] = np.arange(1, len(listed) + 1)
        places = self._places.take(items)
        self._places[listed] = 0
        return places

    def _distinct(self, items: Indices) -> Indices:
        turns = np.arange(len(items))
        self._places[items] = turns
        distinct = items.compress(self._places.take(items) == turns)
        self._places[distinct] = 0
        return distinct


def retrieving(items: int) -> Retrieval:
    """For a `with` block, which must collect what it adds."""
    scratch: _Scratch | None = vars(_idle).pop("scratch", None)
    if scratch is None or len(scratch.sums) < items:
        room = items + items // 8
        scratch = _Scratch(np.zeros(room, "f"), np.zeros(room, "f"), np.zeros(room, np.int64))
    return Retrieval(scratch, items)
