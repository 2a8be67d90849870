"""The numbers of a release's items: positions, in the order of their keys, and slots.

One item more or less moves the positions of all after it. Its slot stays while the process lives,
so the rows in memory name their targets by slot, and need no change. No result depends on slots.
"""

from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.core.compiled import Int32s, helper, kernel, long_kernel, prefetch_entry, vector_helper
from app.core.hashing import Keys
from app.core.rows import Indices

Number = TypeVar("Number", np.int64, np.uint64)

FEW_KEYS = 4096
_STEPS_GUESSED = 2
_AHEAD = 24


class UnknownItemError(LookupError):
    pass


class Buckets(NamedTuple):
    """Keys are uniform, so their first bits nearly always tell the position."""

    keys: Keys
    starts: Int32s
    shift: int


class Numbering:
    def __init__(self, keys: Keys) -> None:
        """`keys` are distinct and ascending."""
        self.keys = keys
        self.slot_of: Int32s = np.arange(len(keys), dtype=np.int32)
        self.position_of: Indices = np.arange(len(keys))
        self.has_moved = False
        shift = 63 - len(keys).bit_length()
        self.buckets = Buckets(keys, _bucket_starts(keys, shift), shift)

    def find(self, keys: Keys) -> Indices:
        """Each key's position, or -1."""
        search = _find_few if len(keys) <= FEW_KEYS else _find_many
        return search(self.buckets, keys)

    def positions(self, slots: Indices) -> Indices:
        return self.position_of.take(slots) if self.has_moved else slots

    def slots(self, positions: Indices) -> Int32s:
        return self.slot_of.take(positions) if self.has_moved else positions.astype(np.int32)

    def positions_of(self, keys: Keys) -> Indices:
        """As `find`, for keys that must be here."""
        positions = self.find(keys)
        if positions.min(initial=0) < 0:
            raise UnknownItemError
        return positions

    def slots_of(self, keys: Keys) -> Int32s:
        return self.slots(self.positions_of(keys))

    def including(self, keys: Keys) -> Self:
        """Its own and these, which are distinct and ascending."""
        if not len(added := keys[self.find(keys) < 0]):
            return self
        return self.following(np.insert(self.keys, self.keys.searchsorted(added), added))

    def following(self, keys: Keys) -> Self:
        """Of these keys, in which those that are here keep their slots."""
        if np.array_equal(keys, self.keys):
            return self
        following = type(self)(keys)
        moved = following.find(self.keys)
        is_new = np.ones(len(keys) + 1, np.bool_)  # position -1 lands on the last
        is_new[moved] = False
        position_of = np.append(moved, -1).take(self.position_of)
        following.position_of = np.concatenate([position_of, np.flatnonzero(is_new[:-1])])
        slot_of = np.empty(len(keys) + 1, np.int32)
        slot_of[following.position_of] = np.arange(len(following.position_of), dtype=np.int32)
        following.slot_of, following.has_moved = slot_of[:-1], len(self.position_of) > 0
        return following

    @cached_property
    def key_of(self) -> Keys:
        """By slot. That of an item which has gone is arbitrary."""
        return self.keys.take(self.position_of)


def distinct(numbers: NDArray[Number]) -> NDArray[Number]:
    """Ascending. It sorts its argument, and is several times faster than `np.unique`."""
    numbers.sort()
    return numbers.compress(np.append(numbers[1:] != numbers[:-1], True)[: len(numbers)])


@long_kernel
def _bucket_starts(keys: Keys, shift: int) -> Int32s:
    starts = np.zeros(2 ** (64 - shift) + 1, np.int32)
    for key in keys:
        starts[np.int64(key >> np.uint64(shift)) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    return starts


@vector_helper
def _search(keys: Keys, starts: Int32s, shift: int, wanted: Keys, positions: Indices) -> None:
    """A large catalogue is not in the processor's cache, so both steps are fetched ahead."""
    last, last_wanted, bits = np.uint64(len(keys) - 1), len(wanted) - 1, np.uint64(shift)
    for at in range(len(wanted)):
        prefetch_entry(starts, wanted[min(at + 2 * _AHEAD, last_wanted)] >> bits)
        prefetch_entry(keys, starts[wanted[min(at + _AHEAD, last_wanted)] >> bits])
        key = wanted[at]
        guess = min(np.uint64(starts[key >> bits]), last)
        for _ in range(_STEPS_GUESSED):
            guess = min(guess + np.uint64(keys[guess] < key), last)
        low = np.int64(guess)
        if keys[guess] < key:
            high = starts[np.int64(key >> bits) + 1] - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
        positions[at] = low if keys[low] == key else -1


@helper
def find(buckets: Buckets, wanted: Keys) -> Indices:
    keys, starts, shift = buckets
    positions = np.full(len(wanted), -1, np.int64)
    if len(keys):
        _search(keys, starts, shift, wanted, positions)
    return positions


@kernel
def _find_few(buckets: Buckets, wanted: Keys) -> Indices:
    return find(buckets, wanted)


@long_kernel
def _find_many(buckets: Buckets, wanted: Keys) -> Indices:
    return find(buckets, wanted)
