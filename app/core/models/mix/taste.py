"""The low-rank Gram matrix of `svd`, which carries dense data."""

import numpy as np
import torch

from app.core.events import Floats
from app.core.models.base import Shards, Weights
from app.core.models.mix.part import TINY, Counted, Describe, Earlier, Feature, Situation, recency
from app.core.models.pooling import DIMENSIONS, item_scale, pool, shrinkage
from app.core.models.svd import RANK_IN_ALL, Svd
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows

# With no order to go by, taste carries the ranking, and is worth more dimensions.
WIDE_RANK_IN_ALL = 1280
WIDE_DIMENSIONS = 144
RATES = np.array([0, 1 / 3, 0], np.float32)
# Thin data supports only the leading dimensions.
BROAD_DIMENSIONS = (12, 36)
# Only the most popular items are sought by taste. Links find the others.
ITEMS_SOUGHT = 4096
# For each situation. Within a visit, transitions find most of the shortlist.
SOUGHT_DIMENSIONS = (96, 32, 96)


class Taste:
    features = (
        Feature("ridge", (0.7, 0.8, 0.35), floor=0.2),
        Feature("ridge of the last few", (0, 0.2, 0), floor=0.2),
        Feature("likeness", (0.3, 0, 0), floor=0.05),
        Feature("ridge in 12 dimensions", (0.35, 0, 0.35), floor=0.2),
        Feature("ridge in 36 dimensions", (0.55, 0, 0.15), floor=0.2),
        Feature("cosine", (0.6, 0.4, 0)),
        Feature("cosine of the last few", (0, 0.2, 0)),
    )

    def count(self, shard: Counted, recipe: Recipe) -> Weights:
        pairs = shard.trained.latest_of_pairs
        ids = pairs.rows.user_ids, pairs.rows.item_ids
        values = None
        if (pairs.weights != 1).any():
            values = torch.from_numpy(pairs.weights[np.lexsort((pairs.items, pairs.users))])
        generator = torch.Generator().manual_seed(recipe.seed)
        rows = Rows.from_codes(*ids, pairs.users, pairs.items)
        in_order = bool(2 * pairs.has_order.sum() > len(rows.user_ids))
        svd = Svd(recipe.shards, RANK_IN_ALL if in_order else WIDE_RANK_IN_ALL)
        weights = svd.factorise(rows, generator, values)
        # An eigenvector's sign differs between processors, and would change pooling's random start.
        weights["items"] *= torch.where(weights["items"].pow(3).sum(0) < 0, -1, 1)
        return weights | {"taste_in_order": torch.tensor([in_order])}

    def merge(self, shards: Shards, recipe: Recipe, earlier: Earlier | None) -> Weights:
        votes = [bool(shards.weights(shard)["taste_in_order"]) for shard in shards.live_shards]
        in_order = 2 * sum(votes) > len(votes)
        pooled = pool(shards, recipe.seed, DIMENSIONS if in_order else WIDE_DIMENSIONS)
        # A vector of an item that too few people have would tell of their other items.
        rare = shards.trained_counts[pooled["items"].numpy()] < recipe.min_link_users
        pooled["vectors"][torch.from_numpy(rare)] = 0
        return {f"taste_{name}": tensor for name, tensor in pooled.items()}

    def signal(self, shards: Shards, merged: Weights, fitting: bool) -> "_Signal | None":
        return _Signal(shards, merged) if len(merged["taste_power"]) else None


class _Signal:
    def __init__(self, shards: Shards, merged: Weights) -> None:
        pooled, vectors = merged["taste_items"].numpy(), merged["taste_vectors"]
        # The items outside the pool share a last vector, of zeros.
        self._vector_of = np.full(len(shards.item_ids), len(pooled))
        self._vector_of[pooled] = np.arange(len(pooled))
        scale = item_scale(shards, pooled)
        kept = shrinkage(merged["taste_power"])
        self._of_histories = np.pad((vectors * scale * kept).numpy(), ((0, 1), (0, 0)))
        self._of_targets = np.pad((vectors / scale).numpy(), ((0, 1), (0, 0)))
        self._inverse_lengths = 1 / np.linalg.norm(self._of_targets, axis=1).clip(min=TINY)
        # Likeness is a sum of cosines, in which a rare item says as much as a popular one.
        squares = np.einsum("id,id,d->i", self._of_targets, self._of_targets, kept.numpy())
        self._target_to_unit = (squares > 0) / np.sqrt(squares).clip(min=TINY)
        self._history_to_unit = self._target_to_unit * np.append(scale.numpy() ** -2, 0).astype("f")
        popular = np.sort(np.argsort(-shards.trained_counts[pooled], kind="stable")[:ITEMS_SOUGHT])
        self._sought = pooled[popular]
        self._sought_columns = np.ascontiguousarray(self._of_targets[popular].T)
        # A slice spares the picking where every item is sought.
        self._sought_items = self._sought if len(popular) < len(shards.item_ids) else slice(None)
        self._sought_at = np.full(len(shards.item_ids), len(popular))
        self._sought_at[self._sought] = np.arange(len(popular))
        widths = np.array([vectors.shape[1]] * 3 + list(BROAD_DIMENSIONS))
        self._in_use = (np.arange(vectors.shape[1]) < widths[:, None]).astype(np.float32)

    def read(self, profile: Profile, situation: Situation, retrieval: Floats) -> Describe:
        own = self._vector_of[profile.items]
        faded = recency(profile, slice(None), RATES)
        faded[2] *= self._history_to_unit[own]
        tastes = faded @ self._of_histories.take(own, axis=0)
        width = SOUGHT_DIMENSIONS[situation]
        found = (
            tastes[int(situation == Situation.IN_A_VISIT), :width] @ self._sought_columns[:width]
        )
        unseen = np.append(found, found[:1])
        unseen[self._sought_at[profile.seen]] = 0
        if (best := unseen[:-1].max()) > TINY:
            retrieval[self._sought_items] += found / best

        def describe(items: Indices, place_of: Indices) -> Floats:
            rows = self._vector_of[items]
            views = tastes.take((0, 1, 2, 0, 0), axis=0) * self._in_use
            ridge = views @ self._of_targets.take(rows, axis=0).T
            ridge[2] *= self._target_to_unit[rows]
            return np.concatenate([ridge, ridge[:2] * self._inverse_lengths[rows]])

        return describe
