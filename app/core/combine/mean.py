"""The plain mean of the sub-models' scores: the baseline, and the answer to too little data."""

import torch

from app.core.combine.base import Sample, Scorer
from app.core.ensemble import Ensemble
from app.core.models.base import Weights


class Mean:
    def fit(self, ensemble: Ensemble, sample: Sample, seed: int) -> Weights:
        return {}

    def scorer(self, ensemble: Ensemble, weights: Weights) -> Scorer:
        equal = torch.ones(1, len(ensemble.sub_models)) / max(len(ensemble.live_shards), 1)
        return lambda history: ensemble.weighted_scores(history, equal)[0].numpy()
