"""An expiry's rows in slices, and its place among the erasures.

It would hold every erasure up if it opened a round that retrains all shards. So while it is
`in_slices` it stays behind every round, its shards are retrained in the background, and only then
is it sealed, which makes it an erasure like any other.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, or_, select

from app.db import jobs as queue
from app.db.erasures import UNFINISHED
from app.db.jobs import Ticket
from app.db.state import Record, next_revision
from app.db.tables import erasures, files, hits, interactions, jobs, shards, state

ROWS_A_SLICE = 100_000
BEYOND_EVERY_KEY = 2**62

_IN_SLICES = (
    select(erasures)
    .where(erasures.c.status.in_(UNFINISHED), erasures.c.in_slices)
    .order_by(erasures.c.revision)
)


class Slice(NamedTuple):
    """Whole users, by key. `following` is where the next slice starts, if there is one."""

    first: int
    following: int | None

    def holds(self, user_key: ColumnElement[Any]) -> ColumnElement[bool]:
        return (user_key >= self.first) & (user_key < (self.following or BEYOND_EVERY_KEY))


def slice_from(db: Connection, first: int) -> Slice:
    key = interactions.c.user_key
    last = db.scalar(select(key).where(key >= first).order_by(key).offset(ROWS_A_SLICE).limit(1))
    return Slice(first, None if last is None else last + 1)


def older_than(db: Connection, cutoff: float) -> ColumnElement[bool]:
    migrated_at = db.scalar(select(state.c.migrated_at))
    return func.coalesce(interactions.c.timestamp, interactions.c.arrived, migrated_at) < cutoff


def in_slices(db: Connection) -> Sequence[Record]:
    """Oldest first."""
    return db.execute(_IN_SLICES).all()


def retrain_in_background(db: Connection) -> list[Ticket]:
    """Queue the shards that lost rows, less those that are trained since or are about to be."""
    queued = exists().where(
        jobs.c.status == "pending",
        jobs.c.generation == shards.c.generation,
        jobs.c.shard == shards.c.shard,
    )
    due = db.execute(
        select(*shards.c["generation", "shard"])
        .outerjoin(files, files.c.name == shards.c.newest_file)
        .where(
            shards.c.expired_revision.is_not(None),
            or_(files.c.name.is_(None), files.c.revision < shards.c.expired_revision),
            ~queued,
        )
        .order_by("generation", "shard")
    ).all()
    return [queue.add_job(db, "retrain", "expiry", "training", **row._asdict()) for row in due]


def put_last(db: Connection, **changes: Any) -> None:
    """Give the expiries in slices the latest revisions, since no release so far covers them."""
    for expiry in in_slices(db):
        this = erasures.update().where(erasures.c.id == expiry.id)
        db.execute(this.values(revision=next_revision(db), **changes))


def seal(db: Connection) -> None:
    """Their rows are all deleted. The next round retrains any shard that still holds some."""
    marked = shards.c.expired_revision.is_not(None)
    hit = select(*shards.c["generation", "shard", "expired_revision"]).where(marked)
    db.execute(hits.insert().from_select(["generation", "shard", "revision"], hit))
    db.execute(shards.update().where(marked).values(expired_revision=None))
    put_last(db, in_slices=None, next_user_key=None)
