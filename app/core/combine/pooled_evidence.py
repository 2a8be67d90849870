"""Features from `svd` sub-models: their pooled item vectors, and their links."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import pad

from app.core.combine.evidence import Shortlist, best_items, pick
from app.core.combine.link_index import LinkIndex
from app.core.ensemble import Ensemble, Histories
from app.core.events import Floats
from app.core.models.base import Weights
from app.core.models.pooling import item_scale, shrinkage

BROAD_DIMENSIONS = 12
SCORE_FLOOR = 0.2
LINK_FLOOR = 0.05
LINK_RETRIEVAL_WEIGHT = 2.0
# Only decides among items that nothing else speaks for.
POPULARITY_RETRIEVAL_WEIGHT = 1e-3
TINY = 1e-12


class PooledEvidence:
    """Features, in the order of `prior`:

    - the ridge score over all pooled dimensions, which carries dense data;
    - the same over the first few, which is all that thin data supports;
    - the cosine of the history and the item, which is fair to rare items;
    - the links' strength, which carries sparse data;
    - log popularity.
    """

    prior = (1.0, 0.5, 0.5, 0.7, 0.0)

    def __init__(self, ensemble: Ensemble, pooled: Weights) -> None:
        self._pooled_items, power = pooled["items"].numpy(), pooled["power"]
        self._shrinkage = shrinkage(power).numpy()
        scale = item_scale(ensemble, self._pooled_items)
        # The items outside the pool share a last vector, of zeros.
        self._vector_of = np.full(len(ensemble.item_ids), len(self._pooled_items))
        self._vector_of[self._pooled_items] = np.arange(len(self._pooled_items))
        self._history_vectors = pad(pooled["vectors"] * scale, (0, 0, 0, 1))
        vectors = pad(pooled["vectors"] / scale, (0, 0, 0, 1))
        self._columns = vectors.T.contiguous()
        self._broad_vectors = vectors[:, :BROAD_DIMENSIONS].contiguous().numpy()
        self._lengths = torch.linalg.vector_norm(vectors, dim=1).clamp(min=TINY).numpy()
        self._log_counts = np.log1p(ensemble.trained_counts).astype(np.float32)
        relative_popularity = self._log_counts * _inverse_top(self._log_counts)
        self._tie_break = POPULARITY_RETRIEVAL_WEIGHT * relative_popularity
        linked = [s for s, sub in enumerate(ensemble.sub_models) if "link_targets" in sub.weights]
        self._links = LinkIndex(ensemble, linked) if linked else None

    def shortlist(self, histories: Histories) -> Shortlist:
        """Every request runs this, where the number of calls costs more than their size."""
        seen, owners = self._vector_of[histories.items], histories.owners
        # The kernel itself, whose wrapper takes longer to check one history than it does to sum it.
        users = torch.embedding_bag(
            self._history_vectors, torch.from_numpy(seen), torch.from_numpy(histories.offsets[:-1])
        )[0]
        tastes = users.numpy()
        tastes *= self._shrinkage
        ridge = users.mm(self._columns).numpy()
        ridge[owners, seen] = 0
        ridge *= _inverse_top(ridge)
        retrieval = self._over_catalogue(ridge) + self._tie_break
        links = self._links.scores(histories) if self._links else None
        if links is not None:
            links[owners, histories.items] = 0
            retrieval += links * (LINK_RETRIEVAL_WEIGHT * _inverse_top(links))
        items = best_items(retrieval, histories)

        vectors = self._vector_of[items]
        features = np.empty((len(items), len(self.prior), items.shape[1]), np.float32)
        whole, broad, cosine, linked, popularity = features.transpose(1, 0, 2)
        whole[:] = pick(ridge, vectors)
        broad_vectors = self._broad_vectors.take(vectors, axis=0)
        np.einsum("hd,hpd->hp", tastes[:, :BROAD_DIMENSIONS], broad_vectors, out=broad)
        np.divide(whole, self._lengths[vectors], out=cosine)
        linked[:] = 0 if links is None else pick(links, items)
        features[:, 1:4] *= _inverse_top(features[:, 1:4])
        # With no other sign, a negative coefficient would put the less popular items first.
        has_sign = np.maximum.reduce(np.maximum(whole, linked), -1, keepdims=True) > 0
        np.multiply(self._log_counts[items], has_sign, out=popularity)
        np.log(np.maximum(features[:, :2], 0) + SCORE_FLOOR, out=features[:, :2])
        np.maximum(cosine, -1, out=cosine)
        np.log(linked + LINK_FLOOR, out=linked)
        return Shortlist(retrieval, items, features)

    def _over_catalogue(self, pooled_scores: Floats) -> Floats:
        if len(self._pooled_items) == len(self._vector_of):
            return pooled_scores[:, :-1]
        return pooled_scores.take(self._vector_of, axis=1, mode="clip")


def _inverse_top(scores: Floats) -> Floats:
    """What scales each row's best to 1, or a row with no positive score to 0."""
    top: Any = np.maximum.reduce(scores, -1, keepdims=True)
    inverse: Floats = (top > TINY) / np.maximum(top, TINY)
    return inverse
