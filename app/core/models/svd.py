"""Ridge regression from a history to the items, at low rank, by a randomised SVD.

X is the shard's users × items matrix. D and C are diagonal, and damp active users and popular
items. With D X C ≈ U σ Vᵀ, the item vectors are F = C⁻¹ V σ, and a history h scores

    h C² F diag(1 / (σ² + λ)) Fᵀ.

F Fᵀ approximates the Gram matrix Xᵀ D² X. Gram matrices add up over shards, which the logistic
combiner relies on.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch.nn.functional import embedding_bag

from app.core.models.base import PairModel, Weights
from app.core.models.links import count_links
from app.core.models.matrix import Matrix
from app.core.recipe import Recipe
from app.core.rows import Rows

USER_DAMPING = 0.4
ITEM_DAMPING = 0.25
RIDGE = 2.0  # λ, in mean squared row norms of D X C
# Shared out among the shards, so that the ensemble's size grows slowly with their number.
RANK_IN_ALL = 640
LINKS_IN_ALL = 16_000_000
MIN_RANK = 32
MAX_RANK = 96
OVERSAMPLING = 16
POWER_ITERATIONS = 3


@dataclass(frozen=True)
class Svd(PairModel):
    shards: int = 1
    rank_in_all: int = RANK_IN_ALL

    def following(self, recipe: Recipe) -> Self:
        return replace(self, shards=recipe.shards)

    def fit(self, rows: Rows, seed: int, device: str) -> Weights:
        generator = torch.Generator().manual_seed(seed)
        weights = self.factorise(rows, generator)
        return weights | count_links(rows, LINKS_IN_ALL // self.shards, generator)

    def factorise(
        self, rows: Rows, generator: torch.Generator, values: torch.Tensor | None = None
    ) -> Weights:
        """`values`, parallel to `rows.indices`, stand in for the ones of X."""
        rank = min(max(self.rank_in_all // self.shards, MIN_RANK), MAX_RANK)
        by_user = Matrix.from_rows(rows)
        by_item = by_user.transposed
        item_values = None if values is None else values[by_user.by_column]
        user_scale = by_user.lengths[:, None] ** -USER_DAMPING
        item_scale = (by_item.lengths[:, None] + 1) ** -ITEM_DAMPING

        width = min(rank + OVERSAMPLING, by_user.height, by_item.height)
        basis = torch.randn(by_user.height, width, generator=generator)
        for _ in range(POWER_ITERATIONS):
            items = by_item.times(user_scale * basis, item_values).mul_(item_scale**2)
            basis = torch.linalg.qr(user_scale * by_user.times(items, values)).Q
        items = by_item.times(user_scale * basis, item_values)
        scaled = items * item_scale
        power, rotation = torch.linalg.eigh((scaled.T @ scaled).double())
        power, rotation = power.flip(0)[:rank].float(), rotation.flip(1)[:, :rank].float()

        ridge = RIDGE * (user_scale**2 * (by_user @ item_scale**2)).mean()
        return {
            "items": items @ rotation,
            "history_scale": item_scale[:, 0] ** 2,
            "shrinkage": 1 / (power.clamp(min=0) + ridge),
        }

    def embed(self, weights: Weights, indices: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        summed = embedding_bag(
            indices,
            weights["items"],
            offsets,
            mode="sum",
            per_sample_weights=weights["history_scale"][indices],
            include_last_offset=True,
        )
        return summed * weights["shrinkage"]
