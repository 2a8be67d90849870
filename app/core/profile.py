"""One person's events as a ranking reads them."""

from dataclasses import dataclass

import numpy as np

from app.core.events import DATED, FLAG_BITS, LATEST, UNORDERED, Floats, Stamps
from app.core.rows import Indices

NO_ITEMS: Indices = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Profile:
    """Items are positions in the catalogue, and `items` holds the liked ones: distinct, ascending.

    `weights`, `places` and `repeats` are parallel to it.
    """

    items: Indices
    weights: Floats
    # How many events follow the item's latest one. Events at one moment share their mean place.
    places: Floats
    repeats: Indices
    # Whether some event is known to be the latest.
    ordered: bool
    # Whether every event came with the request.
    anonymous: bool
    # The moment of the latest event, if its sender gave one.
    last_dated: int | None
    # Every item with an event of any weight, in any order.
    seen: Indices
    disliked: Indices
    dislike_weights: Floats


def profile_of(items: Indices, stamps: Stamps | None, weights: Floats | None) -> Profile:
    """From events in any order, where -1 is an item that the release does not know.

    With no stamps the events have no order, and with no weights each counts as 1.
    """
    if weights is None:
        weights = np.ones(len(items), np.float32)
    keep = items >= 0
    seen = items if keep.all() else items[keep]
    disliked, dislike_weights = NO_ITEMS, weights[:0]
    if weights.min(initial=1) <= 0:
        against = keep & (weights < 0)
        disliked, which = np.unique(items[against], return_inverse=True)
        dislike_weights = np.zeros(len(disliked), np.float32)
        np.maximum.at(dislike_weights, which, -weights[against])
        keep &= (weights > 0) & ~np.isin(items, disliked)
    if not keep.all():
        items, weights = items[keep], weights[keep]
        stamps = None if stamps is None else stamps[keep]

    order = items.argsort() if stamps is None else np.lexsort((stamps, items))
    items, weights = items[order], weights[order]
    is_latest = np.ones(len(items), np.bool_)
    np.not_equal(items[1:], items[:-1], out=is_latest[:-1])
    (latest,) = is_latest.nonzero()
    repeats = np.ones(len(latest), np.int64)
    places, ordered, last_dated = np.zeros(len(latest), np.float32), False, None
    anonymous = False
    if stamps is not None and len(items):
        moments = stamps[order] >> FLAG_BITS
        in_order = moments
        if len(latest) < len(items):
            # An item's events at one moment are one step, as in training.
            is_step = is_latest | (np.diff(moments, append=0) != 0)
            in_order, repeats = moments[is_step], np.diff(is_step.cumsum()[latest], prepend=0)
        in_order, moments = np.sort(in_order), moments[latest]
        ranks = in_order.searchsorted(moments) + in_order.searchsorted(moments, "right")
        places = (ranks.max() - ranks).astype(np.float32) / 2
        ordered = in_order[-1] > (in_order[0] if len(in_order) > 1 else UNORDERED)
        anonymous = bool(in_order[0] >= LATEST)
        last = int(stamps.max())
        last_dated = last >> FLAG_BITS if last & DATED else None
    if len(latest) < len(items):
        weights = np.maximum.reduceat(weights, np.concatenate([[0], latest[:-1] + 1]))
        items = items[latest]
    return Profile(
        items,
        weights,
        places,
        repeats,
        bool(ordered),
        anonymous,
        last_dated,
        seen,
        disliked,
        dislike_weights,
    )
