"""Pairs in order, fading with their distance: what comes next."""

from typing import NamedTuple

import numpy as np

from app.core.compiled import FloatGrid, Int32s, helper, kernel, long_kernel, taken, vector_helper
from app.core.events import Floats
from app.core.items import Mask
from app.core.models.mix.pair_sums import PairSums
from app.core.models.mix.part import Batch, Counted, Feature, History, latest_of, recency
from app.core.models.mix.reader import NO_TABLE, PairTable, Reader, pairs_from
from app.core.models.mix.retrieval import (
    Listed,
    Retrieval,
    add_relative,
    add_summed,
    listed_among,
    turns_of,
)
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


class Given(NamedTuple):
    table: PairTable
    # How many of the latest items are read.
    latest: int
    weight: float


NOTHING = Given(NO_TABLE, 0, 0.0)


class _Read(NamedTuple):
    offsets: Indices
    turns: Int32s
    # Damped.
    strengths: Floats
    faded: FloatGrid


class _Signal:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._damping = reader.damping

    def given(self, batch: Batch) -> Given:
        table = self._reader.table(NAME, batch.without)
        return Given(table, LATEST_READ, RETRIEVAL_WEIGHTS[batch.situation])

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        _, targets, sums = self._reader.pairs(NAME, item)
        scores = np.sqrt(sums[0] * self._damping[targets])
        add_relative(retrieval, targets, scores, LIKENESS_WEIGHT)

    def support(self, profile: Profile, items: Indices) -> Floats | None:
        if not profile.ordered:
            return None
        history = History(profile.items, profile.weights, profile.places)
        latest, sources, faded = _latest(history, LATEST_READ, self._damping)
        pairs = self._reader.pairs(NAME, sources)
        support = np.zeros((len(profile.items), len(items)), np.float32)
        support[latest] = faded[2, :, None] * np.sqrt(pairs.between(items)[0])
        return support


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
def _latest(history: History, count: int, damping: Floats) -> tuple[Indices, Indices, FloatGrid]:
    """Their numbers in the history, the items, and their weights at each rate."""
    latest = latest_of(history.places, count)
    sources = taken(history.items, latest)
    faded = recency(taken(history.places, latest), taken(history.weights, latest), RATES)
    for row, source in enumerate(sources):
        for view in range(len(faded)):
            faded[view, row] *= damping[source] if view < 2 else np.sqrt(damping[source])
    return latest, sources, faded


@vector_helper
def _weigh(
    targets: Indices, strengths: Floats, weight: float, damping: Floats, out: Floats
) -> None:
    for pair in range(len(targets)):
        strengths[pair] *= damping[np.uint64(targets[pair])]
    for pair in range(len(targets)):
        out[pair] = weight * np.sqrt(strengths[pair])


@helper
def read(given: Given, user: int, history: History, damping: Floats, retrieval: Retrieval) -> _Read:
    _, sources, faded = _latest(history, given.latest, damping)
    offsets, targets, sums = pairs_from(given.table, user, sources)
    turns, scores = turns_of(retrieval, targets), np.empty(len(targets), np.float32)
    for row, weight in enumerate(faded[2]):
        start, stop = offsets[row], offsets[row + 1]
        _weigh(targets[start:stop], sums[0][start:stop], weight, damping, scores[start:stop])
    add_summed(retrieval, turns, scores, given.weight)
    return _Read(offsets, turns, sums[0], faded)


@helper
def describe(reading: _Read, listed: Listed, out: FloatGrid) -> None:
    offsets, turns, strengths, faded = reading
    (pairs, firsts), column_of = listed_among(listed, turns, offsets), listed.column_of
    for row in range(len(offsets) - 1):
        last, few, few_agree, many_agree = faded[:, row]
        for pair in pairs[firsts[row] : firsts[row + 1]]:
            column, strength = column_of[turns[pair]], strengths[pair]
            out[0, column] += last * strength
            out[1, column] += few * strength
            out[2, column] += few_agree * np.sqrt(strength)
            out[3, column] += many_agree * np.sqrt(strength)
