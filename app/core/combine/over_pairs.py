"""Combiners that know only which items a user has, given probes and profiles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.core.combine.base import PairCombiner, Probes, ProfileScorer, Sample
from app.core.combine.evidence import SEEN
from app.core.combine.mean import Mean
from app.core.ensemble import Ensemble, Histories
from app.core.events import Floats
from app.core.models.base import Weights
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows


@dataclass(frozen=True)
class OverPairs:
    inner: PairCombiner

    def fit(self, ensemble: Ensemble, probes: Probes, recipe: Recipe) -> Weights:
        liked = probes.rows.liked(recipe)
        shard_of = dict(zip(probes.rows.user_ids, probes.shards.tolist(), strict=True))
        shards = np.array([shard_of[user] for user in liked.user_ids], np.int64)
        sample = _sample(ensemble, liked, shards, recipe)
        return self.inner.fit(ensemble, sample, recipe.seed) if len(sample.seen) else {}

    def scorer(self, ensemble: Ensemble, weights: Weights, recipe: Recipe) -> ProfileScorer:
        score_history = (self.inner if weights else Mean()).scorer(ensemble, weights)

        def score(profile: Profile, shard: int, include_seen: bool) -> Floats:
            items = profile.items
            if not len(items):
                return ensemble.popularity
            scores = score_history(Histories(items, np.array([0, len(items)]), np.array([shard])))
            # A combiner that has no score for seen items lists them right after its shortlist.
            return np.where(scores > SEEN / 2, scores, 0) if include_seen else scores

        return score


def _sample(ensemble: Ensemble, probes: Rows, probe_shards: Indices, recipe: Recipe) -> Sample:
    users, owners = len(probes.user_ids), probes.row_users
    items = ensemble.locate(probes.item_ids)[probes.indices]
    hidden = ensemble.model.held_out(probes, np.arange(users), recipe)
    parts = [~hidden & (items >= 0), hidden & (items >= 0)]
    usable = np.all([np.bincount(owners[part], minlength=users) > 0 for part in parts], axis=0)

    def histories(part: NDArray[np.bool_]) -> Histories:
        keep = part & usable[owners]
        lengths = np.bincount(owners[keep], minlength=users)[usable]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return Histories(items[keep], offsets, np.asarray(probe_shards, np.int64)[usable])

    return Sample(*map(histories, parts))
