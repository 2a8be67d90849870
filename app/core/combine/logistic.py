"""Logistic regression over the sub-models' scores, which reorders a shortlist for each history."""

from dataclasses import dataclass

import numpy as np
import torch

from app.core.combine.base import Sample, Scorer
from app.core.combine.evidence import SEEN, Evidence, pick, squashed
from app.core.combine.pooled_evidence import PooledEvidence
from app.core.combine.regression import fit_coefficients
from app.core.combine.shard_evidence import ShardEvidence
from app.core.ensemble import Ensemble, Histories
from app.core.events import Floats
from app.core.models.base import Weights
from app.core.models.pooling import pool

CELLS_A_BLOCK = 1_000_000


@dataclass(frozen=True)
class Logistic:
    # Whether the sub-models' item vectors are factors of Gram matrices, which add up.
    pooled: bool = False

    def fit(self, ensemble: Ensemble, sample: Sample, seed: int) -> Weights:
        weights = pool(ensemble, seed) if self.pooled else {}
        if weights and not len(weights["power"]):
            return {}
        evidence = self._evidence(ensemble, weights)
        block = max(CELLS_A_BLOCK // len(ensemble.item_ids), 1)
        blocks = [
            _examples(evidence, sample, start, start + block)
            for start in range(0, len(sample.seen), block)
        ]
        features, chosen, available = map(torch.cat, zip(*blocks, strict=True))
        prior = torch.tensor(evidence.prior)
        return weights | {"coefficients": fit_coefficients(features, chosen, available, prior)}

    def scorer(self, ensemble: Ensemble, weights: Weights) -> Scorer:
        evidence = self._evidence(ensemble, weights)
        coefficients = weights["coefficients"].numpy()[:, None]

        def score(history: Histories) -> Floats:
            """Between 0 and 1 on the shortlist. The rest follow, from 0 down, by retrieval."""
            shortlist = evidence.shortlist(history)
            scores: Floats = shortlist.retrieval[0]
            items = shortlist.items[0]
            logits = np.add.reduce(coefficients * shortlist.features[0])
            scores -= scores[items[-1]] if len(items) < len(scores) else 0
            scores[items] = squashed(logits)
            return scores

        return score

    def _evidence(self, ensemble: Ensemble, weights: Weights) -> Evidence:
        return PooledEvidence(ensemble, weights) if self.pooled else ShardEvidence(ensemble)


def _examples(
    evidence: Evidence, sample: Sample, start: int, stop: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Some probe users' shortlists: the features, the held-out places, and the unseen places."""
    held_out = sample.held_out.part(start, stop)
    shortlist = evidence.shortlist(sample.seen.part(start, stop))
    # Between one vote a user, as in the metrics, and one vote an interaction, which is less noisy.
    votes = np.zeros(shortlist.retrieval.shape, np.float32)
    votes[held_out.owners, held_out.items] = np.diff(held_out.offsets)[held_out.owners] ** -0.5
    return (
        torch.from_numpy(shortlist.features),
        torch.from_numpy(pick(votes, shortlist.items)),
        torch.from_numpy(pick(shortlist.retrieval, shortlist.items) > SEEN),
    )
