"""The index of a release, from its shards. An earlier release only saves work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from app.core.hashing import NO_KEYS, Keys
from app.core.models.mix import links, transitions, trend
from app.core.models.mix.index.numbering import Numbering, distinct
from app.core.models.mix.index.pair_merge import PairMerge
from app.core.models.mix.index.row_sums import Cut
from app.core.models.mix.index.segment_merge import SegmentMerge, TakePiece
from app.core.models.mix.index.shard import NO_SHARD, Changes, Shard
from app.core.models.mix.index.table import SUMS
from app.core.models.mix.index.whole import NO_INDEX, TABLE, Index
from app.core.models.mix.taste_pools import pools_of
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.threads import computing, one_thread

# With more of the shards changed, comparing them costs more than it saves.
MOST_CHANGED_SHARE = 0.1
FEW_SHARDS = 4
# With more interactions gained or lost, most of the popular items must be summed again anyway.
MOST_MOVED_SHARE = 0.005
FEW_INTERACTIONS = 5_000
SHARDS_AT_ONCE = 64
# Of the pairs that a row keeps. An erasure uses up a few spare ones in each of its rows.
SPARE_SHARE = 0.25
# Each holds a batch of the shards' rows.
MOST_THREADS = 4


@dataclass(frozen=True)
class Merged:
    shards: Sequence[Shard]
    index: Index


def merge(
    shards: Sequence[Shard],
    recipe: Recipe,
    earlier: Merged | None = None,
    cores: int = 1,
    take: TakePiece = lambda *_: None,
) -> Index:
    """`earlier` is of the same recipe, and has the same objects for unchanged shards.

    `take` gets each segment that is built, while it is still in the processor's cache.
    """
    one_thread()
    tables = _tables_of(shards)
    before, changes = _changes(shards, tables, earlier)
    facts = trend.facts_of(shards) | tables
    both = before.numbering.including(_new_keys(before, changes))
    sums = _item_sums(shards, changes, facts, before, both)
    numbering = both
    if not (remains := sums[0] > 0).all():
        numbering = before.numbering.following(both.keys[remains])
        sums = sums.compress(remains, axis=1)
    segments = SegmentMerge(shards, changes, before, numbering, sums)
    spare = ceil(SPARE_SHARE * recipe.links_per_item)
    cut = Cut(recipe.links_per_item, recipe.min_link_users, spare=spare)
    changed, earlier_pools = {new for _, new in changes}, before.group_pools or before.pools
    cores = min(cores, MOST_THREADS)
    # Pooling has threads of its own, or its short steps would queue behind batches of segments.
    with computing(cores) as multipliers, computing(cores) as threads:
        pooling = threads.submit(
            pools_of, shards, changed, earlier_pools, numbering, sums[0], recipe, multipliers
        )
        for fact, width in tables.items():
            segments.add(PairMerge(fact.removeprefix(TABLE), width, cut, numbering), both)
        built = segments.built(threads, take)
        index = before.following(numbering, sums, *built, pooling.result(), facts)
    return replace(index, spares=segments.spares(index.starts))


def most_changes(shards: int) -> int:
    """With more of these shards changed, the index is merged from scratch."""
    return max(int(MOST_CHANGED_SHARE * shards), FEW_SHARDS)


def _changes(
    shards: Sequence[Shard], tables: dict[str, int], earlier: Merged | None
) -> tuple[Index, Changes]:
    """What to start from, and each shard that differs from it, as it was and as it is."""
    if earlier and _tables_of(earlier.shards) == tables:
        pairs = zip(earlier.shards, shards, strict=True)
        changes = [(old, new) for old, new in pairs if old is not new]
        if _are_few(changes, shards):
            return earlier.index, changes
    return NO_INDEX, [(NO_SHARD, shard) for shard in shards]


def _are_few(changes: Changes, shards: Sequence[Shard]) -> bool:
    moved = sum(abs(new.interactions - old.interactions) for old, new in changes)
    most_moved = max(MOST_MOVED_SHARE * sum(s.interactions for s in shards), FEW_INTERACTIONS)
    return len(changes) <= most_changes(len(shards)) and moved <= most_moved


def _tables_of(shards: Sequence[Shard]) -> dict[str, int]:
    widths = {}
    for name in (links.NAME, transitions.NAME):
        if holder := next((shard for shard in shards if shard.has_table(name)), None):
            widths[TABLE + name] = sum(f"{name}_{field}" in holder.sizes for field in SUMS)
    return widths


def _new_keys(before: Index, changes: Changes) -> Keys:
    added = NO_KEYS
    for start in range(0, len(changes), SHARDS_AT_ONCE):
        keys = np.concatenate([new.keys for _, new in changes[start : start + SHARDS_AT_ONCE]])
        added = distinct(np.concatenate([added, keys[before.numbering.find(keys) < 0]]))
    return added


def _item_sums(
    shards: Sequence[Shard], changes: Changes, facts: dict[str, int], before: Index, both: Numbering
) -> Indices:
    horizon = trend.horizon_of(facts)
    sums = np.zeros((1 + trend.rows_for(horizon), len(both.keys)), np.int64)
    if before is NO_INDEX or horizon != trend.horizon_of(before.facts):
        changes = [(NO_SHARD, shard) for shard in shards]
    elif both is before.numbering:
        sums[:] = before.sums
    else:
        sums[:, both.find(before.keys)] = before.sums
    for old, new in changes:
        for sign, shard in ((-1, old), (1, new)):
            if len(shard.keys):
                arrays = shard.open()
                own = np.vstack([arrays["counts"], *trend.faded(arrays, len(shard.keys), horizon)])
                sums[:, both.find(shard.keys)] += sign * own
    return sums
