"""For `mix`: the parts pick a shortlist for a profile, and describe each of its items."""

from functools import cached_property
from itertools import accumulate, pairwise
from math import log
from typing import NamedTuple

import numpy as np
import torch

from app.core.compiled import FloatGrid, Real, kernel, vector_helper
from app.core.events import Floats
from app.core.items import Mask
from app.core.models.mix import PARTS, trend
from app.core.models.mix.part import Counted, Feature, Situation
from app.core.models.mix.reader import Reader
from app.core.models.mix.retrieval import Deeper, retrieving
from app.core.profile import Profile, profile_of
from app.core.rows import Indices
from app.core.scores import Standing

# The latest seen items join the shortlist when they may be listed.
SEEN_PLACES = 30
# This many of the items that suit everyone are candidates, whatever the history.
STANDING_CANDIDATES = 512
# Only decides among items that nothing else speaks for.
POPULARITY_RETRIEVAL_WEIGHT = 1e-3
STRONGEST_RATIO = 20
# A feature whose best is below this says nothing.
SMALLEST_BEST = 1e-12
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
        learned = [PARTS[name].features for name, signal in signals.items() if signal]
        features = [*(feature for own in learned for feature in own), *OWN, *REPEATS]
        self.priors = torch.tensor([feature.priors for feature in features]).T.float()
        self._rows = [slice(*ends) for ends in pairwise(accumulate(map(len, learned), initial=0))]
        self._is_relative = np.array([feature.relative for feature in features])
        self._floors = np.array([feature.floor or 0 for feature in features], np.float32)
        edges = np.flatnonzero(np.diff(self._floors > 0, prepend=False, append=False))
        self._logged = [slice(*ends) for ends in edges.reshape(-1, 2).tolist()]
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
        with retrieving(self.catalogue, profile.seen) as retrieval:
            if penalty:
                retrieval.add(penalty.items, -penalty.values)
            readings = [signal.read(profile, situation, retrieval) for signal in self.signals]
            retrieval.turns_of(standing.head[:STANDING_CANDIDATES])
            items, retrieved = retrieval.best(places, standing.values)
            new = len(items)
            if include_seen:
                latest = profile.places.argsort(kind="stable")[:SEEN_PLACES]
                items = np.concatenate([items, profile.items[latest]])
            listed, deeper = retrieval.listed(items), retrieval.deeper
            found = Found(*retrieval.collected())
        features = np.zeros((len(self._floors), len(items)), np.float32)
        for describe, rows in zip(readings, self._rows, strict=True):
            describe(listed, features[rows])
        own = features[-len(OWN) - len(REPEATS) :]
        own[0, :new] = retrieved
        _scale(features, new, self._is_relative, self._floors)
        for rows in self._logged:
            np.log(features[rows], out=features[rows])
        _popularity(self._reader.damping, items, log(len(profile.items) / USUAL_LENGTH), own[1:])
        if include_seen:
            own[-len(REPEATS) : -1, new:] = np.exp(-REPEAT_RATES * profile.places[latest])
            own[-1, new:] = np.log(profile.repeats[latest])
        return Shortlist(items, features, found, deeper)

    def likeness_to_dislikes(self, profile: Profile) -> Found:
        """From 0 to about 1: what the dislikes would retrieve as likes."""
        dislikes = profile_of(profile.disliked, None, profile.dislike_weights)
        with retrieving(self.catalogue, profile.disliked) as retrieval:
            for signal in self.signals:
                signal.read(dislikes, Situation.UNORDERED, retrieval)
            items, likeness = retrieval.collected()
        likeness[: len(profile.disliked)] = 0
        strength = np.sqrt(profile.dislike_weights.max())
        return Found(items, likeness.clip(min=0) * (strength / likeness.max(initial=1)))

    @cached_property
    def _tie_break(self) -> Floats:
        log_counts = np.log1p(self._reader.index.counts.astype(np.float32))
        return np.asarray(log_counts * (POPULARITY_RETRIEVAL_WEIGHT / log_counts.max()))


@vector_helper
def _rescale(values: Floats, scale: Real, lowest: Real, floor: Real) -> None:
    for at in range(len(values)):
        values[at] = max(min(values[at] * scale, np.float32(STRONGEST_RATIO)), lowest) + floor


@kernel
def _scale(features: FloatGrid, new: int, is_relative: Mask, floors: Floats) -> None:
    """A relative feature is measured by its best among the first `new` items."""
    for row, floor in enumerate(floors):
        scale, lowest = 1.0, -STRONGEST_RATIO
        if is_relative[row]:
            best = np.float32(0)
            for value in features[row][:new]:
                best = max(best, value)
            scale, lowest = 1 / float(best) if best > SMALLEST_BEST else 0.0, -1
        _rescale(features[row], np.float32(scale), np.float32(0 if floor else lowest), floor)


@kernel
def _popularity(damping: Floats, items: Indices, log_length: float, out: FloatGrid) -> None:
    for column, item in enumerate(items):
        out[0, column] = -2 * np.log(damping[item])
        out[1, column] = out[0, column] * log_length
