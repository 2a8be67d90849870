"""Erasures in a deployment whose users go on meeting items, so that refreshes never end."""

import time

import numpy as np

from benchmarks.scale.tiles import Tiles
from benchmarks.speed.service import Service

EVENTS_A_SECOND = 10
PAUSE_SECONDS = 3
# Events that have arrived by the start, so that nearly every shard has one.
EVENTS_A_SHARD = 3


def erasures_among_events(service: Service, tiles: Tiles, seconds: float) -> list[float]:
    """The seconds that each took."""
    rng, rows = np.random.default_rng(0), tiles.original.train
    started, sent, took = time.perf_counter(), -EVENTS_A_SHARD * service.shards, []
    while (elapsed := time.perf_counter() - started) < seconds:
        count = int(elapsed * EVENTS_A_SECOND) - sent
        copies = rng.integers(tiles.copies, size=count)
        users = tiles.user_in(copies, rng.choice(rows.row_users, count))
        items = tiles.item_in(copies, rng.choice(rows.indices, count))
        events = [{"user_id": str(u), "item_id": str(i)} for u, i in zip(users, items, strict=True)]
        service.post("/v1/interactions", {"interactions": events})
        sent += count
        took.append(service.erase_one())
        time.sleep(PAUSE_SECONDS)
    return took
