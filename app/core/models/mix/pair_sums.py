"""Counting the pairs in users' histories: a shard's table, and a probe's own share of it.

What a user adds depends on their own events alone, so that it can be told apart and taken away.
"""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.items import Mask
from app.core.models.mix.index.numbering import distinct
from app.core.models.mix.index.table import Table, narrowest, summed
from app.core.models.mix.part import Counted
from app.core.models.mix.reader import OwnPairs
from app.core.models.mix.timeline import Timeline
from app.core.recipe import Recipe
from app.core.rows import Indices

# Few enough to stay in the processor's cache.
PAIRS_AT_ONCE = 65_536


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
    def pairs(self, events: Timeline, firsts: Indices, partners: Indices) -> tuple[Indices, Array]:
        """For the pairs that start at these events: the second event, and a strength above 0."""

    def count(self, shard: Counted, recipe: Recipe) -> Arrays:
        events = self.events(shard).events
        partners, items = self.partners(events), len(events.rows.item_ids)
        if not partners.any():
            return {}
        bits = items.bit_length()
        by_item = narrowest(events.items).argsort(kind="stable")
        starts = np.concatenate([[0], np.bincount(events.items, minlength=items).cumsum()])
        block = np.bincount(events.items, partners, items).cumsum() // PAIRS_AT_ONCE
        lengths, columns = [], []
        for first, stop in pairwise([*np.flatnonzero(np.diff(block, prepend=-1)).tolist(), items]):
            firsts = by_item[starts[first] : starts[stop]]
            seconds, strengths = self.pairs(events, firsts, partners[firsts])
            cells = ((events.items[firsts] - first) << bits).repeat(partners[firsts])
            cells |= events.items.take(seconds)
            users = None
            if self.repeats and recipe.min_link_users > 1:
                stride = len(events.lengths)
                users = summed(distinct(cells * stride + events.users[seconds]) // stride, [])[2]
            cells, sums, occurrences = summed(cells, [strengths])
            if (users := users if self.repeats else occurrences) is not None:
                sums.append(users)
            lengths.append(np.diff(cells.searchsorted(np.arange(stop - first + 1) << bits)))
            columns.append([narrowest(column) for column in (cells & (2**bits - 1), *sums)])
        targets, *totals = map(np.concatenate, zip(*columns, strict=True))
        return Table(np.concatenate([[0], *lengths]).cumsum(), targets, totals).stored(self.name)

    def own_pairs(self, probes: Counted, positions: Indices) -> list[OwnPairs]:
        """For each probe, its pairs that lead to something that it holds out."""
        counted = self.events(probes)
        events, partners = counted.events, self.partners(counted.events)
        (firsts,) = self.may_lead_to(counted).nonzero()
        seconds, strengths = self.pairs(events, firsts, partners[firsts])
        (held,) = counted.held_out.take(seconds).nonzero()
        firsts, items = firsts.repeat(partners[firsts])[held], len(positions)
        cells = (events.users[firsts] * items + events.items[firsts]) * items
        cells, (totals,), _ = summed(cells + events.items[seconds[held]], [strengths[held]])
        sources, targets = positions[cells // items % items], positions[cells % items]
        ends = cells.searchsorted(np.arange(len(events.lengths) + 1) * items**2).tolist()
        return [OwnPairs(sources[a:b], targets[a:b], totals[a:b]) for a, b in pairwise(ends)]

    def may_lead_to(self, counted: Counted) -> Mask:
        """The events at which a pair to a held-out one may start."""
        return np.ones(len(counted.held_out), np.bool_)


def in_units(strengths: Array) -> Array:
    return np.maximum(np.rint(strengths, out=strengths), 1, out=strengths).astype(np.uint32)
