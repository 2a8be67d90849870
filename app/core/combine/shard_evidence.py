"""Features that any kind of sub-model can give: the shards' scores of the whole catalogue."""

import numpy as np
import torch

from app.core.combine.evidence import Shortlist, best_items, pick
from app.core.ensemble import Ensemble, Histories
from app.core.events import Floats

OWN_SHARD_SHARE = 0.2


class ShardEvidence:
    """Features: all shards' score, the own shard's score, and log popularity."""

    prior = (0.7, 0.0, 0.0)

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble
        self._log_counts = np.log1p(ensemble.trained_counts).astype(np.float32)

    def shortlist(self, histories: Histories) -> Shortlist:
        ensemble = self._ensemble
        is_own = torch.from_numpy(histories.shards[:, None] == np.arange(len(ensemble.sub_models)))
        has_own = np.isin(histories.shards, ensemble.live_shards)[:, None]
        own = ensemble.weighted_scores(histories, is_own.float()).numpy()
        others = ensemble.weighted_scores(histories, (~is_own).float()).numpy()
        others = others / np.maximum(len(ensemble.live_shards) - has_own, 1).astype(np.float32)
        own = np.where(has_own, own, others)
        share = max(OWN_SHARD_SHARE, 1 / len(ensemble.live_shards))
        blend = share * own + (1 - share) * others

        retrieval = blend.copy()
        items = best_items(retrieval, histories)
        features = [_standardised(pick(scores, items)) for scores in (blend, own)]
        return Shortlist(retrieval, items, np.stack([*features, self._log_counts[items]], axis=1))


def _standardised(scores: Floats) -> Floats:
    """Kinds of sub-model score on unrelated scales, and so do long and short histories."""
    centred = scores - scores.mean(axis=1, keepdims=True)
    standardised: Floats = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)
    return standardised
