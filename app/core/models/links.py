"""How often two items share a history: what a low rank cannot hold when data is sparse.

Co-occurrence is a sum over users, so the shards' links add up to those of unsharded data.
"""

import numpy as np
import torch

from app.core.models.base import Weights
from app.core.rows import Indices, Rows

WINDOWS = (256, 128, 64, 32, 16, 8)
_STRENGTH_BITS = 16
_STRENGTH_UNIT = 1024


def count_links(rows: Rows, budget: int, generator: torch.Generator) -> Weights:
    """At most `budget` links, in compressed sparse rows over `rows.item_ids`; none if dense.

    A user with n items adds 1/√n to each of their pairs. In a long history, each item links only
    to a random window of the others, with the strength scaled up to match.
    """
    window = _window(rows, budget)
    if not window:
        return {}
    items, users, lengths = len(rows.item_ids), rows.row_users, rows.lengths
    shuffle = torch.randperm(rows.interactions, generator=generator).numpy()
    shuffled = rows.indices[np.argsort(users * rows.interactions + shuffle)]
    partners = np.minimum(lengths - 1, window)
    exact = (lengths - 1) / np.maximum(partners, 1) / np.sqrt(lengths)
    strength = (exact * _STRENGTH_UNIT).round().clip(1, 2**_STRENGTH_BITS - 1).astype(np.int64)

    def per_pair(of_interaction: Indices) -> Indices:
        return np.repeat(of_interaction, partners[users])

    first, length = per_pair(rows.indptr[users]), per_pair(lengths[users])
    partner = ranges(np.arange(rows.interactions) + 1, partners[users])
    partner -= length * (partner >= first + length)
    # The strength rides in the low bits, because a plain sort is several times faster than argsort.
    pairs = (per_pair(shuffled) * items + shuffled[partner]) << _STRENGTH_BITS
    pairs |= per_pair(strength[users])
    pairs.sort()
    cells = pairs >> _STRENGTH_BITS
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    totals = np.add.reduceat(pairs & (2**_STRENGTH_BITS - 1), starts)
    cells = cells[starts]
    return {
        "link_offsets": torch.from_numpy(cells.searchsorted(np.arange(items + 1) * items)),
        "link_targets": torch.from_numpy((cells % items).astype(np.int32)),
        "link_strengths": torch.from_numpy((totals / _STRENGTH_UNIT).astype(np.float32)),
    }


def ranges(starts: Indices, lengths: Indices) -> Indices:
    """`arange(start, start + length)` for each pair, end to end."""
    shifts: Indices = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return shifts + np.arange(len(shifts))


def _window(rows: Rows, budget: int) -> int:
    """The widest window that fits the budget, or 0 for no links."""
    if not rows.is_sparse:
        return 0
    lengths = rows.lengths
    fitting = (w for w in WINDOWS if 0 < (lengths * np.minimum(lengths - 1, w)).sum() <= budget)
    return next(fitting, 0)
