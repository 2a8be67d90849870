"""The index as a ranking reads it: whole, or less the answers of the probe that is ranked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from app.core.compiled import FloatGrid, kernel
from app.core.events import Floats
from app.core.models.mix.index.whole import Index
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.selection import matches


class OwnPairs(NamedTuple):
    """The distinct pairs that one user added, in the order of their positions."""

    sources: Indices
    targets: Indices
    strengths: Indices


class Pairs(NamedTuple):
    """The merged pairs that start at some items, end to end."""

    offsets: Indices
    targets: Indices
    # The table's sums × pairs.
    sums: FloatGrid

    def between(self, items: Indices) -> Floats:
        """The table's sums × sources × these distinct items."""
        sources = np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))
        pairs, columns = matches(self.targets, items)
        placed = np.zeros((len(self.sums), len(self.offsets) - 1, len(items)), np.float32)
        placed[:, sources[pairs], columns] = self.sums[:, pairs]
        return placed


class Reader:
    def __init__(self, index: Index, recipe: Recipe) -> None:
        self.index = index
        # 1 / √(users + 1), for each item.
        self.damping = _damping(index.counts)
        self._recipe = recipe
        self._own: Mapping[str, OwnPairs] = {}

    def pairs(self, table: str, sources: Indices) -> Pairs:
        offsets, slots, sums = self.index.stack(table).as_floats(sources)
        pairs = Pairs(offsets, self.index.numbering.positions(slots), sums)
        if table in self._own:
            kept, fewest_users = self._recipe.links_per_item, self._recipe.min_link_users
            _take_away(sources, *pairs, *self._own[table], kept, fewest_users)
        return pairs

    @contextmanager
    def without(self, own: Mapping[str, OwnPairs], items: Indices) -> Iterator[None]:
        """As if one user had not added these pairs, nor met these items. For one thread alone."""
        self._own, whole = own, self.damping[items]
        self.damping[items] = _damping(self.index.counts[items] - 1)
        yield
        self._own, self.damping[items] = {}, whole


@kernel
def _take_away(
    sources: Indices,
    offsets: Indices,
    targets: Indices,
    sums: FloatGrid,
    own_sources: Indices,
    own_targets: Indices,
    own_strengths: Indices,
    kept: int,
    fewest_users: int,
) -> None:
    for row, source in enumerate(sources):
        own, at, stop = np.searchsorted(own_sources, source), offsets[row], offsets[row + 1]
        # A pair that only this user lifted into a full row would give the answer away.
        weakest = sums[0][at:stop].min() if stop - at >= kept else 0
        while own < len(own_sources) and own_sources[own] == source and at < stop:
            if targets[at] == own_targets[own]:
                left = sums[0, at] - own_strengths[own]
                stays = left >= weakest
                if len(sums) > 1:
                    stays &= sums[1, at] - 1 >= fewest_users
                    sums[1, at] = (sums[1, at] - 1) * stays
                sums[0, at] = left * stays
            own, at = (own, at + 1) if targets[at] < own_targets[own] else (own + 1, at)


def _damping(counts: Indices) -> Floats:
    return np.asarray(1 / np.sqrt(counts.astype(np.float32) + 1), np.float32)
