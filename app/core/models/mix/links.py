"""Pairs in one history: what a low rank cannot hold when data is sparse."""

import numpy as np

from app.core.events import Floats
from app.core.models.base import Shards, Weights
from app.core.models.links import is_sparse, ranges
from app.core.models.mix.pair_table import Pairs, Table, count_pairs, merge_tables, table_in
from app.core.models.mix.part import Counted, Describe, Earlier, Feature, Situation, recency
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices

NAME = "link"
# An item links to its nearest in the history, as many as the shard can afford.
WINDOWS = (256, 128, 64, 32, 16, 8, 4)
PAIRS_A_SHARD = 4_000_000
PAIRS_IN_ALL = 64_000_000
KEPT = 512
# The latest items are read, and of equally late ones the rarest, which say the most.
ITEMS_READ = 100
HOP_SOURCES = 20
RATES = np.array([0, 1 / 2], np.float32)


class Links:
    """A user with n items adds 1 / n to each of their pairs, and 1 to the pair's count of users.

    Data sets differ in how much a long history or a popular item says, so there are several scales.
    Raised to a power, a link that several people share counts for more than as many single ones.
    """

    features = (
        Feature("of the whole history", (0.6, 0.2, 0.4), floor=0.05),
        Feature("of the last few", (0, 0.1, 0), floor=0.05),
        Feature("shared", (0.8, 0.3, 0.5), floor=0.05),
        Feature("by users", (0.1, 0, 0.1), floor=0.05),
        Feature("second hop", (0, 0.5, 0), floor=0.05),
    )

    def count(self, shard: Counted, recipe: Recipe) -> Weights:
        pairs = shard.trained.latest_of_pairs
        items, lengths = len(pairs.rows.item_ids), pairs.lengths[pairs.users]
        if not is_sparse(len(pairs.lengths), items, len(lengths)) or lengths.max() < 2:
            return {}
        budget = min(PAIRS_A_SHARD, PAIRS_IN_ALL // recipe.shards)
        fitting = (w for w in WINDOWS if np.minimum(lengths - 1, w).sum() <= budget)
        partners = np.minimum(lengths - 1, next(fitting, WINDOWS[-1]))
        # The window has the item in its middle, and wraps round at the ends of the history.
        first = np.arange(len(lengths)).repeat(partners)
        step = ranges(-(partners // 2), partners)
        step += step >= 0
        start, length = (pairs.ends[pairs.users] - lengths).take(first), lengths.take(first)
        second = start + (first - start + step) % length
        # 1 / length, scaled up by the share of the pairs that the window leaves out.
        strength = ((lengths - 1) / lengths / partners.clip(min=1)).astype(np.float32)
        return count_pairs(
            pairs.items.take(first),
            pairs.items.take(second),
            strength.take(first) * pairs.weights.take(second),
            items,
            pairs.users.take(first),
        ).stored(NAME)

    def merge(self, shards: Shards, recipe: Recipe, earlier: Earlier | None) -> Weights:
        return merge_tables(NAME, shards, KEPT, recipe.min_link_users, earlier)

    def signal(self, shards: Shards, merged: Weights, fitting: bool) -> "_Signal | None":
        table = table_in(merged, NAME)
        return _Signal(table, shards.trained_counts) if table else None


class _Signal:
    def __init__(self, table: Table, counts: Indices) -> None:
        self._table = table
        self._damping = ((counts + 1) ** -0.5).astype(np.float32)

    def read(self, profile: Profile, situation: Situation, retrieval: Floats) -> Describe:
        damping = self._damping[profile.items]
        chosen = np.lexsort((-damping, profile.places))[:ITEMS_READ]
        pairs = Pairs(self._table, profile.items[chosen])
        rarity = damping[chosen]
        whole, late = recency(profile, chosen, RATES) * rarity
        in_a_visit = situation == Situation.IN_A_VISIT
        # For a link of one user, that is 1 / √n.
        middle = np.sqrt(pairs.strengths * pairs.sums[1])
        pairs.retrieve(retrieval, pairs.of_sources(whole) * middle, profile.seen, 1)
        scores = pairs.of_sources(late if in_a_visit else whole * rarity) * pairs.strengths
        totals = pairs.retrieve(retrieval, scores, profile.seen, 1)
        further = self._second_hop(pairs, totals, profile, retrieval) if in_a_visit else None

        def describe(items: Indices, place_of: Indices) -> Floats:
            strengths, users = pairs.to_shortlist(place_of, len(items))
            sums = [(whole * rarity) @ strengths, late @ strengths]
            for column in (np.sqrt(strengths * users), users):
                sums.append((whole * np.sqrt(rarity)) @ (column * np.sqrt(column)))
            return np.vstack([*sums, further(items, place_of) if further else 0 * sums[0]])

        return describe

    def _second_hop(
        self, first: Pairs, totals: Floats, profile: Profile, retrieval: Floats
    ) -> Describe:
        """A visit of a few clicks has few links, so its best targets lend theirs."""
        reached = np.unique(first.targets)
        strengths = totals[reached] * self._damping[reached]
        best = (-strengths).argsort(kind="stable")[:HOP_SOURCES]
        pairs = Pairs(self._table, reached[best])
        weights = strengths[best] * self._damping[reached[best]]
        scores = pairs.of_sources(weights) * pairs.strengths * self._damping.take(pairs.targets)
        pairs.retrieve(retrieval, scores, profile.seen, 0.5)
        return lambda items, place_of: (
            weights @ pairs.to_shortlist(place_of, len(items))[0] * self._damping[items]
        )
