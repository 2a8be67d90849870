"""One compiled pass over histories: the parts pick shortlists, and describe each item of them."""

from math import log
from typing import NamedTuple

import numpy as np

from app.core.compiled import FloatGrid, IndexGrid, Real, helper, long_kernel, taken, vector_helper
from app.core.events import Floats
from app.core.items import Mask
from app.core.models.mix import links, taste, transitions, trend
from app.core.models.mix.part import Histories, history_of, latest_of
from app.core.models.mix.retrieval import (
    Found,
    Retrieval,
    add,
    best,
    clear,
    list_of,
    start,
    turns_of,
)
from app.core.rows import Indices

STRONGEST_RATIO = 20
# A feature whose best is below this says nothing.
SMALLEST_BEST = 1e-12
USUAL_LENGTH = 16


class Parts(NamedTuple):
    """Named after `PARTS`, in the order of their features. One that learned nothing is idle."""

    of_taste: taste.Given = taste.NOTHING
    of_links: links.Given = links.NOTHING
    of_transitions: transitions.Given = transitions.NOTHING
    of_trend: trend.Given = trend.NOTHING


class Layout(NamedTuple):
    """Of the features. The parts' are followed by the retrieval's sum, and by two of popularity."""

    # The first row of each part, and of what follows them.
    firsts: Indices
    is_relative: Mask
    floors: Floats


class Dampings(NamedTuple):
    of_all: Floats
    # For probes: each one's distinct unmet items, end to end, and theirs without that probe.
    # Those are put into `of_all` during its turn, so no other thread may read that.
    unmet: Indices
    offsets: Indices
    of_unmet: Floats


class Wanted(NamedTuple):
    places: int
    # What speaks for each item before any history, and the items that are candidates by that.
    standing: Floats
    standing_items: Indices
    # Each user's, end to end.
    seen: Indices
    seen_offsets: Indices
    # This many of the latest liked items follow the shortlist.
    repeats: int
    # What some items start with, below 0.
    losses: Found


@vector_helper
def _rescale(values: Floats, scale: Real, lowest: Real, floor: Real) -> None:
    for at in range(len(values)):
        values[at] = max(min(values[at] * scale, np.float32(STRONGEST_RATIO)), lowest) + floor


@helper
def _scale(features: FloatGrid, new: int, layout: Layout) -> None:
    """A relative feature is measured by its best among the first `new` items."""
    for row, floor in enumerate(layout.floors):
        if layout.is_relative[row]:
            highest = np.float32(0)
            for value in features[row][:new]:
                highest = max(highest, value)
            scale = 1 / float(highest) if highest > SMALLEST_BEST else 0.0
            _rescale(features[row], np.float32(scale), np.float32(0 if floor else -1), floor)


@helper
def _popularity(damping: Floats, items: Indices, length: int, out: FloatGrid) -> None:
    log_length = log(length / USUAL_LENGTH)
    for column, item in enumerate(items):
        out[0, column] = -2 * np.log(damping[item])
        out[1, column] = out[0, column] * log_length


@helper
def _swap(dampings: Dampings, user: int) -> None:
    of_all, unmet, offsets, of_unmet = dampings
    if len(offsets):
        for at in range(offsets[user], offsets[user + 1]):
            of_all[unmet[at]], of_unmet[at] = of_unmet[at], of_all[unmet[at]]


@long_kernel
def shortlists(
    parts: Parts,
    histories: Histories,
    dampings: Dampings,
    wanted: Wanted,
    layout: Layout,
    retrieval: Retrieval,
) -> tuple[Indices, IndexGrid, FloatGrid, Floats]:
    """For each user: the length, the items, a row for each feature, and the best score by taste.

    No feature is logged yet, and a short list's are padded with 1. The last user's candidates are
    left in `retrieval`.
    """
    of_taste, of_links, of_transitions, of_trend = parts
    places, standing, standing_items, seen, seen_offsets, repeats, losses = wanted
    _, links_row, transitions_row, trend_row, own_row = layout.firsts
    users, height, damping = len(seen_offsets) - 1, len(layout.floors), dampings.of_all
    lengths, best_tastes = np.empty(users, np.int64), np.empty(users, np.float32)
    items = np.zeros((users, places + repeats), np.int64)
    features = np.zeros((users * height, places + repeats), np.float32)
    for user in range(users):
        clear(retrieval)
        _swap(dampings, user)
        history, out = history_of(histories, user), features[user * height : (user + 1) * height]
        start(retrieval, seen[seen_offsets[user] : seen_offsets[user + 1]])
        add(retrieval, losses.items, losses.values)
        best_tastes[user] = taste.read(of_taste, user, retrieval)
        linked = links.read(of_links, user, history, damping, retrieval)
        following = transitions.read(of_transitions, user, history, damping, retrieval)
        turns_of(retrieval, standing_items)
        new, retrieved = best(retrieval, places, standing)
        for column, item in enumerate(new):
            items[user, column], out[own_row, column] = item, retrieved[column]
        lengths[user] = len(new)
        for item in taken(history.items, latest_of(history.places, repeats)):
            items[user, lengths[user]] = item
            lengths[user] += 1

        listed = list_of(retrieval, items[user][: lengths[user]])
        if links_row > 0:
            taste.describe(of_taste, user, listed, out[:links_row])
        if transitions_row > links_row:
            links.describe(linked, damping, listed, out[links_row:transitions_row])
        if trend_row > transitions_row:
            transitions.describe(following, listed, out[transitions_row:trend_row])
        if own_row > trend_row:
            trend.describe(of_trend, listed, out[trend_row:own_row])
        _scale(out, len(new), layout)
        _popularity(damping, listed.items, len(history.items), out[own_row + 1 :])
        out[:, lengths[user] :] = 1
        _swap(dampings, user)
    return lengths, items, features, best_tastes
