"""Pairs in one history: what a low rank cannot hold when data is sparse."""

import numpy as np

from app.core.arrays import Arrays
from app.core.compiled import FloatGrid, Int32s, kernel, long_kernel, vector_helper
from app.core.events import Floats
from app.core.models.mix.pair_sums import PairSums
from app.core.models.mix.part import Counted, Describe, Feature, Situation, recency
from app.core.models.mix.reader import Reader
from app.core.models.mix.retrieval import Listed, Retrieval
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

    def count(self, shard: Counted, recipe: Recipe) -> Arrays:
        return super().count(shard, recipe) if shard.events.rows.is_sparse else {}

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


class _Signal:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._damping = reader.damping

    def read(self, profile: Profile, situation: Situation, retrieval: Retrieval) -> Describe:
        chosen, damping = self._chosen(profile), self._damping
        sources, in_a_visit = profile.items[chosen], situation == Situation.IN_A_VISIT
        faded = recency(profile.places[chosen], profile.weights[chosen], RATES)
        rarities = damping.take(sources)
        offsets, targets, sums = self._reader.pairs(NAME, sources)
        turns = retrieval.turns_of(targets)
        scores = _scores(offsets, sums, faded, rarities, in_a_visit)
        retrieval.add_summed(turns, scores[0], 1.0)
        totals = retrieval.add_summed(turns, scores[1], 1.0)
        further = self._second_hop(totals, retrieval) if in_a_visit else None

        def describe(listed: Listed, out: FloatGrid) -> None:
            pairs = listed.among(turns)
            _describe(
                offsets,
                turns,
                pairs,
                sums,
                faded,
                rarities,
                damping,
                listed.items,
                listed.column_of,
                out,
            )
            if further is not None:
                out[-1] = listed.pick(further)

        return describe

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        _, targets, (strengths, users) = self._reader.pairs(NAME, item)
        scores = np.sqrt(strengths * users) * self._damping[targets]
        retrieval.add_summed(retrieval.turns_of(targets), scores, 1.0)

    def support(self, profile: Profile, items: Indices) -> Floats:
        chosen = self._chosen(profile)
        strengths, users = self._reader.pairs(NAME, profile.items[chosen]).between(items)
        support = np.zeros((len(profile.items), len(items)), np.float32)
        support[chosen] = np.sqrt(strengths * users)
        support *= (profile.weights * self._damping[profile.items])[:, None]
        return support

    def _chosen(self, profile: Profile) -> Indices | slice:
        if len(profile.items) <= ITEMS_READ:
            return slice(None)
        return np.lexsort((-self._damping[profile.items], profile.places))[:ITEMS_READ]

    def _second_hop(self, totals: Floats, retrieval: Retrieval) -> Floats:
        """A visit of a few clicks has few links, so its best targets lend theirs."""
        sources, strengths = retrieval.best_of(HOP_SOURCES, totals, self._damping)
        pairs = self._reader.pairs(NAME, sources)
        turns = retrieval.turns_of(pairs.targets)
        scores = _hop_scores(*pairs, sources, strengths, self._damping)
        return retrieval.add_summed(turns, scores, 0.5)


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
        for step in range(count):
            second = first - count // 2 + step + (step >= count // 2)
            second += length * ((second < end - length) - (second >= end))
            seconds[at], strengths[at] = second, max(np.rint(strength * weights[second]), 1)
            at += 1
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


@kernel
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


@kernel
def _describe(
    offsets: Indices,
    turns: Int32s,
    listed: Int32s,
    sums: FloatGrid,
    faded: FloatGrid,
    rarities: Floats,
    damping: Floats,
    items: Indices,
    column_of: Int32s,
    out: FloatGrid,
) -> None:
    firsts = np.searchsorted(listed, offsets)
    for row, rarity in enumerate(rarities):
        plain, late = faded[0, row], faded[1, row] * rarity
        by_share, by_root = plain * rarity * rarity, plain * rarity * np.sqrt(rarity)
        for pair in listed[firsts[row] : firsts[row + 1]]:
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


@kernel
def _hop_scores(
    offsets: Indices,
    targets: Indices,
    sums: FloatGrid,
    sources: Indices,
    strengths: Floats,
    damping: Floats,
) -> Floats:
    """The targets must have had their turns, which checks them."""
    scores = np.empty(len(targets), np.float32)
    for row, source in enumerate(sources):
        start, stop, weight = offsets[row], offsets[row + 1], strengths[row] * damping[source]
        _weigh_hop(targets[start:stop], sums[0][start:stop], weight, damping, scores[start:stop])
    return scores
