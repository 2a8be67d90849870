"""Pairs in one history: what a low rank cannot hold when data is sparse."""

from typing import NamedTuple

import numpy as np

from app.core.arrays import Arrays
from app.core.compiled import (
    FloatGrid,
    IndexGrid,
    Int32s,
    Real,
    helper,
    long_kernel,
    taken,
    vector_helper,
)
from app.core.events import Floats
from app.core.models.mix.pair_sums import PairSums
from app.core.models.mix.part import Batch, Counted, Feature, History, Situation, recency
from app.core.models.mix.reader import NO_TABLE, PairTable, Reader, pairs_from
from app.core.models.mix.retrieval import (
    Listed,
    Retrieval,
    add_relative,
    add_summed,
    best_of,
    listed_among,
    pick,
    turns_of,
)
from app.core.models.mix.timeline import Timeline
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices

NAME = "link"
UNIT = 512
# An item links to its nearest in the history. With no order, those are a random choice.
WINDOW = 128
WINDOW_IN_ORDER = 16
# The latest items are read, and of equally late ones the rarest, which say the most.
ITEMS_READ = 100
HOP_SOURCES = 20
RATES = np.array([0, 1 / 2], np.float32)


class Links(PairSums):
    """A user with n items adds 1 / n to each of their pairs, and 1 to the pair's count of users.

    Data sets differ in how much a long history or a popular item says, so there are several scales.
    Raised to a power, a link that several people share counts for more than as many single ones.
    """

    name = NAME
    repeats = False
    features = (
        Feature("of the whole history", (0, 0.2, 0.4), floor=0.05),
        Feature("of the last few", (0, 0.1, 0), floor=0.05),
        Feature("shared", (0.65, 0.3, 0.5), floor=0.05),
        Feature("by users", (-0.45, -0.6, 0.1), floor=0.05),
        Feature("squared cosine", (0.4, 0, 0), floor=0.05),
        Feature("linked items", (0.25, 0, 0), floor=0.05),
        Feature("beyond one user", (0.2, 0, 0), floor=0.05),
        Feature("strongest", (0.25, 0, 0), floor=0.05),
        Feature("second hop", (0, 0.5, 0), floor=0.05),
    )

    def count(self, shard: Counted, recipe: Recipe, cores: int = 1) -> Arrays:
        return super().count(shard, recipe, cores) if shard.events.rows.is_sparse else {}

    def events(self, shard: Counted) -> Counted:
        """A pair is held out only if all of its events are."""
        events, pairs = shard.events, shard.events.latest_of_pairs
        if len(pairs.items) == len(events.items):
            return shard
        return Counted(pairs, ~np.isin(pairs.cells, events.cells[~shard.held_out]))

    def partners(self, events: Timeline) -> Indices:
        windows = np.where(events.has_order, WINDOW_IN_ORDER, WINDOW)
        partners: Indices = np.minimum(events.lengths - 1, windows)[events.users]
        return partners

    def pairs(
        self, events: Timeline, firsts: Indices, partners: Indices
    ) -> tuple[Indices, Indices]:
        return _pairs(events.users, events.lengths, events.ends, events.weights, firsts, partners)

    def signal(self, reader: Reader, probes: Counted | None) -> "_Signal | None":
        return _Signal(reader) if NAME in reader.index.tables else None


class Given(NamedTuple):
    table: PairTable
    # For each user, the numbers of the history's items that are read, if it has as many.
    chosen: IndexGrid
    in_a_visit: bool


_EACH = np.arange(ITEMS_READ)[None]
NOTHING = Given(NO_TABLE, _EACH[:0], False)


class _Read(NamedTuple):
    offsets: Indices
    turns: Int32s
    sums: FloatGrid
    faded: FloatGrid
    rarities: Floats
    # The totals of the second hop, by turn.
    further: Floats


class _Signal:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._damping = reader.damping

    def given(self, batch: Batch) -> Given:
        chosen = _EACH.repeat(len(batch.profiles), axis=0)
        for user, profile in enumerate(batch.profiles):
            if len(profile.items) > ITEMS_READ:
                chosen[user] = self._chosen(profile)
        table = self._reader.table(NAME, batch.without)
        return Given(table, chosen, batch.situation == Situation.IN_A_VISIT)

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        _, targets, (strengths, users) = self._reader.pairs(NAME, item)
        scores = np.sqrt(strengths * users) * self._damping[targets]
        add_relative(retrieval, targets, scores, 1.0)

    def support(self, profile: Profile, items: Indices) -> Floats:
        chosen = self._chosen(profile)
        strengths, users = self._reader.pairs(NAME, profile.items[chosen]).between(items)
        support = np.zeros((len(profile.items), len(items)), np.float32)
        support[chosen] = np.sqrt(strengths * users)
        support *= (profile.weights * self._damping[profile.items])[:, None]
        return support

    def _chosen(self, profile: Profile) -> Indices:
        if len(profile.items) <= ITEMS_READ:
            return np.arange(len(profile.items))
        return np.lexsort((-self._damping[profile.items], profile.places))[:ITEMS_READ]


@vector_helper
def _run(start: int, strength: Real, weights: Floats, seconds: Indices, strengths: Indices) -> None:
    """Pairs with the events from `start` on, whose weights these are."""
    for step in range(len(weights)):
        seconds[step] = start + step
        strengths[step] = np.int32(max(np.rint(strength * weights[step]), np.float32(1)))


@long_kernel
def _pairs(
    users: Indices,
    lengths: Indices,
    ends: Indices,
    weights: Floats,
    firsts: Indices,
    partners: Indices,
) -> tuple[Indices, Indices]:
    seconds, at = np.empty(partners.sum(), np.int64), 0
    strengths = np.empty(len(seconds), np.int64)
    for number, first in enumerate(firsts):
        length, end, count = lengths[users[first]], ends[users[first]], partners[number]
        # 1 / length, scaled up by the share of the pairs that the window leaves out.
        strength = np.float32(UNIT * (length - 1) / length / max(count, 1))
        # The window has the item in its middle, and wraps round at the ends of the history.
        low, high = first - count // 2, first + 1 + count - count // 2
        for start, stop in (
            (low + length, end),
            (max(low, end - length), first),
            (first + 1, min(high, end)),
            (end - length, high - length),
        ):
            if stop > start:
                _run(start, strength, weights[start:stop], seconds[at:], strengths[at:])
                at += stop - start
    return seconds, strengths


@vector_helper
def _weigh(
    strengths: Floats, users: Floats, of_middle: float, of_strength: float, out: FloatGrid, at: int
) -> None:
    middles, plain = out[0][at:], out[1][at:]
    for pair in range(len(strengths)):
        # For a link of one user, that is 1 / √n.
        middles[pair] = of_middle * np.sqrt(strengths[pair] * users[pair])
        plain[pair] = of_strength * strengths[pair]


@helper
def _scores(
    offsets: Indices, sums: FloatGrid, faded: FloatGrid, rarities: Floats, in_a_visit: bool
) -> FloatGrid:
    """Two ways to find a shortlist × pairs."""
    scores = np.empty((2, sums.shape[1]), np.float32)
    for row, rarity in enumerate(rarities):
        start, stop, whole = offsets[row], offsets[row + 1], faded[0, row] * rarity
        late = faded[1, row] * rarity
        weight = late if in_a_visit else whole * rarity
        _weigh(sums[0][start:stop], sums[1][start:stop], whole, weight, scores, start)
    return scores


@helper
def read(given: Given, user: int, history: History, damping: Floats, retrieval: Retrieval) -> _Read:
    table, by_user, in_a_visit = given
    chosen = by_user[user][: len(history.items)] if len(by_user) else np.zeros(0, np.int64)
    sources = taken(history.items, chosen)
    faded = recency(taken(history.places, chosen), taken(history.weights, chosen), RATES)
    rarities = taken(damping, sources)
    offsets, targets, sums = pairs_from(table, user, sources)
    turns = turns_of(retrieval, targets)
    scores = _scores(offsets, sums, faded, rarities, in_a_visit)
    add_summed(retrieval, turns, scores[0], 1.0)
    totals = add_summed(retrieval, turns, scores[1], 1.0)
    further = _second_hop(table, user, totals, damping, retrieval) if in_a_visit else totals[:0]
    return _Read(offsets, turns, sums, faded, rarities, further)


@helper
def describe(reading: _Read, damping: Floats, listed: Listed, out: FloatGrid) -> None:
    offsets, turns, sums, faded, rarities, further = reading
    items, _, column_of = listed
    pick(listed, further, out[-1])
    pairs, firsts = listed_among(listed, turns, offsets)
    for row, rarity in enumerate(rarities):
        plain, late = faded[0, row], faded[1, row] * rarity
        by_share, by_root = plain * rarity * rarity, plain * rarity * np.sqrt(rarity)
        for pair in pairs[firsts[row] : firsts[row + 1]]:
            column, strength, users = column_of[turns[pair]], sums[0, pair], sums[1, pair]
            middle, linked = np.sqrt(strength * users), min(users, np.float32(1))
            out[0, column] += by_share * strength
            out[1, column] += late * strength
            out[2, column] += by_root * middle * np.sqrt(middle)
            out[3, column] += by_root * users * np.sqrt(users)
            out[4, column] += by_share * (users * damping[items[column]]) ** 2
            out[5, column] += plain * linked
            out[6, column] += by_share * (users - linked)
            out[7, column] = max(out[7, column], by_share * strength)


@vector_helper
def _weigh_hop(
    targets: Indices, strengths: Floats, weight: float, damping: Floats, out: Floats
) -> None:
    for pair in range(len(targets)):
        out[pair] = weight * strengths[pair] * damping[np.uint64(targets[pair])]


@helper
def _second_hop(
    table: PairTable, user: int, totals: Floats, damping: Floats, retrieval: Retrieval
) -> Floats:
    """A visit of a few clicks has few links, so its best targets lend theirs."""
    sources, strengths = best_of(retrieval, HOP_SOURCES, totals, damping)
    offsets, targets, sums = pairs_from(table, user, sources)
    turns, scores = turns_of(retrieval, targets), np.empty(len(targets), np.float32)
    for row, source in enumerate(sources):
        start, stop, weight = offsets[row], offsets[row + 1], strengths[row] * damping[source]
        _weigh_hop(targets[start:stop], sums[0][start:stop], weight, damping, scores[start:stop])
    return add_summed(retrieval, turns, scores, 0.5)
