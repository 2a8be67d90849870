"""What every combiner provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from app.core.ensemble import Ensemble, Histories
from app.core.models.base import Weights

# One history that is not empty -> a finite score for each item of the catalogue. Histories
# are scored one at a time, because a matrix product's bits change with the size of the batch.
Scorer = Callable[[Histories], NDArray[np.float32]]


@dataclass(frozen=True)
class Sample:
    """The probe users, at least one. Each has something in both parts."""

    seen: Histories
    held_out: Histories


class Combiner(Protocol):
    def fit(self, ensemble: Ensemble, sample: Sample, seed: int) -> Weights:
        """Learn to find the held-out items from the seen ones. No weights stands for the mean."""

    def scorer(self, ensemble: Ensemble, weights: Weights) -> Scorer:
        """Prepare to serve weights that `fit` gave. The result is called from many threads."""
