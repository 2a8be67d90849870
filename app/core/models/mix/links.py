"""Pairs in one history: what a low rank cannot hold when data is sparse."""

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.events import Floats
from app.core.models.links import ranges
from app.core.models.mix.pair_sums import PairSums, in_units
from app.core.models.mix.part import Counted, Describe, Feature, Situation, recency
from app.core.models.mix.reader import Pairs, Reader
from app.core.models.mix.retrieval import Retrieval
from app.core.models.mix.timeline import Timeline
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.selection import best_columns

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

    def pairs(self, events: Timeline, firsts: Indices, partners: Indices) -> tuple[Indices, Array]:
        users = events.users[firsts]
        lengths, ends = events.lengths[users], events.ends[users]
        # The window has the item in its middle, and wraps round at the ends of the history.
        before, after = partners // 2, partners - partners // 2
        under = np.maximum(ends - lengths - (firsts - before), 0)
        over = np.maximum(firsts + after + 1 - ends, 0)
        starts = np.stack([ends - under, firsts - before + under, firsts + 1, ends - lengths], 1)
        runs = np.stack([under, before - under, after - over, over], 1)
        seconds = ranges(starts.ravel(), runs.ravel())
        # 1 / length, scaled up by the share of the pairs that the window leaves out.
        strengths = (UNIT * (lengths - 1) / lengths / partners.clip(min=1)).astype(np.float32)
        return seconds, in_units(strengths.repeat(partners) * events.weights.take(seconds))

    def signal(self, reader: Reader, probes: Counted | None) -> "_Signal | None":
        return _Signal(reader) if NAME in reader.index.tables else None


class _Signal:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._damping = reader.damping

    def read(self, profile: Profile, situation: Situation, retrieval: Retrieval) -> Describe:
        chosen, pairs = self._pairs_of(profile)
        rarity = self._damping[profile.items[chosen]]
        plain, late = recency(profile, chosen, RATES)
        whole, late = plain * rarity, late * rarity
        in_a_visit = situation == Situation.IN_A_VISIT
        # For a link of one user, that is 1 / √n.
        middle = np.sqrt(pairs.strengths * pairs.sums[1])
        retrieval.add_summed(pairs.targets, pairs.of_sources(whole) * middle, profile.seen, 1)
        scores = pairs.of_sources(late if in_a_visit else whole * rarity) * pairs.strengths
        retrieval.add_summed(pairs.targets, scores, profile.seen, 1)
        further = self._second_hop(pairs, scores, profile, retrieval) if in_a_visit else None

        def describe(items: Indices) -> Floats:
            strengths, users = pairs.to_shortlist(items, retrieval)
            by_share, linked = whole * rarity, np.minimum(users, 1)
            sums = [by_share @ strengths, late @ strengths]
            for column in (np.sqrt(strengths * users), users):
                sums.append((whole * np.sqrt(rarity)) @ (column * np.sqrt(column)))
            sums.append(by_share @ np.square(users) * np.square(self._damping[items]))
            sums += [plain @ linked, by_share @ (users - linked)]
            sums.append((by_share[:, None] * strengths).max(axis=0))
            return np.array([*sums, further(items) if further else 0 * sums[0]])

        return describe

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        pairs = self._reader.pairs(NAME, item)
        scores = np.sqrt(pairs.strengths * pairs.sums[1]) * self._damping[pairs.targets]
        retrieval.add_summed(pairs.targets, scores, item, 1)

    def support(self, profile: Profile, items: Indices, retrieval: Retrieval) -> Floats:
        chosen, pairs = self._pairs_of(profile)
        strengths, users = pairs.to_shortlist(items, retrieval)
        support = np.zeros((len(profile.items), len(items)), np.float32)
        support[chosen] = np.sqrt(strengths * users)
        support *= (profile.weights * self._damping[profile.items])[:, None]
        return support

    def _pairs_of(self, profile: Profile) -> tuple[Indices, Pairs]:
        chosen = np.lexsort((-self._damping[profile.items], profile.places))[:ITEMS_READ]
        return chosen, self._reader.pairs(NAME, profile.items[chosen])

    def _second_hop(
        self, first: Pairs, scores: Floats, profile: Profile, retrieval: Retrieval
    ) -> Describe:
        """A visit of a few clicks has few links, so its best targets lend theirs."""
        reached, strengths = retrieval.totals_of(first.targets, scores)
        strengths *= self._damping[reached] * (retrieval.places(profile.seen, reached) == 0)
        best = best_columns(strengths[None], HOP_SOURCES)[0]
        pairs = self._reader.pairs(NAME, reached[best])
        weights = strengths[best] * self._damping[reached[best]]
        scores = pairs.of_sources(weights) * pairs.strengths * self._damping.take(pairs.targets)
        retrieval.add_summed(pairs.targets, scores, profile.seen, 0.5)
        return lambda items: (
            weights @ pairs.to_shortlist(items, retrieval)[0] * self._damping[items]
        )
