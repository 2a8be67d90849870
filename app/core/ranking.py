"""From a history to a page of items."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.core.combine import make_scorer
from app.core.ensemble import NO_SHARD, Ensemble
from app.core.events import FLAG_BITS, LATEST, UNORDERED, signed
from app.core.models.base import Weights
from app.core.profile import Profile, profile_of
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.selection import contenders
from app.core.threads import one_thread


@dataclass(frozen=True)
class Query:
    """`history` holds stored events in any order. `stamps` and `types` are parallel to it."""

    history: Sequence[str]
    shard: int | None
    n: int
    offset: int = 0
    exclude: Collection[str] = ()
    candidates: Sequence[str] | None = None
    stamps: Sequence[int] | None = None
    types: Sequence[str | None] | None = None
    # Items that come after the stored events, oldest first.
    following: Sequence[str] = ()
    include_seen: bool = False


@dataclass(frozen=True)
class Ranking:
    item_ids: list[str]
    scores: list[float]
    personal: bool


class Ranker:
    """Immutable. A history decides one order of the catalogue; a query filters and slices it."""

    def __init__(self, ensemble: Ensemble, combiner_weights: Weights, recipe: Recipe) -> None:
        one_thread()
        self.ensemble = ensemble
        self.combiner_weights = combiner_weights
        self._recipe = recipe
        self._score = make_scorer(ensemble, combiner_weights, recipe)
        self._hidden = np.zeros(len(ensemble.item_ids), np.bool_)

    def hiding(self, item_ids: Iterable[str]) -> Self:
        """A view that never returns these items. In a history they still count."""
        view = copy(self)
        view._hidden = self._hidden | self._mask(item_ids)
        return view

    def rank(self, queries: Sequence[Query]) -> list[Ranking]:
        one_thread()
        return [self._rank(query) for query in queries]

    def _rank(self, query: Query) -> Ranking:
        profile = self._profile(query)
        shard = query.shard
        own = shard if shard is not None and shard in self.ensemble.live_shards else NO_SHARD
        scores = self._score(profile, own, query.include_seen)
        barred = self._hidden.copy()
        barred[profile.disliked if query.include_seen else profile.seen] = True
        if query.candidates is not None:
            barred |= ~self._mask(query.candidates)
        if query.exclude:
            barred |= self._mask(query.exclude)
        page = self._best(scores, barred, query.offset + query.n)[query.offset :]
        item_ids = list(map(self.ensemble.item_ids.__getitem__, page.tolist()))
        return Ranking(
            item_ids, scores[page].tolist(), personal=len(profile.items) + len(profile.disliked) > 0
        )

    def _profile(self, query: Query) -> Profile:
        recipe, later = self._recipe, len(query.following)
        items = self.ensemble.locate(chain(query.history, query.following))
        stamps = weights = None
        if query.types and any(query.types):
            weights = np.array([*map(recipe.weight_of, query.types), *[1] * later], np.float32)
        if recipe.reads_events and (query.stamps or later):
            stamps = np.empty(len(items), np.int64)
            stamps[: len(query.history)] = query.stamps or UNORDERED << FLAG_BITS
            stamps[len(query.history) :] = (LATEST + np.arange(later)) << FLAG_BITS
            ones = np.ones(len(items), np.float32)
            weights = signed(ones if weights is None else weights, stamps, recipe)
        return profile_of(items, stamps, weights)

    def _best(self, scores: NDArray[np.float32], barred: NDArray[np.bool_], count: int) -> Indices:
        """The first `count` by score, then popularity, then id: a total order, so pages agree."""
        allowed_scores = scores.copy()
        allowed_scores[barred] = -np.inf
        items = contenders(allowed_scores[None], max(count, 1))
        items = items[~barred[items]]
        return items[np.lexsort((-self.ensemble.counts[items], -scores[items]))[:count]]

    def _mask(self, item_ids: Iterable[str]) -> NDArray[np.bool_]:
        """Which items of the catalogue are among these."""
        mask = np.zeros(len(self._hidden) + 1, np.bool_)  # position -1 lands on the last
        mask[self.ensemble.locate(item_ids)] = True
        return mask[:-1]
