"""What every kind of sub-model provides."""

from abc import ABC, abstractmethod
from itertools import compress
from typing import Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray

from app.core.probes import held_out, probe_users
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows

Weights = dict[str, torch.Tensor]


class Model(Protocol):
    """Inductive: a history's score for item j is `embed(history) · weights["items"][j]`."""

    def train(self, liked: Rows, recipe: Recipe) -> Weights:
        """Train fresh weights on one shard's liked rows, of which there is at least one.

        The result is on the CPU and holds nothing per user. `trained_counts` has each item's users,
        less what probes hold out, and `items` has a float32 row for each item where that is not 0.
        """

    def held_out(self, liked: Rows, users: Indices, recipe: Recipe) -> NDArray[np.bool_]:
        """Parallel to `liked.indices`: what `train` would not see if these were its probes."""

    def embed(self, weights: Weights, indices: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        """Turn B histories into B user vectors; an empty history gives zeros.

        History b is `indices[offsets[b]:offsets[b + 1]]`, positions in `weights["items"]`.
        """


class PairModel(ABC):
    """A model that knows only which users have which items."""

    @abstractmethod
    def fit(self, rows: Rows, seed: int, device: str) -> Weights:
        """The result has `items`, with one row for each of `rows.item_ids`."""

    def following(self, recipe: Recipe) -> Self:
        """With the settings that depend on the recipe."""
        return self

    def held_out(self, liked: Rows, users: Indices, recipe: Recipe) -> NDArray[np.bool_]:
        return held_out(liked, users, recipe.seed)

    def train(self, liked: Rows, recipe: Recipe) -> Weights:
        keep = ~self.held_out(liked, probe_users(liked, recipe), recipe)
        counts = np.bincount(liked.indices[keep], minlength=len(liked.item_ids))
        trained = _kept(liked, keep, counts > 0)
        weights = self.following(recipe).fit(trained, recipe.seed, recipe.trains_on)
        return weights | {"trained_counts": torch.from_numpy(counts)}


class Shards(Protocol):
    """A release's sub-models, as what adds them up sees them. `Ensemble` explains the fields."""

    live_shards: tuple[int, ...]
    trained_counts: Indices
    local: NDArray[np.int32]

    def item_vectors(self, shard: int) -> torch.Tensor: ...


def _kept(rows: Rows, keep: NDArray[np.bool_], items_left: NDArray[np.bool_]) -> Rows:
    """`rows.select(keep)` without its sorting, given that every user keeps an interaction."""
    kept_before = np.concatenate([[0], np.cumsum(keep)])
    item_ids = tuple(compress(rows.item_ids, items_left.tolist()))
    renumbered = np.cumsum(items_left) - 1
    return Rows(rows.user_ids, item_ids, kept_before[rows.indptr], renumbered[rows.indices[keep]])
