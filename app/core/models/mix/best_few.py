"""The best few of a request's candidates, best first. The earlier item wins a tie.

The method is that of `selection.contenders`, for kernels.
"""

import numpy as np

from app.core.compiled import Int32s, helper, vector_helper
from app.core.events import Floats
from app.core.rows import Indices

_ITEM_BITS = 2**32 - 1
_LOWEST = -(2**31)
# A bar need not be exact: a lower one lets a few more through to the sort.
_FINEST_STEP = 2**12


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


@helper
def _first(keys: Indices, count: int) -> tuple[Indices, Floats]:
    keys.sort()
    size = min(count, len(keys))
    items, bits = np.empty(size, np.int64), np.empty(size, np.int32)
    for at, key in enumerate(keys[:size]):
        items[at], bits[at] = key & _ITEM_BITS, _ordered(~key >> 32)
    return items, bits.view(np.float32)


@helper
def best_few(items: Indices, values: Floats, count: int) -> tuple[Indices, Floats]:
    """It overwrites `values`."""
    return _first(_keys_of_best(items, values, count, _LOWEST), count)


@helper
def best_above_zero(items: Indices, values: Floats, count: int) -> tuple[Indices, Floats]:
    return _first(_keys_of_best(items, values, count, 1), count)
