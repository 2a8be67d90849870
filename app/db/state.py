"""The deployment's one row of counters, and the current release."""

from functools import cache
from typing import Any

from sqlalchemy import Column, Connection, Row, Update, bindparam, select

from app.db.tables import releases, state

Record = Row[*tuple[Any, ...]]

_STATE = select(state)
_COUNT_USERS = state.update().values(users=state.c.users + bindparam("added"))
_CURRENT_RELEASE = select(*(column for column in releases.c if column.name != "manifest")).join(
    state, state.c.release == releases.c.id
)


def read_state(db: Connection) -> Record:
    return db.execute(_STATE).one()


def bump(db: Connection, counter: Column[int], by: int = 1) -> int:
    return int(db.execute(_bumping(counter), {"by": by}).scalar_one())


@cache
def _bumping(counter: Column[int]) -> Update:
    return state.update().values({counter: counter + bindparam("by")}).returning(counter)


def next_revision(db: Connection) -> int:
    return bump(db, state.c.revision)


def next_revisions(db: Connection, count: int) -> range:
    last = bump(db, state.c.revision, count)
    return range(last - count + 1, last + 1)


def count_users(db: Connection, added: int) -> None:
    if added:
        db.execute(_COUNT_USERS, {"added": added})


def raise_floor(db: Connection, revision: int) -> None:
    db.execute(state.update().where(state.c.floor < revision).values(floor=revision))


def current_release(db: Connection) -> Record | None:
    """Its row, less the manifest."""
    return db.execute(_CURRENT_RELEASE).first()
