"""What the logistic combiner weighs: a shortlist of items for a history, with their features."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from app.core.compiled import kernel
from app.core.ensemble import Histories
from app.core.events import Floats
from app.core.rows import Indices
from app.core.selection import best_columns

SHORTLIST = 200
SEEN = -1e30


@dataclass(frozen=True)
class Shortlist:
    retrieval: Floats  # histories × catalogue: a cheap score, SEEN for the history's own items
    items: Indices  # histories × places; holds seen items only if the catalogue runs out
    features: Floats  # histories × features × places


class Evidence(Protocol):
    @property
    def prior(self) -> tuple[float, ...]:
        """One coefficient a feature: where the fit starts, and what a small sample stays near."""

    def shortlist(self, histories: Histories) -> Shortlist: ...


def best_items(retrieval: Floats, histories: Histories) -> Indices:
    """Mark each history's own items in `retrieval`, and give the best of the rest, best first."""
    retrieval[histories.owners, histories.items] = SEEN
    return best_columns(retrieval, SHORTLIST)


def pick(scores: Floats, items: Indices) -> Floats:
    """Each history's scores of its own row of `items`."""
    if len(items) == 1:
        return scores.take(items)
    return scores[np.arange(len(items))[:, None], items]


def squashed(logits: Floats) -> Floats:
    """Into (0, 1), in place. Unlike a sigmoid, it does not round the best items into a tie."""
    _squash(logits, float(np.add.reduce(logits) / len(logits)))
    return logits


@kernel
def _squash(logits: Floats, mean: float) -> None:
    half, one = np.float32(0.5), np.float32(1)
    for at, logit in enumerate(logits):
        centred = logit - np.float32(mean)
        logits[at] = half + half * (centred / (one + abs(centred)))
