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
from app.core.threads import computing

PARTS: dict[str, Part] = {
    "taste": Taste(),
    "links": Links(),
    "transitions": Transitions(),
    "trend": Trend(),
}


class Mix:
    def train(self, liked: Rows, recipe: Recipe, cores: int = 1) -> Weights:
        events = Timeline.of(liked, recipe)
        shard = Counted(events, events.held_out(probe_users(liked, recipe)))
        arrays = {"keys": liked.item_keys}
        with computing(cores) as threads:
            each = threads.map if cores > 1 else map
            for counted in each(lambda part: part.count(shard, recipe, cores), PARTS.values()):
                arrays |= counted
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def held_out(self, liked: Rows, users: Indices, recipe: Recipe) -> NDArray[np.bool_]:
        if not liked.interactions:
            return np.zeros(0, np.bool_)
        events = Timeline.of(liked, recipe)
        cells = liked.row_users * len(liked.item_ids) + liked.indices
        return ~np.isin(cells, events.cells[~events.held_out(users)])

    def embed(self, weights: Weights, indices: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        """The other combiners see its taste alone."""
        return Svd().embed(weights, indices, offsets)
