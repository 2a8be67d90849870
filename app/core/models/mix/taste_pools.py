"""Pooling the shards' taste: within each group and, if the groups share their items, over them all.

Taste is approximate, so a changed group is pooled again from all its shards, in a fixed order.
"""

from collections.abc import Collection, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import torch

from app.core.arrays import Arrays
from app.core.events import Floats
from app.core.groups import groups_of
from app.core.hashing import NO_KEYS, Keys
from app.core.models.mix.index.numbering import Numbering
from app.core.models.mix.index.pool import Pool
from app.core.models.mix.index.shard import Shard
from app.core.models.mix.strips import Strip
from app.core.models.mix.tall import leading_eigenpairs
from app.core.models.pooling import DIMENSIONS, ITEM_DAMPING, MIN_SEARCHED_ITEMS, SEARCHED_CELLS
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.sorting import ranked, stable_order

# With no order to go by, taste carries the ranking, and is worth more dimensions.
WIDE_DIMENSIONS = 144
# The most popular items get a vector: this many in all pools, within these bounds for each.
ITEMS_IN_ALL = 200_000
ITEMS_A_POOL = (16_384, 49_152)
# The directions are sought in this many cells, the rows of the most popular items. Wide ones also
# take in every item with enough users, as far as the last bound allows.
NARROW_SEARCHED_CELLS = 1_000_000
USERS_WORTH_SEARCHING = 16
MOST_SEARCHED_CELLS = 10_000_000
# One pool serves everyone if the mean group's items have this share of all rows.
SHARED_ROWS = 0.75
NO_POOL = Pool.read(
    {
        "keys": NO_KEYS,
        "counts": np.zeros(0, np.int64),
        "vectors": np.zeros((1, 0), np.float32),
        "power": np.zeros(0, np.float32),
    },
    Numbering(NO_KEYS),
)


class _Factor(NamedTuple):
    """`vectors` times its transpose is near a Gram matrix."""

    keys: Keys
    counts: Indices
    vectors: Floats


def pools_of(
    shards: Sequence[Shard],
    changed: Collection[Shard],
    earlier: Sequence[Pool],
    numbering: Numbering,
    counts: Indices,
    recipe: Recipe,
    threads: Executor,
) -> tuple[Sequence[Pool], Sequence[Pool]]:
    """The pools to serve, and the groups' own if those are not they."""
    pools = []
    for number, group in enumerate(groups_of(len(shards))):
        members = shards[group.start : group.stop]
        is_due = any(shard in changed for shard in members)
        pools.append(_of_shards(members, numbering, recipe, threads) if is_due else earlier[number])
    live = [pool for pool in pools if len(pool.power)]
    if len(live) < 2:
        return pools, []
    covered = sum(counts.take(numbering.positions(pool.slots)).sum() for pool in live)
    if covered < SHARED_ROWS * len(live) * counts.sum():
        return pools, []
    factors = [_Factor(pool.keys, pool.counts, pool.vectors[:-1]) for pool in live]
    weights = torch.from_numpy(np.concatenate([pool.power for pool in live])).sqrt()[:, None]
    dimensions = max(len(pool.power) for pool in live)
    return [_pooled(factors, weights, dimensions, numbering, recipe, threads)], pools


def _of_shards(
    shards: Sequence[Shard], numbering: Numbering, recipe: Recipe, threads: Executor
) -> Pool:
    factors, in_order = [], 0
    for shard in shards:
        if "items" in (arrays := shard.open()):
            trained = arrays["trained_counts"] > 0
            counts = arrays["trained_counts"][trained].astype(np.int64)
            factors.append(_Factor(shard.keys[trained], counts, arrays["items"]))
            in_order += int(arrays["taste_in_order"][0])
    if not factors:
        return NO_POOL
    dimensions = DIMENSIONS if 2 * in_order > len(factors) else WIDE_DIMENSIONS
    return _pooled(factors, None, dimensions, numbering, recipe, threads)


def _pooled(
    factors: list[_Factor],
    weights: torch.Tensor | None,
    dimensions: int,
    numbering: Numbering,
    recipe: Recipe,
    threads: Executor,
) -> Pool:
    """As `pooling.pool` does, but at a cost that follows the rows which the factors have.

    Factors that are pools have a weight for each column, and have lost their diagonal already.
    """
    positions, items = ranked(numbering.positions_of(np.concatenate([f.keys for f in factors])))
    placed = np.split(items, np.cumsum([len(factor.keys) for factor in factors[:-1]], dtype=int))
    counts = np.bincount(items, np.concatenate([f.counts for f in factors])).astype(np.int64)
    most_items = np.clip(ITEMS_IN_ALL // len(groups_of(recipe.shards)), *ITEMS_A_POOL)
    chosen = stable_order(-counts)[:most_items]
    row_of = np.full(len(counts), len(chosen))
    row_of[chosen] = np.arange(len(chosen))
    counts = counts[chosen]
    scale = ((counts + 1.0) ** -ITEM_DAMPING).astype(np.float32)
    strips = [Strip(f.vectors, row_of.take(own)) for f, own in zip(factors, placed, strict=True)]

    searched = _items_searched(counts, sum(f.vectors.shape[1] for f in factors), dimensions)
    power, vectors = leading_eigenpairs(
        strips, scale, weights, searched, dimensions, recipe.seed, threads
    )
    # A vector of an item that too few people have would tell of their other items.
    vectors[:-1] *= ((counts >= recipe.min_link_users) / scale)[:, None]
    keys = numbering.keys[positions[chosen]]
    arrays: Arrays = {"keys": keys, "counts": counts, "vectors": vectors, "power": power}
    return Pool.read(arrays, numbering)


def _items_searched(counts: Indices, width: int, dimensions: int) -> int:
    items = NARROW_SEARCHED_CELLS // width
    if dimensions > DIMENSIONS:
        well_known = np.count_nonzero(counts >= USERS_WORTH_SEARCHING)
        items = int(np.clip(well_known, SEARCHED_CELLS // width, MOST_SEARCHED_CELLS // width))
    return min(max(items, MIN_SEARCHED_ITEMS), len(counts))
