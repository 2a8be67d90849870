"""What every combiner provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from app.core.ensemble import Ensemble, Histories
from app.core.models.base import Weights
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows

# One history that is not empty -> a finite score for each item of the catalogue. Histories
# are scored one at a time, because a matrix product's bits change with the size of the batch.
Scorer = Callable[[Histories], NDArray[np.float32]]
# The same from any profile, its own shard, and whether seen items may be listed. The caller must
# not change the result.
ProfileScorer = Callable[[Profile, int, bool], NDArray[np.float32]]


@dataclass(frozen=True)
class Sample:
    """The probe users, at least one. Each has something in both parts."""

    seen: Histories
    held_out: Histories


class Probes(NamedTuple):
    """The probe users' full histories, and the shard of each of `rows.user_ids`."""

    rows: Rows
    shards: Indices


class Combiner(Protocol):
    def fit(self, ensemble: Ensemble, probes: Probes, recipe: Recipe) -> Weights: ...

    def scorer(self, ensemble: Ensemble, weights: Weights, recipe: Recipe) -> ProfileScorer:
        """Prepare to serve weights that `fit` gave. The result is called from many threads."""


class PairCombiner(Protocol):
    """One that knows only which items a user has. `OverPairs` makes a `Combiner` of it."""

    def fit(self, ensemble: Ensemble, sample: Sample, seed: int) -> Weights:
        """Learn to find the held-out items from the seen ones. No weights stands for the mean."""

    def scorer(self, ensemble: Ensemble, weights: Weights) -> Scorer:
        """Prepare to serve weights that `fit` gave. The result is called from many threads."""
