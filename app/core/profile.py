"""A person's events as a ranking reads them."""

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.compiled import IndexGrid, helper, kernel
from app.core.events import DATED, FLAG_BITS, LATEST, UNORDERED, Floats, Stamps
from app.core.rows import Indices

NO_ITEMS: Indices = np.zeros(0, np.int64)
_NO_WEIGHTS: Floats = np.zeros(0, np.float32)
# For histories this long, a call for each costs less than one larger sort.
_EVENTS_A_SORT = 64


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


def profiles_of(
    items: Indices, stamps: Stamps | None, weights: Floats, offsets: Sequence[int]
) -> list[Profile]:
    """From people's events, end to end, each one's in any order. With no stamps they have none.

    -1 is an item that the release does not know.
    """
    if stamps is None:
        stamps = np.full(len(items), UNORDERED << FLAG_BITS)
    spans, starts = [*starmap(slice, pairwise(offsets))], np.array(offsets)
    if _are_all_liked(items, weights):
        others = [(items[span], NO_ITEMS, _NO_WEIGHTS) for span in spans]
    else:
        keep = (items >= 0) & (weights > 0)
        others = [_seen_and_disliked(items[span], weights[span], keep[span]) for span in spans]
        items, stamps, weights = items[keep], stamps[keep], weights[keep]
        starts = keep.nonzero()[0].searchsorted(starts)
    liked, weights, places, repeats, facts = _by_person(
        items, stamps, FLAG_BITS, weights, starts, _order(items, starts), _order(stamps, starts)
    )
    profiles = []
    for (start, stop, steps, first, last), other in zip(facts.tolist(), others, strict=True):
        own, timing = slice(start, stop), _timing(steps, first >> FLAG_BITS, last)
        profiles.append(
            Profile(liked[own], weights[own], places[own], repeats[own], *timing, *other)
        )
    return profiles


def _seen_and_disliked(
    items: Indices, weights: Floats, keep: NDArray[np.bool_]
) -> tuple[Indices, Indices, Floats]:
    """Also takes every event of a disliked item out of `keep`."""
    if keep.all():
        return items, NO_ITEMS, _NO_WEIGHTS
    known = items >= 0
    if not (against := known & (weights < 0)).any():
        return items[known], NO_ITEMS, _NO_WEIGHTS
    disliked, which = np.unique(items[against], return_inverse=True)
    dislike_weights = np.zeros(len(disliked), np.float32)
    np.maximum.at(dislike_weights, which, -weights[against])
    keep &= ~np.isin(items, disliked)
    return items[known], disliked, dislike_weights


def _order(values: Indices, starts: Indices) -> Indices:
    """In which each person's ascend, whatever comes between them."""
    if len(starts) <= 2 or len(values) < _EVENTS_A_SORT * (len(starts) - 1):
        return values.argsort()
    return np.concatenate([values[a:b].argsort() + a for a, b in pairwise(starts.tolist())])


def _timing(steps: int, first_moment: int, last_stamp: int) -> tuple[bool, bool, int | None]:
    """A profile's `ordered`, `anonymous` and `last_dated`."""
    if not steps:
        return False, False, None
    last_moment = last_stamp >> FLAG_BITS
    ordered = last_moment > (first_moment if steps > 1 else UNORDERED)
    return ordered, first_moment >= LATEST, last_moment if last_stamp & DATED else None


@kernel
def _are_all_liked(items: Indices, weights: Floats) -> bool:
    liked = True
    for at, item in enumerate(items):
        liked &= (item >= 0) & (weights[at] > 0)
    return liked


@helper
def _grouped(order: Indices, owners: Indices, starts: Indices) -> Indices:
    """Each person's events together, and still in this order."""
    grouped, ends = np.empty(len(order), np.int64), starts.copy()
    for event in order:
        grouped[ends[owners[event]]] = event
        ends[owners[event]] += 1
    return grouped


@kernel
def _by_person(
    items: Indices,
    stamps: Stamps,
    flag_bits: int,
    weights: Floats,
    starts: Indices,
    by_item: Indices,
    by_stamp: Indices,
) -> tuple[Indices, Floats, Floats, Indices, IndexGrid]:
    """Each person's distinct items, with their weights, places and repeats, end to end.

    Last comes a row a person: where theirs start and stop, their number of steps, and their first
    and last stamp. An item's events at one moment are one step, as in training.
    """
    size, people = len(items), len(starts) - 1
    owners, facts = np.empty(size, np.int64), np.zeros((people, 5), np.int64)
    for person in range(people):
        owners[starts[person] : starts[person + 1]] = person
    by_item, by_stamp = _grouped(by_item, owners, starts), _grouped(by_stamp, owners, starts)
    liked, number_of, count = np.empty(size, np.int64), np.empty(size, np.int64), 0
    greatest, places = np.zeros(size, np.float32), np.empty(size, np.float32)
    # For each item its latest moment, as a number, and for each moment the steps before it.
    latest, repeats = np.zeros(size, np.int64), np.zeros(size, np.int64)
    before = np.zeros(size + 2, np.int64)
    for person in range(people):
        start, stop, first, moment, steps = starts[person], starts[person + 1], count, 0, 0
        for at in range(start, stop):
            event = by_item[at]
            count += at == start or items[event] != liked[count - 1]
            liked[count - 1], number_of[event] = items[event], count - 1
            greatest[count - 1] = max(greatest[count - 1], weights[event])
        for at in range(start, stop):
            stamp, number = stamps[by_stamp[at]], number_of[by_stamp[at]]
            moment += at == start or stamp >> flag_bits != stamps[by_stamp[at - 1]] >> flag_bits
            if latest[number] != moment:
                latest[number] = moment
                repeats[number] += 1
                steps += 1
            before[moment + 1] = steps
        for number in range(first, count):
            own = latest[number]
            places[number] = (before[moment] + steps - before[own] - before[own + 1]) / 2
        facts[person, 0], facts[person, 1], facts[person, 2] = first, count, steps
        if steps:
            facts[person, 3], facts[person, 4] = stamps[by_stamp[start]], stamps[by_stamp[stop - 1]]
    return liked, greatest, places, repeats, facts
