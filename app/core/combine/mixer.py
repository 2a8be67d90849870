"""For `mix`: the parts pick a shortlist for a profile, and describe each of its items."""

from functools import cached_property
from math import log
from typing import NamedTuple

import numpy as np
import torch

from app.core.combine.evidence import SEEN
from app.core.events import Floats
from app.core.models.mix import PARTS, trend
from app.core.models.mix.index.pool import TINY
from app.core.models.mix.part import Counted, Feature, Situation
from app.core.models.mix.reader import Reader
from app.core.models.mix.retrieval import Deeper, Retrieval, retrieving
from app.core.profile import NO_ITEMS, Profile, profile_of
from app.core.rows import Indices
from app.core.scores import Standing
from app.core.selection import contenders

# The latest seen items join the shortlist when they may be listed.
SEEN_PLACES = 30
# This many of the items that suit everyone are candidates, whatever the history.
STANDING_CANDIDATES = 512
# Only decides among items that nothing else speaks for.
POPULARITY_RETRIEVAL_WEIGHT = 1e-3
STRONGEST_RATIO = 20
USUAL_LENGTH = 16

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


class Found(NamedTuple):
    """Distinct items, and a value for each."""

    items: Indices
    values: Floats


class Shortlist(NamedTuple):
    items: Indices
    # Features × items.
    features: Floats
    # Every item that the parts spoke for or against.
    candidates: Found
    deeper: list[Deeper]


class Mixer:
    def __init__(self, reader: Reader, probes: Counted | None) -> None:
        self._reader, self.catalogue = reader, len(reader.index)
        signals = {name: part.signal(reader, probes) for name, part in PARTS.items()}
        self.signals = [signal for signal in signals.values() if signal]
        self.wanted = trend.wanted_by(signals.get("trend"))
        learned = [f for name, signal in signals.items() if signal for f in PARTS[name].features]
        features = [*learned, *OWN, *REPEATS]
        self.priors = torch.tensor([feature.priors for feature in features]).T.float()
        self._absolute = np.flatnonzero([not feature.relative for feature in features])
        lowest = [[0 if f.floor else -1 if f.relative else -STRONGEST_RATIO] for f in features]
        self._lowest = np.array(lowest, np.float32)
        self._logged = np.flatnonzero([feature.floor is not None for feature in features])
        self._floors = np.array([[f.floor] for f in features if f.floor], np.float32).reshape(-1, 1)
        self._standings: dict[float, Standing] = {}

    def standing(self, situation: Situation) -> Standing:
        """What speaks for each item before any history."""
        weight = 0 if self.wanted is None else trend.RETRIEVAL_WEIGHTS[situation]
        if weight not in self._standings:
            values = self._tie_break + (0 if self.wanted is None else weight * self.wanted)
            self._standings[weight] = Standing(values, self._reader.index.counts)
        return self._standings[weight]

    def shortlist(
        self,
        profile: Profile,
        situation: Situation,
        places: int,
        include_seen: bool,
        penalty: Found | None = None,
    ) -> Shortlist:
        standing = self.standing(situation)
        with retrieving(self.catalogue) as retrieval:
            if penalty:
                retrieval.add(penalty.items, -penalty.values)
            readings = [signal.read(profile, situation, retrieval) for signal in self.signals]
            found = Found(*retrieval.collect(standing.head[:STANDING_CANDIDATES]))
            items, retrieved = self._best_unseen(found, standing, profile, places, retrieval)
            new = len(items)
            if include_seen:
                latest = profile.places.argsort(kind="stable")[:SEEN_PLACES]
                items = np.concatenate([items, profile.items[latest]])
            own = np.zeros((len(OWN) + len(REPEATS), len(items)), np.float32)
            own[0, :new] = retrieved
            features = np.concatenate([*(describe(items) for describe in readings), own])
        self._scale(features, new)
        own = features[-len(own) :]
        own[1] = -2 * np.log(self._reader.damping[items])
        own[2] = own[1] * log(len(profile.items) / USUAL_LENGTH)
        if include_seen:
            own[-len(REPEATS) : -1, new:] = np.exp(-REPEAT_RATES * profile.places[latest])
            own[-1, new:] = np.log(profile.repeats[latest])
        return Shortlist(items, features, found, retrieval.deeper)

    def likeness_to_dislikes(self, profile: Profile) -> Found:
        """From 0 to about 1: what the dislikes would retrieve as likes."""
        dislikes = profile_of(profile.disliked, None, profile.dislike_weights)
        with retrieving(self.catalogue) as retrieval:
            for signal in self.signals:
                signal.read(dislikes, Situation.UNORDERED, retrieval)
            items, likeness = retrieval.collect(NO_ITEMS)
            likeness[retrieval.places(profile.disliked, items) > 0] = 0
        strength = np.sqrt(profile.dislike_weights.max())
        return Found(items, likeness.clip(min=0) * (strength / likeness.max(initial=1)))

    def _best_unseen(
        self,
        found: Found,
        standing: Standing,
        profile: Profile,
        places: int,
        retrieval: Retrieval,
    ) -> Found:
        if len(found.items) == self.catalogue:
            values = found.values + standing.values
            values[profile.seen] = SEEN
        else:
            values = found.values + standing.values.take(found.items)
            values[retrieval.places(profile.seen, found.items) > 0] = SEEN
        near = contenders(values[None], places)
        items, values = found.items.take(near), values.take(near)
        best = np.lexsort((items, -values))[:places]
        if values.item(best[-1]) <= SEEN:
            best = best[values[best] > SEEN]
        return Found(items.take(best), values.take(best))

    @cached_property
    def _tie_break(self) -> Floats:
        log_counts = np.log1p(self._reader.index.counts.astype(np.float32))
        return np.asarray(log_counts * (POPULARITY_RETRIEVAL_WEIGHT / log_counts.max()))

    def _scale(self, features: Floats, new: int) -> None:
        best = np.maximum.reduce(features[:, :new], axis=1, keepdims=True, initial=0)
        best[best <= TINY] = np.inf
        best[self._absolute] = 1
        features /= best
        np.minimum(features, STRONGEST_RATIO, out=features)
        np.maximum(features, self._lowest, out=features)
        features[self._logged] = np.log(features[self._logged] + self._floors)
