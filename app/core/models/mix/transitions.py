"""Pairs in order, fading with their distance: what comes next."""

import numpy as np

from app.core.compiled import FloatGrid, Int32s, kernel, long_kernel, vector_helper
from app.core.events import Floats
from app.core.items import Mask
from app.core.models.mix.pair_sums import PairSums
from app.core.models.mix.part import Counted, Describe, Feature, Situation, recency
from app.core.models.mix.reader import Pairs, Reader
from app.core.models.mix.retrieval import Listed, Retrieval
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

    def pairs(
        self, events: Timeline, firsts: Indices, partners: Indices
    ) -> tuple[Indices, Indices]:
        return _pairs(events.weights, firsts, partners)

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
        _, (offsets, targets, sums), faded = self._pairs_of(profile)
        turns = retrieval.turns_of(targets)
        scores = _scores(offsets, targets, sums, faded, self._damping)
        retrieval.add_summed(turns, scores, RETRIEVAL_WEIGHTS[situation])

        def describe(listed: Listed, out: FloatGrid) -> None:
            _describe(offsets, turns, listed.among(turns), sums, faded, listed.column_of, out)

        return describe

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        _, targets, sums = self._reader.pairs(NAME, item)
        scores = np.sqrt(sums[0] * self._damping[targets])
        retrieval.add_summed(retrieval.turns_of(targets), scores, LIKENESS_WEIGHT)

    def support(self, profile: Profile, items: Indices) -> Floats | None:
        if not profile.ordered:
            return None
        latest, pairs, faded = self._pairs_of(profile)
        support = np.zeros((len(profile.items), len(items)), np.float32)
        support[latest] = faded[2, :, None] * np.sqrt(pairs.between(items)[0])
        return support

    def _pairs_of(self, profile: Profile) -> tuple[Indices, Pairs, FloatGrid]:
        latest = profile.places.argsort(kind="stable")[:LATEST_READ]
        sources = profile.items.take(latest)
        faded = recency(profile.places.take(latest), profile.weights.take(latest), RATES)
        _damp(faded, sources, self._damping)
        return latest, self._reader.pairs(NAME, sources), faded


@long_kernel
def _pairs(weights: Floats, firsts: Indices, partners: Indices) -> tuple[Indices, Indices]:
    seconds, at = np.empty(partners.sum(), np.int64), 0
    strengths = np.empty(len(seconds), np.int64)
    for number, first in enumerate(firsts):
        for distance in range(1, partners[number] + 1):
            strength = np.float32(UNIT) * weights[first + distance] / np.float32(distance)
            seconds[at], strengths[at] = first + distance, max(np.rint(strength), 1)
            at += 1
    return seconds, strengths


@kernel
def _damp(faded: FloatGrid, sources: Indices, damping: Floats) -> None:
    for row, source in enumerate(sources):
        for view in range(len(faded)):
            faded[view, row] *= damping[source] if view < 2 else np.sqrt(damping[source])


@vector_helper
def _weigh(
    targets: Indices, strengths: Floats, weight: float, damping: Floats, out: Floats
) -> None:
    for pair in range(len(targets)):
        strengths[pair] *= damping[np.uint64(targets[pair])]
    for pair in range(len(targets)):
        out[pair] = weight * np.sqrt(strengths[pair])


@kernel
def _scores(
    offsets: Indices, targets: Indices, sums: FloatGrid, faded: FloatGrid, damping: Floats
) -> Floats:
    """What each pair adds to the retrieval. It damps the sums in place.

    The targets must have had their turns, which checks them.
    """
    scores = np.empty(len(targets), np.float32)
    for row, weight in enumerate(faded[2]):
        start, stop = offsets[row], offsets[row + 1]
        _weigh(targets[start:stop], sums[0][start:stop], weight, damping, scores[start:stop])
    return scores


@kernel
def _describe(
    offsets: Indices,
    turns: Int32s,
    listed: Int32s,
    sums: FloatGrid,
    faded: FloatGrid,
    column_of: Int32s,
    out: FloatGrid,
) -> None:
    firsts = np.searchsorted(listed, offsets)
    for row in range(len(offsets) - 1):
        last, few, few_agree, many_agree = faded[:, row]
        for pair in listed[firsts[row] : firsts[row + 1]]:
            column, strength, root = column_of[turns[pair]], sums[0, pair], np.sqrt(sums[0, pair])
            out[0, column] += last * strength
            out[1, column] += few * strength
            out[2, column] += few_agree * root
            out[3, column] += many_agree * root
