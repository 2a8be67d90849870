"""Each item's users by day: what is wanted now.

A shard knows no "now". Each release finds its own in the data that remains. The index has integer
sums that fade towards a horizon a few days on, so that a new day seldom changes every item.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.core.arrays import Array, Arrays
from app.core.compiled import FloatGrid, IndexGrid, helper
from app.core.events import DATED, DAY, HOUR, Floats
from app.core.models.mix.index.shard import Shard
from app.core.models.mix.index.table import narrowest, summed
from app.core.models.mix.index.whole import Index
from app.core.models.mix.part import Batch, Counted, Feature
from app.core.models.mix.reader import Reader
from app.core.models.mix.retrieval import Listed, Retrieval
from app.core.models.mix.timeline import Timeline
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.sorting import stable_order

HALF_LIVES = np.array([14, 60])
REMEMBERED_DAYS = 8 * max(HALF_LIVES)
# Popularity counts as this many recent events, so that a handful of dated ones makes no trend.
POPULARITY_EVENTS = 300
# Rows that follow a silence this long are taken for wrong dates, while they are this rare.
SILENT_DAYS = 30
STRAY_SHARE = 0.01
# Shorter than the silence, so that strays lie beyond the horizon.
HORIZON_STEP = 16
WEIGHT_UNIT = 64
FADING_UNIT = 2**16
FADING = np.rint(FADING_UNIT * 0.5 ** (np.arange(REMEMBERED_DAYS + 1) / HALF_LIVES[:, None]))
RETRIEVAL_WEIGHTS = (0.0, 0.2, 1.5)


class Trend:
    """The features are an item's share now over its share of all time."""

    features = (
        Feature("of two weeks", (0, 0.4, 1.6), relative=False, floor=0),
        Feature("of two months", (0, 0.2, -0.6), relative=False, floor=0),
    )

    def count(self, shard: Counted, recipe: Recipe, cores: int = 1) -> Arrays:
        hours = shard.events.moments[shard.events.stamps & DATED > 0] // HOUR
        if not len(hours):
            return {}
        hours, by_day = hours.take(stable_order(hours)), _by_day(shard.events)
        last_hours = hours[np.append(np.diff(hours // 24) > 0, True)]
        starts = by_day["trend_days"].searchsorted(last_hours // 24)
        totals = np.add.reduceat(by_day["trend_totals"], starts, dtype=np.int64)
        return by_day | {"summary_last_hours": last_hours, "summary_day_totals": totals}

    def signal(self, reader: Reader, probes: Counted | None) -> "_Signal | None":
        index = reader.index
        if (horizon := horizon_of(index.facts)) is None:
            return None
        sums = index.sums
        if probes:
            whole, kept = probes.events, probes.events.take(~probes.held_out)
            held = _sums(whole, horizon) - _sums(kept, horizon)
            positions, sums = index.numbering.find(whole.rows.item_keys), sums.copy()
            sums[:, positions[positions >= 0]] -= held[:, positions >= 0]
        return _Signal(index, sums)


def facts_of(shards: Sequence[Shard]) -> dict[str, int]:
    """The hour of the latest event, unless only a few stray ones lie that far out."""
    dated = [shard.summary for shard in shards if "summary_last_hours" in shard.summary]
    if not dated:
        return {}
    hours = np.concatenate([summary["summary_last_hours"] for summary in dated])
    days = hours // 24
    by_day = np.bincount(
        days - days.min(), np.concatenate([s["summary_day_totals"] for s in dated])
    )
    (active,) = by_day.nonzero()
    later = by_day.sum() - by_day[active].cumsum()
    before_silence = np.diff(active, append=active[-1] + SILENT_DAYS + 1) > SILENT_DAYS
    is_end = before_silence & (later <= max(STRAY_SHARE * by_day.sum(), WEIGHT_UNIT))
    return {"trend_hour": int(hours[days <= days.min() + active[is_end.argmax()]].max())}


def horizon_of(facts: Mapping[str, int]) -> int | None:
    """A day, after that of the latest event."""
    if "trend_hour" not in facts:
        return None
    return (facts["trend_hour"] // 24 // HORIZON_STEP + 1) * HORIZON_STEP


def rows_for(horizon: int | None) -> int:
    return 0 if horizon is None else len(HALF_LIVES)


def faded(shard: Arrays, items: int, horizon: int | None) -> Indices:
    """Half-lives × the shard's items."""
    sums = np.zeros((rows_for(horizon), items), np.int64)
    if horizon is not None and "trend_days" in shard:
        span = slice(*shard["trend_days"].searchsorted([horizon - REMEMBERED_DAYS, horizon]))
        ages, totals = horizon - shard["trend_days"][span], shard["trend_totals"][span]
        for row, fading in zip(sums, FADING, strict=True):
            row[:] = np.bincount(shard["trend_items"][span], totals * fading.take(ages), items)
    return sums


def now_in(index: Index) -> int | None:
    """The moment at which the hour of the release's latest event began."""
    return index.facts["trend_hour"] * HOUR if "trend_hour" in index.facts else None


class Given(NamedTuple):
    """What makes an item's share of all users, and of the recent events at each half-life."""

    sums: IndexGrid
    of_own: Floats
    of_users: Floats
    floor: float


NOTHING = Given(np.zeros((0, 0), np.int64), np.zeros(0, "f"), np.zeros(0, "f"), 0.0)


@helper
def describe(given: Given, listed: Listed, out: FloatGrid) -> None:
    sums, of_own, of_users, floor = given
    for column, item in enumerate(listed.items):
        users = max(sums[0, item], 0)
        for row in range(1, len(sums)):
            share = of_own[row] * max(sums[row, item], 0) + of_users[row] * users
            out[row - 1, column] = (share + floor) / (of_own[0] * users + floor)


class _Signal:
    def __init__(self, index: Index, sums: Indices) -> None:
        days_ahead = (horizon_of(index.facts) or 0) - index.facts["trend_hour"] // 24
        totals = sums.sum(axis=1).clip(min=0)
        in_events = 2 ** (days_ahead / HALF_LIVES) / (WEIGHT_UNIT * FADING_UNIT)
        recent = totals[1:] * in_events + POPULARITY_EVENTS
        of_own = np.array([1 / totals[0], *(in_events / recent)], np.float32)
        of_users = np.array([0, *(POPULARITY_EVENTS / totals[0] / recent)], np.float32)
        # An item with few events has a ratio near 1.
        self._given = Given(sums, of_own, of_users, 0.2 / len(index))
        # Over the catalogue, with 1 for the most wanted item.
        self.wanted: Floats = np.multiply(sums[0], of_users[1], dtype=np.float32)
        self.wanted += np.multiply(sums[1], of_own[1], dtype=np.float32)
        self.wanted /= self.wanted.max()

    def given(self, batch: Batch) -> Given:
        return self._given

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        pass

    def support(self, profile: Profile, items: Indices) -> None:
        pass


def wanted_by(signal: object) -> Floats | None:
    return signal.wanted if isinstance(signal, _Signal) else None


def _sums(events: Timeline, horizon: int) -> Indices:
    """What these events add to the index's sums for each item."""
    items = len(events.rows.item_ids)
    counts = np.bincount(events.latest_of_pairs.items, minlength=items)
    return np.vstack([counts, faded(_by_day(events), items, horizon)])


def _by_day(timeline: Timeline) -> dict[str, Array]:
    """Ascending by day. A user counts once a day for an item, with their greatest weight."""
    events = timeline.take(timeline.stamps & DATED > 0)
    if not len(events.items):
        return {}
    days, items = events.moments // DAY, len(events.rows.item_ids)
    cells = (days - days.min()) * items + events.items
    units = np.rint(events.weights * WEIGHT_UNIT).clip(min=1).astype(np.int64)
    if len(timeline.latest_of_pairs.items) < len(timeline.items):
        order = stable_order(cells, events.users, units)
        is_last = np.append(
            (np.diff(cells[order]) != 0) | (np.diff(events.users[order]) != 0), True
        )
        cells, units = cells[order[is_last]], units[order[is_last]]
    cells, totals = summed(cells, units)
    return {
        "trend_days": (cells // items + days.min()).astype(np.int32),
        "trend_items": narrowest(cells % items),
        "trend_totals": narrowest(totals),
    }
