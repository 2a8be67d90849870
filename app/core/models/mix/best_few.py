"""The best few of a request's candidates, best first. The earlier item wins a tie.

The method is that of `selection.contenders`, compiled: with that one a list takes a sixth longer.
"""

import numpy as np

from app.core.compiled import Int32s, helper, kernel, vector_helper
from app.core.events import Floats
from app.core.rows import Indices

_ITEM_BITS = 2**32 - 1
_LOWEST = -(2**31)
# A bar need not be exact: a lower one lets a few more through to the sort.
_FINEST_STEP = 2**12


def by_sum(items: Indices, values: Floats, table: Floats, count: int) -> tuple[Indices, Floats]:
    """By an item's value plus its entry in `table`."""
    return _first(_keys_of_sums(items, values, table, count), count)


def by_product(items: Indices, values: Floats, table: Floats, count: int) -> tuple[Indices, Floats]:
    """By an item's value times its entry in `table`, of those where that is above 0."""
    return _first(_keys_of_products(items, values, table, count), count)


def _first(keys: Indices, count: int) -> tuple[Indices, Floats]:
    keys.sort()
    return _unpacked(keys[:count])


@helper
def _ordered(bits: np.int64) -> np.int64:
    """From a float's bits to an integer that sorts as the float does, and back."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


@vector_helper
def _bar(values: Int32s, count: int) -> int:
    """What the best `count` all reach, and few others: the `count`th of the maxima of groups."""
    groups = 64 * (count // 16 + 2)
    maxima = np.full(groups, _LOWEST, np.int32)
    for start in range(0, len(values), groups):
        some = values[start : start + groups]
        for at in range(len(some)):
            maxima[at] = max(maxima[at], some[at])
    bar, step = _LOWEST, 2**31
    while step >= _FINEST_STEP:
        reaching, higher = np.int32(0), np.int32(bar + step)
        for at in range(groups):
            reaching = np.int32(reaching + (maxima[at] >= higher))
        bar, step = (bar + step if reaching >= count else bar), step // 2
    return bar


@vector_helper
def _keys_of_best(items: Indices, values: Floats, count: int, lowest: int) -> Indices:
    """Of a few more than `count`. A key is lower for a higher value, then for an earlier item."""
    bits = values.view(np.int32)
    for at in range(len(bits)):
        bits[at] = _ordered(bits[at])
    keys, found, bar = np.empty(len(bits), np.int64), 0, max(_bar(bits, count), lowest)
    for at in range(len(bits)):
        if bits[at] >= bar:
            keys[found] = ~np.int64(bits[at]) << 32 | items[at]
            found += 1
    return keys[:found]


@vector_helper
def _looked_up(table: Floats, items: Indices) -> Floats:
    highest = np.uint64(0)
    for at in range(len(items)):
        highest = max(highest, np.uint64(items[at]))
    if highest >= np.uint64(len(table)):
        raise IndexError("There is no such item.")
    values = np.empty(len(items), np.float32)
    for at in range(len(items)):
        values[at] = table[np.uint64(items[at])]
    return values


@kernel
def _keys_of_sums(items: Indices, values: Floats, table: Floats, count: int) -> Indices:
    return _keys_of_best(items, _looked_up(table, items) + values, count, _LOWEST)


@kernel
def _keys_of_products(items: Indices, values: Floats, table: Floats, count: int) -> Indices:
    return _keys_of_best(items, _looked_up(table, items) * values, count, 1)


@kernel
def _unpacked(keys: Indices) -> tuple[Indices, Floats]:
    items, bits = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    for at, key in enumerate(keys):
        items[at], bits[at] = key & _ITEM_BITS, _ordered(~key >> 32)
    return items, bits.view(np.float32)
