"""From a history to a page of items."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import numpy as np

from app.core.combine import make_scorer
from app.core.ensemble import NO_SHARD, Ensemble
from app.core.events import FLAG_BITS, LATEST, UNORDERED, signed
from app.core.items import Items, Mask
from app.core.models.base import Weights
from app.core.profile import Profile, profile_of
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.scores import NO_ITEMS, Admits, Scores
from app.core.threads import one_thread

REASONS = 3
ITEMS_ASKED_FOR_REASONS = 100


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
    # Whether each of these positions in `Ranker.items` may be listed.
    admits: Admits | None = None


@dataclass(frozen=True)
class Ranking:
    item_ids: list[str]
    scores: list[float]
    personal: bool
    # In `Ranker.items`.
    positions: Indices = field(default_factory=lambda: NO_ITEMS, compare=False)


class Ranker:
    """Immutable. A history decides one order of the catalogue; a query filters and slices it."""

    def __init__(self, ensemble: Ensemble, combiner_weights: Weights, recipe: Recipe) -> None:
        one_thread()
        self.ensemble = ensemble
        self.items: Items = ensemble
        self.combiner_weights = combiner_weights
        self._recipe = recipe
        self._score = make_scorer(ensemble, combiner_weights, recipe)
        self._hidden = NO_ITEMS

    def hiding(self, item_ids: Iterable[str]) -> Self:
        """A view that never returns these items. In a history they still count."""
        view = copy(self)
        view._hidden = np.concatenate([self._hidden, self.items.locate(item_ids)])
        return view

    def rank(self, queries: Sequence[Query]) -> list[Ranking]:
        one_thread()
        return [self._rank(query) for query in queries]

    def similar(self, item_id: str, query: Query) -> Ranking:
        """Items like this one. The query's history only says what is seen."""
        one_thread()
        item = self.items.locate([item_id])
        if item[0] < 0:
            return self._page(Scores.of_all(self.ensemble.popularity), query, self._profile(query))
        scores = Scores.of_all(self.ensemble.likeness(int(item[0])))
        query = replace(query, exclude=[*query.exclude, item_id])
        return self._page(scores, query, self._profile(query), personal=True)

    def trending(self, query: Query) -> Ranking:
        """What is wanted now. The query's history only says what is seen."""
        scores = self._score(profile_of(NO_ITEMS, None, None), NO_SHARD, False)
        return self._page(Scores.of_all(scores), query, self._profile(query))

    def reasons(self, query: Query, positions: Indices) -> list[list[str]]:
        """For each item, those of the history that speak most for it, the strongest first."""
        one_thread()
        profile = self._profile(query)
        latest = profile.items[profile.places.argsort(kind="stable")[:ITEMS_ASKED_FOR_REASONS]]
        support = np.zeros((len(latest), len(positions)), np.float32)
        for row, item in zip(support, latest.tolist(), strict=True):
            row[:] = self.ensemble.likeness(item)[positions] * (positions != item)
        strongest = (-support).argsort(axis=0, kind="stable")[:REASONS]
        return [
            self.items.ids(latest[best[column[best] > 0]])
            for best, column in zip(strongest.T, support.T, strict=True)
        ]

    def _rank(self, query: Query) -> Ranking:
        profile = self._profile(query)
        shard = query.shard
        own = shard if shard is not None and shard in self.ensemble.live_shards else NO_SHARD
        scores = Scores.of_all(self._score(profile, own, query.include_seen))
        personal = len(profile.items) + len(profile.disliked) > 0
        return self._page(scores, query, profile, personal)

    def _page(
        self, scores: Scores, query: Query, profile: Profile, personal: bool = False
    ) -> Ranking:
        barred = np.concatenate(
            [self._hidden, profile.disliked if query.include_seen else profile.seen]
        )
        if query.exclude:
            barred = np.concatenate([barred, self.items.locate(query.exclude)])
        candidates = None if query.candidates is None else self.items.locate(query.candidates)

        def admits(items: Indices) -> Mask:
            allowed = ~np.isin(items, barred, kind="table")
            if candidates is not None:
                allowed &= np.isin(items, candidates, kind="table")
            return allowed & query.admits(items) if query.admits else allowed

        items, values = scores.best(query.offset + query.n, admits, self.items.counts)
        items, values = items[query.offset :], values[query.offset :]
        return Ranking(self.items.ids(items), values.tolist(), personal, items)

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
