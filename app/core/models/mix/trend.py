"""Each item's users by day: what is wanted now.

A shard knows no "now". Each release finds its own in the data that remains.
"""

import numpy as np
import torch

from app.core.events import DATED, DAY, HOUR, Floats
from app.core.models.base import Shards, Weights
from app.core.models.mix.part import Counted, Describe, Earlier, Feature, Situation
from app.core.models.mix.timeline import Timeline
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices

HALF_LIVES = (14, 60)
REMEMBERED_DAYS = 8 * max(HALF_LIVES)
# Popularity counts as this many recent events, so that a handful of dated ones makes no trend.
POPULARITY_EVENTS = 300
# Rows that follow a silence this long are taken for wrong dates, while they are this rare.
SILENT_DAYS = 30
STRAY_SHARE = 0.01
RETRIEVAL_WEIGHTS = (0.0, 0.2, 1.5)


class Trend:
    """The features are logarithms of an item's share now over its share of all time."""

    features = (
        Feature("of two weeks", (0, 0.4, 1.7), relative=False),
        Feature("of two months", (0, 0.2, 0.5), relative=False),
    )

    def count(self, shard: Counted, recipe: Recipe) -> Weights:
        hours = np.unique(shard.everything.moments[shard.everything.stamps & DATED > 0] // HOUR)
        if not len(hours):
            return {}
        last_of_day = np.diff(hours // 24, append=hours[-1] // 24 + 1) > 0
        weights = {"trend_last_hours": torch.from_numpy(hours[last_of_day])}
        # Held-out events are the latest, which the served trend cannot do without.
        return (
            weights | _by_day("trend", shard.everything) | _by_day("trend_trained", shard.trained)
        )

    def merge(self, shards: Shards, recipe: Recipe, earlier: Earlier | None) -> Weights:
        dated = [shard for shard in shards.live_shards if "trend_days" in shards.weights(shard)]
        if not dated:
            return {}
        today = _today([shards.weights(shard) for shard in dated])
        hours = torch.cat([shards.weights(shard)["trend_last_hours"] for shard in dated])
        merged = {"trend_hour": hours[hours // 24 <= today].max().reshape(1)}
        for name, counts in (("trend", shards.counts), ("trend_trained", shards.trained_counts)):
            faded = np.tile(POPULARITY_EVENTS * counts / counts.sum(), (len(HALF_LIVES), 1))
            for shard in dated:
                _add_faded(faded, shards.weights(shard), name, shards.placed[shard], today)
            merged[name] = torch.from_numpy(faded / faded.sum(axis=1, keepdims=True)).float()
        return merged

    def signal(self, shards: Shards, merged: Weights, fitting: bool) -> "_Signal | None":
        if "trend" not in merged:
            return None
        if fitting:
            return _Signal(merged["trend_trained"].numpy(), shards.trained_counts)
        return _Signal(merged["trend"].numpy(), shards.counts)


def now_in(merged: Weights) -> int | None:
    """The moment at which the hour of the release's latest event began."""
    return int(merged["trend_hour"]) * HOUR if "trend_hour" in merged else None


def wanted_now(merged: Weights) -> Floats | None:
    """Over the catalogue, with 1 for the most wanted item."""
    return (merged["trend"][0] / merged["trend"][0].max()).numpy() if "trend" in merged else None


class _Signal:
    def __init__(self, shares: Floats, counts: Indices) -> None:
        # An item with few events has a ratio near 1.
        floor = 0.2 / len(counts)
        self._rise = np.log((shares + floor) / (counts / counts.sum() + floor)).astype(np.float32)
        self._wanted = shares[0] / shares[0].max()

    def read(self, profile: Profile, situation: Situation, retrieval: Floats) -> Describe:
        retrieval += RETRIEVAL_WEIGHTS[situation] * self._wanted
        return lambda items, place_of: self._rise.take(items, axis=1)


def _by_day(name: str, timeline: Timeline) -> Weights:
    """Ascending by day. A user counts once a day for an item, with their greatest weight."""
    events = timeline.take(timeline.stamps & DATED > 0)
    items = len(events.rows.item_ids)
    every_cell = events.moments // DAY * items + events.items
    # Stable, so that a user's events in one cell stay together.
    order = every_cell.argsort(kind="stable")
    every_cell, users = every_cell[order], events.users[order]
    (starts,) = np.r_[len(order) > 0, (np.diff(every_cell) != 0) | (np.diff(users) != 0)].nonzero()
    cells, which = np.unique(every_cell[starts], return_inverse=True)
    totals = np.bincount(which, np.maximum.reduceat(events.weights[order], starts))
    return {
        f"{name}_days": torch.from_numpy(cells // items).int(),
        f"{name}_items": torch.from_numpy(cells % items).int(),
        f"{name}_totals": torch.from_numpy(totals).float(),
    }


def _today(shards: list[Weights]) -> int:
    """The last day with events, unless only a few stray ones lie that far out."""
    days = torch.cat([weights["trend_days"] for weights in shards]).numpy()
    totals = torch.cat([weights["trend_totals"] for weights in shards]).numpy()
    by_day = np.bincount(days - days.min(), totals)
    (active,) = by_day.nonzero()
    later = by_day.sum() - by_day[active].cumsum()
    before_silence = np.diff(active, append=active[-1] + SILENT_DAYS + 1) > SILENT_DAYS
    is_end = before_silence & (later <= max(STRAY_SHARE * by_day.sum(), 1))
    return int(days.min() + active[is_end.argmax()])


def _add_faded(faded: Floats, weights: Weights, name: str, placed: Indices, today: int) -> None:
    days, items, totals = (weights[f"{name}_{x}"].numpy() for x in ("days", "items", "totals"))
    span = slice(*days.searchsorted([today - REMEMBERED_DAYS, today], "right"))
    for row, half_life in zip(faded, HALF_LIVES, strict=True):
        fading = 0.5 ** (np.arange(REMEMBERED_DAYS) / half_life)
        row[placed] += np.bincount(
            items[span], totals[span] * fading[today - days[span]], len(placed)
        )
