"""The best few of many scores, without sorting them all.

numpy's partition slows down tenfold on the long runs of equal scores that sparse data gives.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from app.core.rows import Indices

_GROUPS_A_PLACE = 4
_MIN_GROUPS = 256
# Clearing this many bytes takes as long as one binary search.
_BYTES_A_SEARCH = 512
# Picking out more than this share costs more than testing all.
_FEW_PASSED = 0.25


def among(items: Indices, members: Indices, catalogue: int) -> NDArray[np.bool_]:
    """`np.isin` for positions in a catalogue, or -1, at a cost that follows the smaller side."""
    if not len(members):
        return np.zeros(len(items), np.bool_)
    if catalogue < _BYTES_A_SEARCH * (len(items) + len(members)):
        is_member = np.zeros(catalogue + 1, np.bool_)
        is_member[members] = True
        return is_member.take(items)
    members = np.sort(members)
    found: NDArray[np.bool_] = members.take(members.searchsorted(items), mode="clip") == items
    return found


def narrowed(
    passed: NDArray[np.bool_], items: Indices, test: Callable[[Indices], NDArray[np.bool_]]
) -> NDArray[np.bool_]:
    """`passed & test(items)`. After a narrow filter, only the few that passed are tested."""
    if np.count_nonzero(passed) > _FEW_PASSED * len(items):
        return passed & test(items)
    (left,) = passed.nonzero()
    both = np.zeros_like(passed)
    both[left] = test(items.take(left))
    return both


def matches(items: Indices, members: Indices) -> tuple[Indices, Indices]:
    """Where the items that are among these few distinct members are, in each."""
    order = members.argsort()
    ascending = np.append(members[order], -2)
    places = ascending[:-1].searchsorted(items)
    (found,) = (ascending.take(places) == items).nonzero()
    return found, order[places[found]]


def contenders(scores: NDArray[np.float32], count: int) -> Indices:
    """Ascending flat positions that include each row's best `count` ≥ 1, and all ties with them.

    Each row is dealt into groups. The `count` best group maxima are distinct entries, so the least
    of them is a bar that the row's best `count` all reach, and that few others do.
    """
    height, width = scores.shape
    groups = max(_GROUPS_A_PLACE * count, _MIN_GROUPS)
    if width >= 2 * groups:
        maxima = np.maximum.reduce(
            scores[:, : width - width % groups].reshape(height, -1, groups), 1
        )
    elif width > count:
        maxima = scores.copy()
    else:
        return np.arange(scores.size)
    maxima.sort()
    reaching: NDArray[np.bool_] = scores >= maxima[:, -count, None]
    return reaching.ravel().nonzero()[0]


def best_columns(scores: NDArray[np.float32], count: int) -> Indices:
    """Rows × min(count, columns): each row's best columns, best first. The earlier wins a tie."""
    height, width = scores.shape
    cells = contenders(scores, count)
    behind = -scores.take(cells)
    if height == 1:
        return cells[behind.argsort(kind="stable")[None, :count]]
    rows, columns = np.divmod(cells, width)
    places = rows.searchsorted(np.arange(height))[:, None] + np.arange(min(count, width))
    best: Indices = columns[np.lexsort((behind, rows))[places]]
    return best
