"""Counting the pairs in users' histories: a shard's table, and a probe's own share of it.

What a user adds depends on their own events alone, so that it can be told apart and taken away.
"""

from abc import ABC, abstractmethod
from itertools import chain, pairwise

import numpy as np

from app.core.arrays import Arrays
from app.core.items import Mask
from app.core.models.mix.index.row_sums import EVERY_PAIR, RowSums
from app.core.models.mix.index.stack import Block
from app.core.models.mix.index.table import Table, blocks, joined, offsets_of, summed
from app.core.models.mix.part import Counted
from app.core.models.mix.reader import OwnPairs
from app.core.models.mix.timeline import Timeline
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.sorting import stable_order
from app.core.threads import computing

# Few enough to stay in the processor's cache.
PAIRS_AT_ONCE = 32_768
# With fewer, the other parts take as long as this one, and need the cores.
FEWEST_BLOCKS_A_THREAD = 32


class PairSums(ABC):
    name: str
    # Whether a user can add the same pair twice.
    repeats: bool

    @abstractmethod
    def events(self, shard: Counted) -> Counted:
        """Those between which it finds pairs."""

    @abstractmethod
    def partners(self, events: Timeline) -> Indices:
        """How many pairs start at each event."""

    @abstractmethod
    def pairs(
        self, events: Timeline, firsts: Indices, partners: Indices
    ) -> tuple[Indices, Indices]:
        """For the pairs that start at these events: the second event, and a strength above 0."""

    def count(self, shard: Counted, recipe: Recipe, cores: int = 1) -> Arrays:
        events = self.events(shard).events
        partners, items = self.partners(events), len(events.rows.item_ids)
        if not partners.any():
            return {}
        by_item = stable_order(events.items)
        starts = offsets_of(np.bincount(events.items, minlength=items))
        offsets = offsets_of(partners.take(by_item)).take(starts)
        counts_users = not self.repeats or recipe.min_link_users > 1
        spans = blocks(np.diff(offsets), PAIRS_AT_ONCE)

        def table_of(first: int, stop: int, sums: RowSums) -> Table:
            firsts = by_item[starts[first] : starts[stop]]
            seconds, strengths = self.pairs(events, firsts, partners[firsts])
            targets, columns = events.items.take(seconds), strengths[None]
            if counts_users:
                columns = np.ones((2, len(targets)), np.int64)
                columns[0] = strengths
            if counts_users and self.repeats:
                cells = events.cells[firsts].repeat(partners[firsts]) * items + targets
                columns[1] = 0
                columns[1, np.unique(cells, return_index=True)[1]] = 1
            block = Block(offsets[first : stop + 1] - offsets[first], targets, columns)
            return sums.of_block(block, EVERY_PAIR)

        def tables_of(share: Indices) -> list[Table]:
            sums = RowSums(items, 1 + counts_users)
            return [table_of(first, stop, sums) for first, stop in share.tolist()]

        shares = np.array_split(spans, min(cores, 1 + len(spans) // FEWEST_BLOCKS_A_THREAD))
        with computing(len(shares)) as threads:
            each = threads.map if len(shares) > 1 else map
            return joined([*chain.from_iterable(each(tables_of, shares))]).stored(self.name)

    def own_pairs(self, probes: Counted, positions: Indices) -> list[OwnPairs]:
        """For each probe, its pairs that lead to something that it holds out."""
        counted = self.events(probes)
        events, partners = counted.events, self.partners(counted.events)
        (firsts,) = self.may_lead_to(counted).nonzero()
        seconds, strengths = self.pairs(events, firsts, partners[firsts])
        (held,) = counted.held_out.take(seconds).nonzero()
        firsts, items = firsts.repeat(partners[firsts])[held], len(positions)
        order = stable_order(positions)
        ranks, ascending = stable_order(order).take(events.items), positions.take(order)
        cells = (events.users[firsts] * items + ranks[firsts]) * items + ranks[seconds[held]]
        cells, totals = summed(cells, strengths[held])
        sources, targets = ascending[cells // items % items], ascending[cells % items]
        ends = cells.searchsorted(np.arange(len(events.lengths) + 1) * items**2).tolist()
        return [OwnPairs(sources[a:b], targets[a:b], totals[a:b]) for a, b in pairwise(ends)]

    def may_lead_to(self, counted: Counted) -> Mask:
        """The events at which a pair to a held-out one may start."""
        return np.ones(len(counted.held_out), np.bool_)
