"""For `mix`: the parts pick a shortlist for a profile, and describe each of its items."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import cached_property, partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import torch

from app.core.arrays import Array
from app.core.events import Floats
from app.core.models.mix import PARTS, taste, trend
from app.core.models.mix.part import Batch, Counted, Feature, Histories, Situation, latest_of
from app.core.models.mix.reader import Answers, Reader, damping_of
from app.core.models.mix.retrieval import Found, collected, retrieving
from app.core.models.mix.shortlist import Dampings, Layout, Parts, Wanted, shortlists
from app.core.profile import NO_ITEMS, Profile, profiles_of
from app.core.rows import Indices
from app.core.scores import Admits, Standing

# They share one call of the kernel, and their features still fit the processor's cache.
USERS_A_BATCH = 128
# Fewer for several threads, which should end together.
USERS_A_THREAD = 32
# The latest seen items join the shortlist when they may be listed.
SEEN_PLACES = 30
# This many of the items that suit everyone are candidates, whatever the history.
STANDING_CANDIDATES = 512
# Only decides among items that nothing else speaks for.
POPULARITY_RETRIEVAL_WEIGHT = 1e-3

OWN = (
    Feature("retrieval", (1.0, 0, 0.7), floor=0.05),
    Feature("log popularity", (0, 0.1, 0.2), relative=False),
    Feature("log popularity by log length", (-0.1, 0, 0), relative=False),
)
REPEATS = tuple(
    Feature(name, (0, 0, 0), relative=False)
    for name in ("seen", "seen last", "seen lately", "log repeats")
)
REPEAT_RATES = np.array([[0], [1 / 0.7], [1 / 3]], np.float32)
NONE_FOUND = Found(NO_ITEMS, np.zeros(0, np.float32))


class Order(NamedTuple):
    """For a shortlist."""

    profile: Profile
    situation: Situation
    places: int
    include_seen: bool
    penalty: Found | None = None
    without: Answers | None = None
    # Its candidates will be asked for. Those of a batch would have to be found again.
    goes_deeper: bool = False


class Shortlist(NamedTuple):
    items: Indices
    # Features × items.
    features: Floats
    # Gives every item that the parts spoke for or against.
    candidates: Callable[[], Found]
    # Gives further items among those that are admitted, and what they gain.
    deeper: Callable[[Admits], tuple[Indices, Floats]]


class Mixer:
    def __init__(self, reader: Reader, probes: Counted | None) -> None:
        self._reader, self.catalogue = reader, len(reader.index)
        signals = dict.fromkeys(field.removeprefix("of_") for field in Parts._fields)
        signals |= {name: part.signal(reader, probes) for name, part in PARTS.items()}
        self.signals = {name: signal for name, signal in signals.items() if signal}
        self._of_parts = [*zip(signals.values(), Parts(), strict=True)]
        self._tastes = tastes if isinstance(tastes := signals["taste"], taste.Tastes) else None
        self.wanted = trend.wanted_by(signals["trend"])
        learned = [PARTS[name].features if signal else () for name, signal in signals.items()]
        features = [*(feature for own in learned for feature in own), *OWN, *REPEATS]
        self.priors = torch.tensor([feature.priors for feature in features]).T.float()
        self._layout = Layout(
            np.array([*accumulate(map(len, learned), initial=0)]),
            np.array([feature.relative for feature in features]),
            np.array([feature.floor or 0 for feature in features], np.float32),
        )
        is_logged = [feature.floor is not None for feature in features]
        edges = np.flatnonzero(np.diff(is_logged, prepend=False, append=False))
        self._logged = [slice(*ends) for ends in edges.reshape(-1, 2).tolist()]
        self._standings: dict[float, Standing] = {}

    def standing(self, situation: Situation) -> Standing:
        """What speaks for each item before any history."""
        weight = 0 if self.wanted is None else trend.RETRIEVAL_WEIGHTS[situation]
        if weight not in self._standings:
            values = self._tie_break + (0 if self.wanted is None else weight * self.wanted)
            self._standings[weight] = Standing(values, self._reader.index.counts)
        return self._standings[weight]

    def shortlists(
        self, orders: Sequence[Order], threads: Executor | None = None
    ) -> list[Shortlist]:
        """Either all are of probes, or none."""
        alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        for number, (profile, *kind, penalty, _, goes_deeper) in enumerate(orders):
            own_batch = number if penalty or goes_deeper else None
            alike[self._pool_for(profile), *kind, own_batch].append(number)
        size = USERS_A_THREAD if threads else USERS_A_BATCH
        batches = [
            (numbers[start : start + size], pool)
            for (pool, *_), numbers in alike.items()
            for start in range(0, len(numbers), size)
        ]

        def numbered(batch: tuple[list[int], int]) -> Iterator[tuple[int, Shortlist]]:
            numbers, pool = batch
            return zip(numbers, self._together([orders[n] for n in numbers], pool), strict=True)

        done = threads.map(numbered, batches) if threads else map(numbered, batches)
        found = dict(chain.from_iterable(done))
        return [found[number] for number in range(len(orders))]

    def likeness_to_dislikes(self, profile: Profile) -> Found:
        """From 0 to about 1: what the dislikes would retrieve as likes."""
        offsets = 0, len(profile.disliked)
        (dislikes,) = profiles_of(profile.disliked, None, profile.dislike_weights, offsets)
        order, pool = Order(dislikes, Situation.UNORDERED, 0, False), self._pool_for(dislikes)
        items, likeness = self._together([order], pool)[0].candidates()
        likeness[: len(profile.disliked)] = 0
        strength = np.sqrt(profile.dislike_weights.max())
        return Found(items, likeness.clip(min=0) * (strength / likeness.max(initial=1)))

    def _pool_for(self, profile: Profile) -> int:
        return self._tastes.pool_for(profile.items) if self._tastes else 0

    def _together(self, orders: Sequence[Order], pool: int) -> list[Shortlist]:
        """They differ only in their profiles, and in what those hold out."""
        profiles, (_, situation, _, include_seen, *_) = [o.profile for o in orders], orders[0]
        without = [order.without for order in orders if order.without]
        batch = Batch(profiles, _histories(profiles), situation, pool, without)
        given: list[Any] = [s.given(batch) if s else none for s, none in self._of_parts]
        parts, wanted = Parts(*given), self._wanted(orders[0], profiles)
        with retrieving(self.catalogue) as retrieval:
            lengths, items, rows, best_tastes = shortlists(
                parts, batch.histories, self._dampings(without), wanted, self._layout, retrieval
            )
            found = collected(retrieval) if len(orders) == 1 else None
        features = rows.reshape(len(orders), len(self._layout.floors), items.shape[1])
        for logged in self._logged:
            np.log(features[:, logged], out=features[:, logged])

        def candidates(user: int) -> Found:
            # Those of a whole batch would crowd the cache, and few lists need them.
            return found or self._together([orders[user]], pool)[0].candidates()

        def deeper(user: int, admits: Admits) -> tuple[Indices, Floats]:
            if not self._tastes or not (best := float(best_tastes[user])):
                return NONE_FOUND
            return self._tastes.beyond_sought(batch, parts.of_taste, user, best, admits)

        listed = []
        for user, length in enumerate(lengths.tolist()):
            own = items[user, :length], features[user, :, :length]
            if include_seen:
                _describe_repeats(profiles[user], own[1])
            listed.append(Shortlist(*own, partial(candidates, user), partial(deeper, user)))
        return listed

    def _dampings(self, without: Sequence[Answers]) -> Dampings:
        damping = self._reader.damping
        if not without:
            return Dampings(damping, NO_ITEMS, NO_ITEMS, NONE_FOUND.values)
        unmet = [answers.items for answers in without]
        every = np.concatenate(unmet)
        lowered = damping_of(self._reader.index.counts[every] - 1)
        return Dampings(damping.copy(), every, _offsets(unmet), lowered)

    def _wanted(self, order: Order, profiles: Sequence[Profile]) -> Wanted:
        standing, penalty = self.standing(order.situation), order.penalty
        seen = [profile.seen for profile in profiles]
        return Wanted(
            order.places,
            standing.values,
            standing.head[: STANDING_CANDIDATES if order.places else 0],
            _joined(seen),
            _offsets(seen),
            SEEN_PLACES * order.include_seen,
            Found(penalty.items, -penalty.values) if penalty else NONE_FOUND,
        )

    @cached_property
    def _tie_break(self) -> Floats:
        # `log1p` takes several times as long.
        log_counts = np.log(self._reader.index.counts.astype(np.float32) + 1)
        return np.asarray(log_counts * (POPULARITY_RETRIEVAL_WEIGHT / log_counts.max()))


def _histories(profiles: Sequence[Profile]) -> Histories:
    items, weights, places = zip(*((p.items, p.weights, p.places) for p in profiles), strict=True)
    return Histories(_joined(items), _joined(weights), _joined(places), _offsets(items))


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _offsets(arrays: Sequence[Indices]) -> Indices:
    return np.fromiter(accumulate(map(len, arrays), initial=0), np.int64, len(arrays) + 1)


def _describe_repeats(profile: Profile, features: Floats) -> None:
    latest = latest_of(profile.places, SEEN_PLACES)
    seen = features[-len(REPEATS) :, -len(latest) :]
    seen[:-1] = np.exp(-REPEAT_RATES * profile.places[latest])
    seen[-1] = np.log(profile.repeats[latest])
