"""The leading directions of taste in one group of shards, or in all: one file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.core.arrays import Arrays, digest_piece
from app.core.events import Floats
from app.core.hashing import Keys
from app.core.models.mix.index.numbering import Buckets, Numbering
from app.core.models.pooling import ITEM_DAMPING, RIDGE, RIDGE_RANK
from app.core.rows import Indices

# Only a pool's most popular items reach a shortlist by taste. Links find the others.
ITEMS_SOUGHT = 4096
NARROW = 32


@dataclass(frozen=True, eq=False)
class Pool:
    """Its items are in order of popularity. `vectors` has a last row, of zeros, for all others."""

    keys: Keys
    counts: Indices
    vectors: Floats
    power: Floats
    digest: bytes

    @classmethod
    def read(cls, arrays: Arrays, digest: bytes | None = None) -> Self:
        return cls(**arrays, digest=digest or digest_piece(arrays))

    def stored(self) -> Arrays:
        return {name: getattr(self, name) for name in ("keys", "counts", "vectors", "power")}

    def popular_scores(self, taste: Floats, out: Floats) -> None:
        """Of the first `ITEMS_SOUGHT`, in as many dimensions as `taste` has."""
        if len(taste) <= NARROW:
            np.matmul(taste, self._narrow_columns[: len(taste)], out=out)
        else:
            np.matmul(self.vectors[:-1][:ITEMS_SOUGHT, : len(taste)], taste, out=out)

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
        return _inverse_roots(np.einsum("id,id->i", self.vectors, self.vectors))

    @cached_property
    def inverse_shrunk_lengths(self) -> Floats:
        return _inverse_roots(np.einsum("id,id,d->i", self.vectors, self.vectors, self.shrinkage))

    @cached_property
    def by_key(self) -> tuple[Buckets, Indices]:
        """Its keys in order, and their rows. Any other key's comes last."""
        rows = self.keys.argsort()
        return Numbering(self.keys[rows]).buckets, np.append(rows, len(rows))


def _inverse_roots(squares: Floats) -> Floats:
    inverse: Floats = np.divide(1, np.sqrt(squares), out=np.zeros_like(squares), where=squares > 0)
    return inverse
