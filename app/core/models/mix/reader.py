"""The index as a ranking reads it: whole, or less the answers of the probe that is ranked."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.core.compiled import FloatGrid, IndexGrid, Real, helper, kernel, vector_helper
from app.core.events import Floats
from app.core.models.mix.index.stack import Addresses, Stack, as_floats
from app.core.models.mix.index.table import SUMS, offsets_of
from app.core.models.mix.index.whole import Index
from app.core.profile import NO_ITEMS
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.selection import matches


class OwnPairs(NamedTuple):
    """The distinct pairs that one user added, in the order of their positions."""

    sources: Indices
    targets: Indices
    strengths: Indices


class Pairs(NamedTuple):
    """The merged pairs that start at some items, end to end."""

    offsets: Indices
    targets: Indices
    # The table's sums × pairs.
    sums: FloatGrid

    def between(self, items: Indices) -> Floats:
        """The table's sums × sources × these distinct items."""
        sources = np.arange(len(self.offsets) - 1).repeat(np.diff(self.offsets))
        pairs, columns = matches(self.targets, items)
        placed = np.zeros((len(self.sums), len(self.offsets) - 1, len(items)), np.float32)
        placed[:, sources[pairs], columns] = self.sums[:, pairs]
        return placed


class Answers(NamedTuple):
    """What a probe holds out, and a ranking must read the index without."""

    # By table.
    pairs: Mapping[str, OwnPairs]
    # The items that it would not have met.
    items: Indices


class PairTable(NamedTuple):
    """What a kernel needs to read pairs."""

    stack: Addresses
    # Empty while slots are positions.
    position_of: Indices
    # The `OwnPairs` of a batch of probes, end to end, as three rows. Otherwise both are empty.
    own: IndexGrid
    own_offsets: Indices
    kept: int
    fewest_users: int


_NO_OWN = np.zeros((len(OwnPairs._fields), 0), np.int64)
NO_TABLE = PairTable(Stack.of([], len(SUMS)).addresses, NO_ITEMS, _NO_OWN, NO_ITEMS, 0, 0)


class Reader:
    def __init__(self, index: Index, recipe: Recipe) -> None:
        self.index = index
        # 1 / √(users + 1), for each item.
        self.damping = damping_of(index.counts)
        moved = index.numbering.position_of if index.numbering.has_moved else NO_ITEMS
        cut = recipe.links_per_item, recipe.min_link_users
        self._tables = {
            name: PairTable(index.stacks[name].addresses, moved, _NO_OWN, NO_ITEMS, *cut)
            for name in index.tables
        }

    def table(self, name: str, without: Sequence[Answers] = ()) -> PairTable:
        """Each user of a batch reads it as if they had not given their answers."""
        if not without:
            return self._tables[name]
        own = [np.asarray(answers.pairs.get(name, _NO_OWN)) for answers in without]
        offsets = offsets_of(np.array([pairs.shape[1] for pairs in own]))
        return self._tables[name]._replace(own=np.hstack(own), own_offsets=offsets)

    def pairs(self, name: str, sources: Indices) -> Pairs:
        return Pairs(*pairs_from(self.table(name), 0, sources))


@vector_helper
def _least(strengths: Floats) -> Real:
    """Floats of 0 or more are in the order of their bits, which vector registers compare."""
    bits, least = strengths.view(np.int32), np.int32(2**31 - 1)
    for at in range(len(bits)):
        least = min(least, bits[at])
    weakest: np.float32 = np.int32(least).view(np.float32)
    return weakest


@helper
def _take_away(
    table: PairTable,
    user: int,
    sources: Indices,
    offsets: Indices,
    targets: Indices,
    sums: FloatGrid,
) -> None:
    span = slice(table.own_offsets[user], table.own_offsets[user + 1])
    own_sources, own_targets, own_strengths = (
        table.own[0][span],
        table.own[1][span],
        table.own[2][span],
    )
    for row, source in enumerate(sources):
        own, at, stop = np.searchsorted(own_sources, source), offsets[row], offsets[row + 1]
        if own == len(own_sources) or own_sources[own] != source:
            continue
        # A pair that only this user lifted into a full row would give the answer away.
        weakest = _least(sums[0][at:stop]) if stop - at >= table.kept else 0
        while own < len(own_sources) and own_sources[own] == source and at < stop:
            if targets[at] == own_targets[own]:
                left = sums[0, at] - own_strengths[own]
                stays = left >= weakest
                if len(sums) > 1:
                    stays &= sums[1, at] - 1 >= table.fewest_users
                    sums[1, at] = (sums[1, at] - 1) * stays
                sums[0, at] = left * stays
            own, at = (own, at + 1) if targets[at] < own_targets[own] else (own + 1, at)


@kernel
def pairs_from(table: PairTable, user: int, sources: Indices) -> tuple[Indices, Indices, FloatGrid]:
    offsets, targets, sums = as_floats(table.stack, sources)
    position_of = table.position_of
    if len(position_of):
        for at, slot in enumerate(targets):
            targets[at] = position_of[slot]
    if len(table.own_offsets):
        _take_away(table, user, sources, offsets, targets, sums)
    return offsets, targets, sums


def damping_of(counts: Indices) -> Floats:
    return np.asarray(1 / np.sqrt(counts.astype(np.float32) + 1), np.float32)
