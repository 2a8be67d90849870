"""Pairs in order, fading with their distance: what comes next."""

import numpy as np

from app.core.arrays import Array
from app.core.events import Floats
from app.core.items import Mask
from app.core.models.links import ranges
from app.core.models.mix.pair_sums import PairSums, in_units
from app.core.models.mix.part import Counted, Describe, Feature, Situation, recency
from app.core.models.mix.reader import Pairs, Reader
from app.core.models.mix.retrieval import Retrieval
from app.core.models.mix.timeline import Timeline
from app.core.profile import Profile
from app.core.rows import Indices

NAME = "transition"
UNIT = 64
WINDOW = 8
LATEST_READ = 10
RATES = np.array([1 / 0.7, 1 / 3, 1 / 3, 1 / 10], np.float32)
RETRIEVAL_WEIGHTS = (0.0, 2.0, 0.5)
LIKENESS_WEIGHT = 0.5


class Transitions(PairSums):
    """A sum of roots favours an item that several of the latest events agree on."""

    name = NAME
    repeats = True
    features = (
        Feature("after the last", (0, 0.5, 0), floor=0.05),
        Feature("after the last few", (0, -0.3, -0.15), floor=0.05),
        Feature("agreed by the last few", (0, 1.3, 0), floor=0.05),
        Feature("agreed by the last many", (0, 0.3, 0.2), floor=0.05),
    )

    def events(self, shard: Counted) -> Counted:
        return shard

    def partners(self, events: Timeline) -> Indices:
        partners: Indices = events.remaining.clip(max=WINDOW) * events.in_order
        return partners

    def pairs(self, events: Timeline, firsts: Indices, partners: Indices) -> tuple[Indices, Array]:
        distances = ranges(np.ones_like(partners), partners)
        seconds = firsts.repeat(partners) + distances
        weights = UNIT * events.weights.take(seconds)
        return seconds, in_units(np.divide(weights, distances, dtype=np.float32))

    def may_lead_to(self, counted: Counted) -> Mask:
        events = counted.events
        tails = np.bincount(events.users[counted.held_out], minlength=len(events.lengths))
        return events.remaining < tails[events.users] + WINDOW

    def signal(self, reader: Reader, probes: Counted | None) -> "_Signal | None":
        return _Signal(reader) if NAME in reader.index.tables else None


class _Signal:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._damping = reader.damping

    def read(self, profile: Profile, situation: Situation, retrieval: Retrieval) -> Describe:
        _, pairs, faded = self._pairs_of(profile)
        scores = np.sqrt(pairs.strengths * self._damping.take(pairs.targets))
        scores *= pairs.of_sources(faded[2])
        retrieval.add_summed(pairs.targets, scores, profile.seen, RETRIEVAL_WEIGHTS[situation])

        def describe(items: Indices) -> Floats:
            strengths = pairs.to_shortlist(items, retrieval)[0] * self._damping[items]
            return np.concatenate([faded[:2] @ strengths, faded[2:] @ np.sqrt(strengths)])

        return describe

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        pairs = self._reader.pairs(NAME, item)
        scores = np.sqrt(pairs.strengths * self._damping[pairs.targets])
        retrieval.add_summed(pairs.targets, scores, item, LIKENESS_WEIGHT)

    def support(self, profile: Profile, items: Indices, retrieval: Retrieval) -> Floats | None:
        if not profile.ordered:
            return None
        latest, pairs, faded = self._pairs_of(profile)
        support = np.zeros((len(profile.items), len(items)), np.float32)
        support[latest] = faded[2, :, None] * np.sqrt(pairs.to_shortlist(items, retrieval)[0])
        return support

    def _pairs_of(self, profile: Profile) -> tuple[Indices, Pairs, Floats]:
        latest = profile.places.argsort(kind="stable")[:LATEST_READ]
        sources, faded = profile.items[latest], recency(profile, latest, RATES)
        rarity = self._damping[sources]
        faded[:2] *= rarity
        faded[2:] *= np.sqrt(rarity)
        return latest, self._reader.pairs(NAME, sources), faded
