"""The logistic combiner of `mix`, served: the features of a shortlist order it."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from app.core.arrays import Arrays
from app.core.combine.evidence import squashed
from app.core.combine.mixer import Mixer, Order, Shortlist
from app.core.events import Floats
from app.core.models.mix import transitions
from app.core.models.mix.index.whole import Index
from app.core.models.mix.part import Situation
from app.core.models.mix.reader import Reader
from app.core.models.mix.retrieval import TINY, Found, add, collected, retrieving, start
from app.core.models.mix.timeline import PAUSE
from app.core.models.mix.trend import now_in
from app.core.profile import NO_ITEMS, Profile
from app.core.ranking import Asked
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.scores import Admits, Scores, Standing
from app.core.selection import matches

# For each situation.
SHORTLISTS = (200, 100, 200)
# In log-odds, for the item that is most like a dislike. It is not learned: people go on to meet
# items like those that they disliked, so the data would speak for them.
DISLIKE_PENALTY = 3.0


class Mixing:
    def __init__(self, index: Index, root: Arrays, recipe: Recipe) -> None:
        self.items = index
        self._mixer = Mixer(Reader(index, recipe), None)
        self._coefficients = root["coefficients"]
        self._now = now_in(index)
        self._knows_order = transitions.NAME in index.tables
        # Now, while the old release still answers. Otherwise requests would queue behind it.
        for situation in Situation:
            self._mixer.standing(situation)

    def personal(self, asked: Sequence[Asked]) -> list[Scores]:
        """Between 0 and 1 on the shortlist. The rest follow, below 0, by retrieval."""
        orders = [self._order(each) for each in asked]
        shortlists = iter(self._mixer.shortlists([o for o in orders if len(o.profile.items)]))
        return [
            self._scored(order, next(shortlists))
            if len(order.profile.items)
            else self._without_likes(order.penalty)
            for order in orders
        ]

    def trending(self) -> Scores:
        return Scores.beside(self._for_strangers, NO_ITEMS, np.zeros(0, np.float32))

    def similar(self, item: int) -> Scores:
        with retrieving(len(self.items)) as retrieval:
            start(retrieval, own := np.array([item]))
            for signal in self._mixer.signals.values():
                signal.add_likeness(own, retrieval)
            found = collected(retrieval)
        return Scores.beside(self._mixer.standing(Situation.UNORDERED), *found)

    def support(self, profile: Profile, items: Indices) -> Floats:
        """Each part has the same say for an item, unless it says little for it."""
        total = np.zeros((len(profile.items), len(items)), np.float32)
        profile = self._as_read(profile)
        for signal in self._mixer.signals.values():
            if (support := signal.support(profile, items)) is not None:
                support *= profile.items[:, None] != items
                total += support / np.maximum(np.abs(support).max(axis=0), TINY)
        return total

    @cached_property
    def _for_strangers(self) -> Standing:
        counts, wanted = self.items.counts, self._mixer.wanted
        return Standing((counts / counts.max()).astype("f") if wanted is None else wanted, counts)

    def _order(self, asked: Asked) -> Order:
        profile = self._as_read(asked.profile)
        penalty = self._mixer.likeness_to_dislikes(profile) if len(profile.disliked) else None
        situation = _situation(profile, self._now)
        places = SHORTLISTS[situation]
        goes_deeper = asked.depth > places
        return Order(profile, situation, places, asked.include_seen, penalty, None, goes_deeper)

    def _without_likes(self, penalty: Found | None) -> Scores:
        if penalty is None:
            return self.trending()
        return Scores.beside(self._for_strangers, penalty.items, -penalty.values)

    def _scored(self, order: Order, shortlist: Shortlist) -> Scores:
        situation, penalty = order.situation, order.penalty
        logits = self._coefficients[situation, int(order.include_seen)] @ shortlist.features
        if penalty:
            penalised, columns = matches(penalty.items, shortlist.items)
            logits[columns] -= DISLIKE_PENALTY * penalty.values[penalised]
        scores = squashed(logits) if len(logits) else logits
        return Scores(shortlist.items, scores, then=partial(self._behind, shortlist, situation))

    def _as_read(self, profile: Profile) -> Profile:
        """Where no stored history has an order, a given one is not taken to have one either."""
        if profile.anonymous and not self._knows_order:
            return profile._replace(places=0 * profile.places, ordered=False)
        return profile

    def _behind(self, shortlist: Shortlist, situation: Situation, admits: Admits) -> Scores:
        standing, (items, values) = self._mixer.standing(situation), shortlist.candidates()
        ceiling = float(values.max(initial=0) + standing.values[standing.head[0]])
        with retrieving(len(self.items)) as retrieval:
            (kept,) = admits(items).nonzero()
            add(retrieval, items.take(kept), values.take(kept))
            add(retrieval, *shortlist.deeper(admits))
            items, values = collected(retrieval)
        return Scores.beside(standing, items, values.clip(max=ceiling), -2 * ceiling)


def _situation(profile: Profile, now: int | None) -> Situation:
    if now is not None and profile.last_dated is not None and now - profile.last_dated >= PAUSE:
        return Situation.RETURNING
    return Situation.IN_A_VISIT if profile.ordered else Situation.UNORDERED
