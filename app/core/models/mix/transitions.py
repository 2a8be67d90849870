"""Pairs in order, fading with their distance: what comes next."""

import numpy as np

from app.core.events import Floats
from app.core.models.base import Shards, Weights
from app.core.models.links import ranges
from app.core.models.mix.pair_table import Pairs, Table, count_pairs, merge_tables, table_in
from app.core.models.mix.part import Counted, Describe, Earlier, Feature, Situation, recency
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices

NAME = "transition"
WINDOW = 8
KEPT = 512
LATEST_READ = 16
RATES = np.array([1 / 0.7, 1 / 3, 1 / 3, 1 / 10], np.float32)
RETRIEVAL_WEIGHTS = (0.0, 2.0, 0.5)


class Transitions:
    """A sum of roots favours an item that several of the latest events agree on."""

    features = (
        Feature("after the last", (0, 0.5, 0), floor=0.05),
        Feature("after the last few", (0, 0, 0), floor=0.05),
        Feature("agreed by the last few", (0, 1.0, 0), floor=0.05),
        Feature("agreed by the last many", (0, 0.3, 0.1), floor=0.05),
    )

    def count(self, shard: Counted, recipe: Recipe) -> Weights:
        events = shard.trained
        followers = events.remaining.clip(max=WINDOW) * events.in_order
        if not followers.any():
            return {}
        first = np.arange(len(followers)).repeat(followers)
        distance = ranges(np.ones_like(followers), followers)
        second = first + distance
        return count_pairs(
            events.items.take(first),
            events.items.take(second),
            np.divide(events.weights.take(second), distance, dtype=np.float32),
            len(events.rows.item_ids),
            events.users.take(first) if recipe.min_link_users > 1 else None,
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
        self._root_damping = np.sqrt(self._damping)

    def read(self, profile: Profile, situation: Situation, retrieval: Floats) -> Describe:
        latest = profile.places.argsort(kind="stable")[:LATEST_READ]
        sources = profile.items[latest]
        pairs, faded = Pairs(self._table, sources), recency(profile, latest, RATES)
        faded[:2] *= self._damping[sources]
        faded[2:] *= self._root_damping[sources]
        scores = np.sqrt(pairs.strengths) * self._root_damping.take(pairs.targets)
        scores *= pairs.of_sources(faded[2])
        pairs.retrieve(retrieval, scores, profile.seen, RETRIEVAL_WEIGHTS[situation])

        def describe(items: Indices, place_of: Indices) -> Floats:
            strengths = pairs.to_shortlist(place_of, len(items))[0] * self._damping[items]
            return np.concatenate([faded[:2] @ strengths, faded[2:] @ np.sqrt(strengths)])

        return describe
