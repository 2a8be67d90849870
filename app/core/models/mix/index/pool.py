"""The leading directions of taste in one group of shards, or in all: one file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.core.arrays import Arrays, digest_piece
from app.core.compiled import FloatGrid, Real, StoredGrid, long_kernel, vector_helper
from app.core.events import Floats
from app.core.hashing import Keys
from app.core.models.mix.index.numbering import Buckets, Numbering
from app.core.models.pooling import ITEM_DAMPING, RIDGE, RIDGE_RANK
from app.core.rows import Indices
from app.core.sorting import stable_order

# Only a pool's most popular items reach a shortlist by taste. Links find the others.
ITEMS_SOUGHT = 4096
NARROW = 32
# Their vectors stay in the first-level cache while each taste meets them.
_ITEMS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Pool:
    """Its items are in order of popularity. `vectors` has a last row, of zeros, for all others."""

    keys: Keys
    counts: Indices
    vectors: Floats
    power: Floats
    slots: Indices
    digest: bytes

    @classmethod
    def read(cls, arrays: Arrays, numbering: Numbering, digest: bytes | None = None) -> Self:
        slots = numbering.slots_of(arrays["keys"]).astype(np.int64)
        return cls(**arrays, slots=slots, digest=digest or digest_piece(arrays))

    def stored(self) -> Arrays:
        return {name: getattr(self, name) for name in ("keys", "counts", "vectors", "power")}

    def popular_scores(self, tastes: FloatGrid) -> FloatGrid:
        """Tastes × the first `ITEMS_SOUGHT`, in as many dimensions as the tastes have.

        Not by one matrix product, whose bits would depend on the number of tastes.
        """
        scores = np.empty((len(tastes), min(len(self.keys), ITEMS_SOUGHT)), np.float32)
        if tastes.shape[1] > NARROW:
            _dots(np.ascontiguousarray(tastes), self.vectors, scores)
        else:
            for taste, own in zip(tastes, scores, strict=True):
                np.matmul(taste, self._narrow_columns[: len(taste)], out=own)
        return scores

    @cached_property
    def _narrow_columns(self) -> Floats:
        return np.ascontiguousarray(self.vectors[:-1][:ITEMS_SOUGHT, :NARROW].T)

    @cached_property
    def shrinkage(self) -> Floats:
        """What ridge regression leaves of each dimension."""
        ridge = RIDGE * self.power[: RIDGE_RANK + 1][-1:]
        return np.asarray(self.power / (self.power + ridge), np.float32)

    @cached_property
    def history_scale(self) -> Floats:
        """A popular item says less in a history."""
        return np.append((self.counts + 1.0) ** (-2 * ITEM_DAMPING), 0).astype(np.float32)

    @cached_property
    def inverse_lengths(self) -> Floats:
        return _inverse_lengths(self.vectors, np.ones_like(self.shrinkage))

    @cached_property
    def inverse_shrunk_lengths(self) -> Floats:
        return _inverse_lengths(self.vectors, self.shrinkage)

    @cached_property
    def by_key(self) -> tuple[Buckets, Indices]:
        """Its keys in order, and their rows. Any other key's comes last."""
        rows = stable_order(self.keys)
        return Numbering(self.keys[rows]).buckets, np.append(rows, len(rows))


@vector_helper
def _four_dots(taste: Floats, vectors: StoredGrid, first: int, last: int, out: Floats) -> None:
    """Of the rows from `first` on, but none after `last`. Side by side, they hide their waits."""
    a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    of_a = of_b = of_c = of_d = np.float32(0)
    for dimension in range(len(taste)):
        of_a += taste[dimension] * vectors[a, dimension]
        of_b += taste[dimension] * vectors[b, dimension]
        of_c += taste[dimension] * vectors[c, dimension]
        of_d += taste[dimension] * vectors[d, dimension]
    out[a], out[b], out[c], out[d] = of_a, of_b, of_c, of_d


@long_kernel
def _dots(tastes: FloatGrid, vectors: StoredGrid, scores: FloatGrid) -> None:
    items = scores.shape[1]
    if items > len(vectors) or tastes.shape[1] > vectors.shape[1]:
        raise IndexError("The pool has too few items or dimensions.")
    for start in range(0, items, _ITEMS_AT_ONCE):
        for user in range(len(tastes)):
            taste, own = tastes[user], scores[user]
            for first in range(start, min(start + _ITEMS_AT_ONCE, items), 4):
                _four_dots(taste, vectors, first, items - 1, own)


@vector_helper
def _weighted_square(vector: Floats, weights: Floats) -> Real:
    total = np.float32(0)
    for dimension in range(min(len(vector), len(weights))):
        total += vector[dimension] * vector[dimension] * weights[dimension]
    return total


@long_kernel
def _inverse_lengths(vectors: StoredGrid, weights: Floats) -> Floats:
    """0 for a vector of zeros."""
    inverse = np.zeros(len(vectors), np.float32)
    for row in range(len(vectors)):
        square = _weighted_square(vectors[row], weights)
        inverse[row] = 1 / np.sqrt(square) if square > 0 else 0
    return inverse
