"""One person's events as a ranking reads them."""

from typing import NamedTuple

import numpy as np

from app.core.compiled import kernel
from app.core.events import DATED, FLAG_BITS, LATEST, UNORDERED, Floats, Stamps
from app.core.rows import Indices

NO_ITEMS: Indices = np.zeros(0, np.int64)


class Profile(NamedTuple):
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
    seen, disliked, dislike_weights = items, NO_ITEMS, weights[:0]
    if not _are_all_liked(items, weights):
        known = items >= 0
        seen, against, keep = items[known], known & (weights < 0), known & (weights > 0)
        if against.any():
            disliked, which = np.unique(items[against], return_inverse=True)
            dislike_weights = np.zeros(len(disliked), np.float32)
            np.maximum.at(dislike_weights, which, -weights[against])
            keep &= ~np.isin(items, disliked)
        items, weights = items[keep], weights[keep]
        stamps = None if stamps is None else stamps[keep]

    ordered, anonymous, last_dated = False, False, None
    moments = np.zeros(len(items), np.int64) if stamps is None else stamps >> FLAG_BITS
    by_moment = moments.argsort()
    liked, weights, places, repeats, steps = _by_item(
        items, moments, weights, items.argsort(), by_moment
    )
    if stamps is not None and steps:
        first, last = moments.item(by_moment[0]), stamps.item(stamps.argmax())
        ordered = last >> FLAG_BITS > (first if steps > 1 else UNORDERED)
        anonymous = first >= LATEST
        last_dated = last >> FLAG_BITS if last & DATED else None
    return Profile(
        liked,
        weights,
        places,
        repeats,
        ordered,
        anonymous,
        last_dated,
        seen,
        disliked,
        dislike_weights,
    )


@kernel
def _are_all_liked(items: Indices, weights: Floats) -> bool:
    liked = True
    for at, item in enumerate(items):
        liked &= (item >= 0) & (weights[at] > 0)
    return liked


@kernel
def _by_item(
    items: Indices, moments: Indices, weights: Floats, by_item: Indices, by_moment: Indices
) -> tuple[Indices, Floats, Floats, Indices, int]:
    """The distinct items, their weights, places and repeats, and the number of steps.

    An item's events at one moment are one step, as in training.
    """
    size = len(items)
    liked, number_of, count = np.empty(size, np.int64), np.empty(size, np.int64), 0
    greatest = np.zeros(size, np.float32)
    for event in by_item:
        count += count == 0 or items[event] != liked[count - 1]
        liked[count - 1], number_of[event] = items[event], count - 1
        greatest[count - 1] = max(greatest[count - 1], weights[event])
    # For each item its latest moment, as a number, and for each moment the steps before it.
    latest, repeats = np.zeros(count, np.int64), np.zeros(count, np.int64)
    before, moment, steps = np.zeros(size + 2, np.int64), 0, 0
    for at, event in enumerate(by_moment):
        moment += at == 0 or moments[event] != moments[by_moment[at - 1]]
        if latest[number_of[event]] != moment:
            latest[number_of[event]] = moment
            repeats[number_of[event]] += 1
            steps += 1
        before[moment + 1] = steps
    places = np.empty(count, np.float32)
    for number, own in enumerate(latest):
        places[number] = (before[moment] + steps - before[own] - before[own + 1]) / 2
    return liked[:count], greatest[:count], places, repeats, steps
