"""The index as a ranking reads it: whole, or less the answers of the probe that is ranked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from app.core.events import Floats
from app.core.models.mix.index.whole import Index
from app.core.models.mix.retrieval import Retrieval
from app.core.recipe import Recipe
from app.core.rows import Indices


class OwnPairs(NamedTuple):
    """The distinct pairs that one user added, with positions in the catalogue."""

    sources: Indices
    targets: Indices
    strengths: Indices


class Pairs(NamedTuple):
    """The merged pairs that start at some items, end to end."""

    lengths: Indices
    targets: Indices
    sums: list[Floats]

    @property
    def strengths(self) -> Floats:
        return self.sums[0]

    def of_sources(self, values: Floats) -> Floats:
        """From one value for each source to one for each pair."""
        return values.repeat(self.lengths)

    def to_shortlist(self, items: Indices, retrieval: Retrieval) -> Floats:
        """The table's sums × sources × these items."""
        sources, width = len(self.lengths), len(items) + 1
        cells = retrieval.places(items, self.targets)
        cells += np.arange(0, sources * width, width).repeat(self.lengths)
        placed = np.zeros((len(self.sums), sources * width), np.float32)
        for row, column in zip(placed, self.sums, strict=True):
            row[cells] = column
        return placed.reshape(len(placed), sources, width)[..., 1:]


class Reader:
    def __init__(self, index: Index, recipe: Recipe) -> None:
        self.index = index
        # 1 / √(users + 1), for each item.
        self.damping = _damping(index.counts)
        self._recipe = recipe
        self._own: Mapping[str, OwnPairs] = {}

    def pairs(self, table: str, sources: Indices) -> Pairs:
        pairs = Pairs(*self.index.gathered(table, sources, np.float32))
        if table in self._own and len(pairs.targets):
            self._take_away(self._own[table], pairs, sources)
        return pairs

    @contextmanager
    def without(self, own: Mapping[str, OwnPairs], items: Indices) -> Iterator[None]:
        """As if one user had not added these pairs, nor met these items. For one thread alone."""
        self._own, whole = own, self.damping[items]
        self.damping[items] = _damping(self.index.counts[items] - 1)
        yield
        self._own, self.damping[items] = {}, whole

    def _take_away(self, own: OwnPairs, pairs: Pairs, sources: Indices) -> None:
        rows, mine = (sources[:, None] == own.sources).nonzero()
        if not len(rows):
            return
        stride = len(self.index)
        cells = pairs.targets + np.arange(0, len(sources) * stride, stride).repeat(pairs.lengths)
        wanted = rows * stride + own.targets[mine]
        at = cells.searchsorted(wanted)
        (shown,) = (cells.take(at, mode="clip") == wanted).nonzero()
        at, rows = at[shown], rows[shown]
        left = pairs.strengths[at] - own.strengths[mine[shown]]
        # A pair that only this user lifted into a full row would give the answer away.
        starts = pairs.lengths.cumsum() - pairs.lengths
        weakest = np.minimum.reduceat(np.append(pairs.strengths, pairs.strengths[-1]), starts)
        stays = left >= (weakest * (pairs.lengths >= self._recipe.links_per_item))[rows]
        if len(pairs.sums) > 1:
            users = pairs.sums[1][at] - 1
            stays &= users >= self._recipe.min_link_users
            pairs.sums[1][at] = users * stays
        pairs.strengths[at] = left * stays


def _damping(counts: Indices) -> Floats:
    return np.asarray(1 / np.sqrt(counts.astype(np.float32) + 1), np.float32)
