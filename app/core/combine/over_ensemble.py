"""Serving from the sub-models themselves, as every recipe does that has no index."""

from collections.abc import Iterator, Sequence

import numpy as np

from app.core.combine import make_scorer
from app.core.ensemble import NO_SHARD, Ensemble
from app.core.events import Floats
from app.core.models.base import Weights
from app.core.profile import Profile
from app.core.ranking import Asked
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.scores import Scores


class OverEnsemble:
    def __init__(self, ensemble: Ensemble, weights: Weights, recipe: Recipe) -> None:
        self.items = ensemble
        self._score = make_scorer(ensemble, weights, recipe)

    def personal(self, asked: Sequence[Asked]) -> Iterator[Scores]:
        """One by one, as each spans the catalogue."""
        return (self._personal(each.profile, each.shard, each.include_seen) for each in asked)

    def trending(self) -> Scores:
        """These models know no time."""
        return Scores.of_all(self.items.popularity)

    def similar(self, item: int) -> Scores:
        return Scores.of_all(self.items.cosines(np.array([item]), np.arange(len(self.items)))[0])

    def support(self, profile: Profile, items: Indices) -> Floats:
        support = self.items.cosines(profile.items, items)
        support *= profile.items[:, None] != items
        return support

    def _personal(self, profile: Profile, shard: int | None, include_seen: bool) -> Scores:
        own = shard if shard is not None and shard in self.items.live_shards else NO_SHARD
        return Scores.of_all(self._score(profile, own, include_seen))
