"""Storing interactions."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.core.rows import Indices
from app.db.generations import mark_changed
from app.db.identities import add_missing, add_missing_users, find_keys
from app.db.rows import COMMITTED
from app.db.sql import add_to_row_counts, among, bulk_insert
from app.db.state import next_revision
from app.db.tables import interactions, items, users
from app.services.data.events import Events, Numbers, merge_repeats
from app.services.data.screening import suppressed
from app.services.deployment import Deployment


class Ingested(BaseModel):
    accepted: int = Field(description="Stored, or a repeat of an interaction that is stored.")
    stored: int = Field(description="Those of the accepted that were written. A retry has none.")
    suppressed: int = Field(description="Dropped, because they concern something erased.")


@dataclass(frozen=True)
class Stored:
    rows: int
    suppressed: int
    changed_users: list[int]


def ingest(deployment: Deployment, table: pa.Table) -> Ingested:
    """Store a table of `events.SCHEMA` in one transaction."""
    events = Events.from_table(table)
    with deployment.database.write() as db:
        revision = next_revision(db)
        stored = store_events(db, deployment.keyring, events, revision, {})
        mark_changed(db, stored.changed_users, revision)
    accepted = len(events) - stored.suppressed
    return Ingested(accepted=accepted, stored=stored.rows, suppressed=stored.suppressed)


def store_events(
    db: Connection, keyring: Keyring, events: Events, batch: int, item_keys: dict[str, int]
) -> Stored:
    """Call under the write lock, so that no erasure falls between the check and the insert.

    `item_keys` spares looking those items up, and gains the others.
    """
    if not len(events):
        return Stored(0, 0, [])
    dropped = suppressed(db, keyring, events)
    if dropped.all():
        return Stored(0, len(events), [])
    if dropped.any():
        events = events.take(~dropped)
    user_ids, item_ids = events.user_ids.to_pylist(), events.item_ids.to_pylist()
    known_users = find_keys(db, users, user_ids)
    user_keys = known_users | add_missing_users(db, user_ids, known_users)
    item_keys |= find_keys(db, items, [id_ for id_ in item_ids if id_ not in item_keys])
    item_keys |= add_missing(db, items, item_ids, item_keys)
    these_items = [item_keys[id_] for id_ in item_ids]
    stride = max(these_items) + 1
    cells, values, timestamps = merge_repeats(
        np.array([user_keys[id_] for id_ in user_ids])[events.users] * stride
        + np.array(these_items)[events.items],
        events.values,
        events.timestamps,
    )
    if known_users:
        held = _held(db, known_users.values(), these_items, stride)
        news = _tells_more(cells, values, timestamps, held)
        cells, values, timestamps = cells[news], values[news], timestamps[news]
    owners, targets = np.divmod(cells, stride)
    columns = {
        "user_key": owners,
        "item_key": targets,
        "batch": np.full(len(cells), batch),
        "value": pa.array(values, from_pandas=True),
        "timestamp": pa.array(timestamps, from_pandas=True),
    }
    bulk_insert(db, interactions, pa.table(columns))
    keys, counts = np.unique(targets, return_counts=True)
    add_to_row_counts(db, dict(zip(keys.tolist(), counts.tolist(), strict=True)))
    return Stored(len(cells), int(dropped.sum()), np.unique(owners).tolist())


def _held(
    db: Connection, user_keys: Collection[int], item_keys: Collection[int], stride: int
) -> tuple[Indices, Numbers, Numbers]:
    column = interactions.c
    # A few items are sought in the index. For many, adding 0 makes the planner scan the users.
    item_key = column.item_key if len(item_keys) <= 20 else column.item_key + 0
    found = db.execute(
        select(column.user_key * stride + column.item_key, column.value, column.timestamp).where(
            among(column.user_key, user_keys), among(item_key, item_keys), COMMITTED
        )
    ).all()
    return merge_repeats(
        np.array([row[0] for row in found], np.int64),
        np.array([row[1] for row in found], np.float64),
        np.array([row[2] for row in found], np.float64),
    )


def _tells_more(
    cells: Indices, values: Numbers, timestamps: Numbers, held: tuple[Indices, Numbers, Numbers]
) -> NDArray[np.bool_]:
    """A mask of the rows that change the merged result. A retry's rows do not."""
    held_cells, *held_numbers = held
    _, ours, theirs = np.intersect1d(cells, held_cells, assume_unique=True, return_indices=True)
    news = np.ones(len(cells), np.bool_)
    news[ours] = False
    for new, old in zip((values, timestamps), held_numbers, strict=True):
        news[ours] |= ~np.isnan(new[ours]) & ~(new[ours] <= old[theirs])
    return news
