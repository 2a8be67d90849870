"""The low-rank Gram matrix of `svd`, which carries dense data."""

from typing import NamedTuple

import numpy as np
import torch

from app.core.arrays import Arrays
from app.core.compiled import FloatGrid, Real, helper, kernel, prefetch_bytes, taken, vector_helper
from app.core.events import Floats
from app.core.hashing import NO_KEYS, Keys
from app.core.models.mix.index.numbering import Buckets, find
from app.core.models.mix.index.pool import ITEMS_SOUGHT, NARROW, Pool
from app.core.models.mix.index.whole import Index
from app.core.models.mix.part import Batch, Counted, Feature, Histories, Situation, recency
from app.core.models.mix.reader import Reader
from app.core.models.mix.retrieval import Listed, Retrieval, add, add_scaled
from app.core.models.mix.taste_pools import NO_POOL
from app.core.models.svd import RANK_IN_ALL, Svd
from app.core.profile import NO_ITEMS, Profile
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows
from app.core.scores import Admits

WIDE_RANK_IN_ALL = 1280
# The rank is shared out among a group's shards, which are about this many at most.
SHARDS_SHARING_RANK = 20
# Beyond these, a shard's items have one user each, and would only slow its training.
MOST_ITEMS_A_SHARD = 24_576
RATES = np.array([0, 1 / 3], np.float32)
# Thin data supports only the leading dimensions.
BROAD_DIMENSIONS = (12, 36)
# For each situation. Within a visit, transitions find most of the shortlist.
SOUGHT_DIMENSIONS = (96, NARROW, 96)
# An item's vector counts half towards likeness when this many users are behind it.
USERS_OF_HALF_TRUST = 20
_POOL_BITS = 10
_VIEWS = 3
_ROWS_AHEAD = 4


class Taste:
    features = (
        Feature("ridge", (0, 0.8, 0.15), floor=0.2),
        Feature("ridge of the last few", (0, 0.2, 0), floor=0.2),
        Feature("likeness", (0.45, 0, -0.25), floor=0.05),
        Feature("ridge in 12 dimensions", (0, -0.2, 0.45), floor=0.2),
        Feature("ridge in 36 dimensions", (0.35, 0, 0.1), floor=0.2),
        Feature("cosine", (0.5, 0.4, 0.1)),
        Feature("cosine of the last few", (0, 0.2, 0.3)),
        Feature("too rare for a vector", (0.35, 0, 0), relative=False),
    )

    def count(self, shard: Counted, recipe: Recipe, cores: int = 1) -> Arrays:
        """Unlike a sum, it cannot be told what one user added, so it never sees the held-out."""
        pairs = shard.events.take(~shard.held_out).latest_of_pairs
        in_order = bool(2 * pairs.has_order.sum() > len(pairs.lengths))
        counts = np.bincount(pairs.items, minlength=len(pairs.rows.item_ids))
        if np.count_nonzero(counts) > MOST_ITEMS_A_SHARD:
            counts[np.argsort(-counts, kind="stable")[MOST_ITEMS_A_SHARD:]] = 0
            pairs = pairs.take(counts[pairs.items] > 0)
        ends = np.concatenate([[0], pairs.ends[pairs.lengths > 0]])
        columns = ((counts > 0).cumsum() - 1)[pairs.items]
        rows = Rows(("",) * (len(ends) - 1), ("",) * np.count_nonzero(counts), ends, columns)
        values = torch.from_numpy(pairs.weights) if (pairs.weights != 1).any() else None
        svd = Svd(
            min(recipe.shards, SHARDS_SHARING_RANK), RANK_IN_ALL if in_order else WIDE_RANK_IN_ALL
        )
        weights = svd.factorise(rows, torch.Generator().manual_seed(recipe.seed), values)
        # An eigenvector's sign differs between processors, and would change pooling's random start.
        weights["items"] *= torch.where(weights["items"].pow(3).sum(0) < 0, -1, 1)
        arrays = {name: tensor.numpy() for name, tensor in weights.items()}
        return arrays | {"trained_counts": counts, "taste_in_order": np.array([in_order])}

    def signal(self, reader: Reader, probes: Counted | None) -> "Tastes | None":
        return Tastes(reader) if any(len(pool.power) for pool in reader.index.pools) else None


class Vectors(NamedTuple):
    """A pool in one release."""

    catalogue_keys: Keys
    buckets: Buckets
    rows: Indices
    vectors: FloatGrid
    inverse_lengths: Floats
    inverse_shrunk_lengths: Floats

    @classmethod
    def of(cls, pool: Pool, keys: Keys) -> "Vectors":
        lengths = pool.inverse_lengths, pool.inverse_shrunk_lengths
        return cls(keys, *pool.by_key, pool.vectors, *lengths)


class Given(NamedTuple):
    pool: Vectors
    views: FloatGrid
    sought: Indices
    # Users × sought items.
    scores: FloatGrid


_NO_GRID = np.zeros((0, 0), np.float32)
NOTHING = Given(Vectors.of(NO_POOL, NO_KEYS), _NO_GRID, NO_ITEMS, _NO_GRID)


class _Placed:
    """A pool, with its items' positions in one release."""

    def __init__(self, pool: Pool, index: Index) -> None:
        self.pool, self.vectors = pool, Vectors.of(pool, index.keys)
        self.positions = index.numbering.positions(pool.slots)
        self.sought = self.positions[:ITEMS_SOUGHT]

    def rows_of(self, items: Indices) -> Indices:
        return _rows_of(self.vectors, items)


class Tastes:
    def __init__(self, reader: Reader) -> None:
        index = reader.index
        self._damping = reader.damping
        self._pools = [_Placed(p, index) for p in index.pools if len(p.power)]
        self._homes = _homes(index, self._pools) if len(self._pools) > 1 else None

    def given(self, batch: Batch) -> Given:
        placed = self._pools[batch.pool]
        pool = placed.pool
        views = _views(placed.vectors, pool.history_scale, pool.shrinkage, batch.histories)
        scores = pool.popular_scores(_sought_by(views, batch.situation))
        return Given(placed.vectors, views, placed.sought, scores)

    def beyond_sought(
        self, batch: Batch, given: Given, user: int, best: float, admits: Admits
    ) -> tuple[Indices, Floats]:
        """Further items, and their gains, for a list that reaches past the shortlist."""
        placed, taste = self._pools[batch.pool], _sought_by(given.views, batch.situation)[user]
        rows = admits(placed.positions[ITEMS_SOUGHT:]).nonzero()[0] + ITEMS_SOUGHT
        # Not a matrix product, whose bits would depend on which other rows are admitted.
        scores = np.einsum("id,d->i", placed.pool.vectors[rows, : len(taste)], taste / best)
        return placed.positions[rows], scores

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        placed = self._pools[self.pool_for(item)]
        pool = placed.pool
        if (row := placed.rows_of(item)[0]) < len(pool.keys):
            cosines = pool.vectors @ (pool.vectors[row] * pool.shrinkage)
            cosines *= pool.inverse_shrunk_lengths * pool.inverse_shrunk_lengths[row]
            trust = (pool.counts / (pool.counts + USERS_OF_HALF_TRUST)).astype(np.float32)
            add(retrieval, placed.positions, 2 * cosines[:-1] * trust * trust[row])

    def support(self, profile: Profile, items: Indices) -> Floats:
        placed = self._pools[self.pool_for(profile.items)]
        pool, own, listed = placed.pool, placed.rows_of(profile.items), placed.rows_of(items)
        weights = pool.inverse_shrunk_lengths[own] * profile.weights
        support: Floats = (pool.vectors[own] * pool.shrinkage) @ pool.vectors[listed].T
        return support * weights[:, None]

    def pool_for(self, items: Indices) -> int:
        """Each item votes for the pool that has most of its users, a rare one the loudest."""
        if self._homes is None:
            return 0
        votes = np.bincount(self._homes[items], self._damping[items], len(self._pools) + 1)
        return int(votes[:-1].argmax())


def _sought_by(views: FloatGrid, situation: Situation) -> FloatGrid:
    """A row for each user."""
    return views[int(situation == Situation.IN_A_VISIT) :: _VIEWS, : SOUGHT_DIMENSIONS[situation]]


@kernel
def _rows_of(pool: Vectors, items: Indices) -> Indices:
    return taken(pool.rows, find(pool.buckets, taken(pool.catalogue_keys, items)))


@vector_helper
def _fetch_ahead(vectors: FloatGrid, rows: Indices, at: int) -> None:
    if at + _ROWS_AHEAD < len(rows):
        size = vectors.strides[0]
        prefetch_bytes(np.int64(vectors.ctypes.data) + rows[at + _ROWS_AHEAD] * size, size)


@vector_helper
def _add_times(total: Floats, weight: float, vector: Floats) -> None:
    for at in range(min(len(total), len(vector))):
        total[at] += weight * vector[at]


@vector_helper
def _dot(view: Floats, vector: Floats) -> Real:
    total = np.float32(0)
    for dimension in range(len(view)):
        total += view[dimension] * vector[dimension]
    return total


@helper
def _views_of(views: FloatGrid, user: int) -> tuple[Floats, Floats, Floats]:
    return views[_VIEWS * user], views[_VIEWS * user + 1], views[_VIEWS * user + 2]


@kernel
def _views(
    pool: Vectors, history_scale: Floats, shrinkage: Floats, histories: Histories
) -> FloatGrid:
    """Three rows for a history's taste: of all of it, of the last few, and as a sum of cosines.

    In that sum, a rare item says as much as a popular one.
    """
    vectors, inverse_shrunk_lengths = pool.vectors, pool.inverse_shrunk_lengths
    items, weights, places, offsets = histories
    rows, faded = _rows_of(pool, items), recency(places, weights, RATES)
    views = np.zeros((_VIEWS * (len(offsets) - 1), vectors.shape[1]), np.float32)
    for user in range(len(offsets) - 1):
        whole, late, cosines = _views_of(views, user)
        for at in range(offsets[user], offsets[user + 1]):
            _fetch_ahead(vectors, rows, at)
            row = rows[at]
            _add_times(whole, faded[0, at] * history_scale[row], vectors[row])
            _add_times(late, faded[1, at] * history_scale[row], vectors[row])
            _add_times(cosines, faded[0, at] * inverse_shrunk_lengths[row], vectors[row])
    for view in range(len(views)):
        for dimension, kept in enumerate(shrinkage):
            views[view, dimension] *= kept
    return views


@helper
def read(given: Given, user: int, retrieval: Retrieval) -> float:
    """Returns the best score of an unseen item, or 0."""
    return add_scaled(retrieval, given.sought, given.scores[user]) if len(given.sought) else 0.0


@helper
def describe(given: Given, user: int, listed: Listed, out: FloatGrid) -> None:
    _, _, _, vectors, inverse_lengths, inverse_shrunk_lengths = given.pool
    whole, late, cosines = _views_of(given.views, user)
    broadest, broad = whole[: BROAD_DIMENSIONS[0]], whole[: BROAD_DIMENSIONS[1]]
    rows = _rows_of(given.pool, listed.items)
    for column, row in enumerate(rows):
        _fetch_ahead(vectors, rows, column)
        vector = vectors[row]
        out[0, column], out[1, column] = _dot(whole, vector), _dot(late, vector)
        out[2, column] = _dot(cosines, vector) * inverse_shrunk_lengths[row]
        out[3, column], out[4, column] = _dot(broadest, vector), _dot(broad, vector)
        out[5, column] = out[0, column] * inverse_lengths[row]
        out[6, column] = out[1, column] * inverse_lengths[row]
        out[7, column] = inverse_lengths[row] == 0


def _homes(index: Index, pools: list[_Placed]) -> Indices:
    """For each item its pool, or one past the last."""
    best: Indices = np.full(len(index), len(pools))
    for number, placed in enumerate(pools):
        np.maximum.at(best, placed.positions, (placed.pool.counts << _POOL_BITS) | number)
    best &= 2**_POOL_BITS - 1
    return best
