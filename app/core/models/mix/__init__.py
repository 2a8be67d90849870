"""`mix`: several sums over users, which the logistic combiner weighs. A signal is one part."""

import numpy as np
import torch
from numpy.typing import NDArray

from app.core.models.base import Weights
from app.core.models.mix.links import Links
from app.core.models.mix.part import Counted, Part
from app.core.models.mix.taste import Taste
from app.core.models.mix.timeline import Timeline
from app.core.models.mix.transitions import Transitions
from app.core.models.mix.trend import Trend
from app.core.models.svd import Svd
from app.core.probes import probe_users
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows

PARTS: dict[str, Part] = {
    "taste": Taste(),
    "links": Links(),
    "transitions": Transitions(),
    "trend": Trend(),
}


class Mix:
    def train(self, liked: Rows, recipe: Recipe) -> Weights:
        timeline = Timeline.of(liked, recipe)
        shard = Counted(timeline, timeline.take(~timeline.held_out(probe_users(liked, recipe))))
        counts = np.bincount(shard.trained.latest_of_pairs.items, minlength=len(liked.item_ids))
        weights = {"trained_counts": torch.from_numpy(counts)}
        for part in PARTS.values():
            weights |= part.count(shard, recipe)
        return weights

    def held_out(self, liked: Rows, users: Indices, recipe: Recipe) -> NDArray[np.bool_]:
        if not liked.interactions:
            return np.zeros(0, np.bool_)
        timeline, width = Timeline.of(liked, recipe), len(liked.item_ids)
        trained = timeline.take(~timeline.held_out(users))
        cells = liked.row_users * width + liked.indices
        return ~np.isin(cells, trained.users * width + trained.items)

    def embed(self, weights: Weights, indices: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        """The other combiners see its taste alone."""
        return Svd().embed(weights, indices, offsets)
