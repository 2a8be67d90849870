"""Sorting integers by their digits, which numpy does only for those of 16 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_DIGIT_BITS = 16


def stable_order(*keys: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
    """By the first key, its ties by the next, and so on. Each pass takes linear time."""
    digits = []
    for key in reversed(keys) if len(keys[0]) else ():
        # A difference too large for its type wraps round, and is right again as unsigned.
        above_least = (key - key.min()).view(f"u{key.itemsize}")
        shifts = range(0, int(above_least.max()).bit_length(), _DIGIT_BITS)
        digits += [(above_least >> shift).astype(np.uint16) for shift in shifts]
    return np.lexsort(digits) if digits else np.arange(len(keys[0]))


def ranked(numbers: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct ones, ascending, and each number's place among them."""
    order = stable_order(numbers)
    ascending, is_first = numbers.take(order), np.ones(len(order), np.bool_)
    is_first[1:] = ascending[1:] != ascending[:-1]
    places = np.empty_like(order)
    places[order] = is_first.cumsum() - 1
    return ascending.compress(is_first), places
