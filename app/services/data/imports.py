"""Importing a large table: all rows or none, in transactions too short to hold an erasure up."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, func, select

from app.db.erasures import UNDER_WAY
from app.db.generations import mark_changed
from app.db.removal import delete_rows, select_rows
from app.db.sql import Clock
from app.db.state import next_revision, read_state
from app.db.tables import erasures, imports, interactions, users
from app.errors import ConflictError
from app.services import audit
from app.services.data.events import SentEvents
from app.services.data.ingest import Ingested, store_events
from app.services.deployment import Deployment

ROWS_A_CHUNK = 200_000
USERS_A_CLEANUP = 1_000
LEASE_SECONDS = 600
LONGEST_YIELD_SECONDS = 1.0


def import_table(
    deployment: Deployment,
    table: pa.Table,
    actor: str,
    progress: Callable[[int], object] = lambda rows: None,
) -> Ingested:
    database = deployment.database
    events = SentEvents.from_table(table)
    with database.write() as db:
        batch = next_revision(db)
        db.execute(imports.insert().values(batch=batch, expires_at=Clock() + LEASE_SECONDS))
    written = dropped = 0
    changed_users: list[int] = []
    item_keys: dict[str, int] = {}
    keys_revision = batch
    try:
        for chunk in _chunks(events):
            _yield_to_erasures(deployment)
            with database.write() as db:
                _renew(db, batch)
                if (revision := read_state(db).revision) != keys_revision:
                    # It may have been an erasure, which deletes items.
                    item_keys, keys_revision = {}, revision
                stored = store_events(
                    db, deployment.keyring, chunk, batch, item_keys, by_arrival=False
                )
            written += stored.rows
            dropped += stored.suppressed
            changed_users += stored.changed_users
            progress(len(chunk))
        with database.write() as db:
            _renew(db, batch)
            revision = next_revision(db)
            db.execute(imports.update().where(imports.c.batch == batch).values(committed=revision))
            mark_changed(db, changed_users, revision)
            audit.record(db, actor, "import", f"{written} rows")
    except BaseException:
        _abandon(deployment, batch)
        raise
    if not database.is_sqlite:
        with database.read() as db:
            # Without statistics, PostgreSQL reads a shard by scanning every row.
            db.exec_driver_sql("ANALYZE interactions, users, items, memberships")
    return Ingested(accepted=len(events) - dropped, stored=written, suppressed=dropped)


def discard_dead_imports(deployment: Deployment) -> None:
    """Delete the unseen rows of imports whose process died."""
    with deployment.database.read() as db:
        dead = db.scalars(
            select(imports.c.batch).where(
                imports.c.committed.is_(None), imports.c.expires_at < Clock()
            )
        ).all()
    for batch in dead:
        _abandon(deployment, batch)


def _chunks(events: SentEvents) -> Iterator[SentEvents]:
    """Each user's rows stay in one chunk, where an event that is there twice is noticed."""
    order = np.argsort(events.users, kind="stable")
    user_ends = np.cumsum(np.bincount(events.users))
    start = 0
    while start < len(order):
        last_user = int(np.searchsorted(user_ends, start + ROWS_A_CHUNK))
        end = int(user_ends[min(last_user, len(user_ends) - 1)])
        yield events.take(order[start:end])
        start = end


def _renew(db: Connection, batch: int) -> None:
    renewed = db.execute(
        imports.update()
        .where(imports.c.batch == batch, imports.c.expires_at > 0)
        .values(expires_at=Clock() + LEASE_SECONDS)
    )
    if not renewed.rowcount:
        raise ConflictError("The import stalled for too long and was undone. Run it again.")


def _yield_to_erasures(deployment: Deployment) -> None:
    """An erasure takes the write lock several times, and would wait for a chunk each time."""
    # An old erasure is stuck for some other reason, and must not slow the import for ever.
    under_way = select(erasures.c.id).where(
        erasures.c.status.in_(UNDER_WAY), erasures.c.accepted_at > Clock() - 10
    )
    deadline = time.monotonic() + LONGEST_YIELD_SECONDS
    with deployment.database.read() as db:
        while db.scalar(select(under_way.exists())) and time.monotonic() < deadline:
            time.sleep(0.02)


def _abandon(deployment: Deployment, batch: int) -> None:
    unfinished = (imports.c.batch == batch) & imports.c.committed.is_(None)
    with deployment.database.write() as db:
        if not db.execute(imports.update().where(unfinished).values(expires_at=0)).rowcount:
            return
        last_key = db.scalar(select(func.max(users.c.key))) or 0
    for first in range(1, last_key + 1, USERS_A_CLEANUP):
        some_users = interactions.c.user_key.between(first, first + USERS_A_CLEANUP - 1)
        with deployment.database.write() as db:
            delete_rows(db, select_rows(db, some_users & (interactions.c.batch == batch)))
    with deployment.database.write() as db:
        db.execute(imports.delete().where(unfinished))
