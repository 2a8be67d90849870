"""Storing interactions."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.db.generations import mark_changed
from app.db.identities import add_missing, add_missing_users, find_keys
from app.db.item_watch import note_watched
from app.db.merges import merged_persons_by_key
from app.db.rows import COMMITTED
from app.db.sql import add_to_row_counts, among, bulk_insert, now
from app.db.state import next_revision
from app.db.tables import interactions, items, users
from app.services.data.events import SentEvents
from app.services.data.repeats import Identities, new_events
from app.services.data.screening import screen
from app.services.deployment import Deployment


class Ingested(BaseModel):
    accepted: int = Field(description="Stored, or the same as an event that is stored.")
    stored: int = Field(description="Those of the accepted that were written. A retry has none.")
    suppressed: int = Field(
        description="Dropped, because they concern something erased, or have expired."
    )


@dataclass(frozen=True)
class Stored:
    rows: int
    suppressed: int
    changed_users: list[int]


def ingest(deployment: Deployment, table: pa.Table) -> Ingested:
    """Store a table of `events.SCHEMA` in one transaction."""
    events = SentEvents.from_table(table)
    with deployment.database.write() as db:
        revision = next_revision(db)
        stored = store_events(db, deployment.keyring, events, revision, {}, by_arrival=True)
        mark_changed(db, stored.changed_users, revision)
    accepted = len(events) - stored.suppressed
    return Ingested(accepted=accepted, stored=stored.rows, suppressed=stored.suppressed)


def store_events(
    db: Connection,
    keyring: Keyring,
    events: SentEvents,
    batch: int,
    item_keys: dict[str, int],
    *,
    by_arrival: bool,
) -> Stored:
    """Call under the write lock, so that no erasure falls between the check and the insert.

    `item_keys` spares looking those items up, and gains the others. `by_arrival` says that the
    events with no timestamp happened just now.
    """
    sent_count, events = len(events), screen(db, keyring, events)
    dropped = sent_count - len(events)
    if not len(events):
        return Stored(0, dropped, [])
    user_ids, item_ids = events.user_ids.to_pylist(), events.item_ids.to_pylist()
    known_users = find_keys(db, users, user_ids)
    user_keys = known_users | add_missing_users(db, user_ids, known_users)
    item_keys |= find_keys(db, items, [id_ for id_ in item_ids if id_ not in item_keys])
    item_keys |= add_missing(db, items, item_ids, item_keys)
    these_items = [item_keys[id_] for id_ in item_ids]
    stride = max(these_items) + 1
    types = events.types.dictionary_encode(null_encoding="encode")
    sent = Identities(
        np.array([user_keys[id_] for id_ in user_ids])[events.users] * stride
        + np.array(these_items)[events.items],
        events.timestamps,
        types.indices.to_numpy(),
        events.values,
    )
    held = None
    if known_users:
        held = _held(db, known_users.values(), these_items, stride, types.dictionary.to_pylist())
    new = new_events(sent, held)
    cells, timestamps = sent.cells[new], sent.timestamps[new]
    owners, targets = np.divmod(cells, stride)
    columns = {
        "user_key": owners,
        "item_key": targets,
        "batch": np.full(len(cells), batch),
        "value": pa.array(sent.values[new], from_pandas=True),
        "timestamp": pa.array(timestamps, from_pandas=True),
        "type": events.types.take(new),
        "arrived": np.full(len(cells), now(db)),
    }
    if not np.diff(cells).all():
        columns["ordinal"] = np.arange(len(cells)) - cells.searchsorted(cells)
    if by_arrival:
        columns["by_arrival"] = np.isnan(timestamps)
    bulk_insert(db, interactions, pa.table(columns))
    note_watched(db, owners, targets)
    keys, counts = np.unique(targets, return_counts=True)
    add_to_row_counts(db, dict(zip(keys.tolist(), counts.tolist(), strict=True)))
    return Stored(len(cells), dropped, np.unique(owners).tolist())


def _held(
    db: Connection,
    user_keys: Collection[int],
    item_keys: Collection[int],
    stride: int,
    types: list[str | None],
) -> Identities:
    """Under any id of these users. A type that is not among `types` gets the code -1."""
    column = interactions.c
    holder_of = {
        key: person.holder.key
        for person in merged_persons_by_key(db, user_keys)
        for key in person.keys
        if person.holder
    }
    user_keys = {*user_keys, *holder_of}
    # A few items are sought in the index. For many, adding 0 makes the planner scan the users.
    item_key = column.item_key if len(item_keys) <= 20 else column.item_key + 0
    found = db.execute(
        select(
            column.user_key * stride + column.item_key, column.timestamp, column.type, column.value
        ).where(among(column.user_key, user_keys), among(item_key, item_keys), COMMITTED)
    ).all()
    code_of = {name: code for code, name in enumerate(types)}
    cells = np.array([row[0] for row in found], np.int64)
    if holder_of:
        owners = [holder_of.get(key, key) for key in (cells // stride).tolist()]
        cells = np.array(owners, np.int64) * stride + cells % stride
    return Identities(
        cells,
        np.array([row[1] for row in found], np.float64),
        np.array([code_of.get(row[2], -1) for row in found], np.int64),
        np.array([row[3] for row in found], np.float64),
    )
