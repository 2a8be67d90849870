"""The suppression list: keyed hashes of what was erased, so that it cannot come back."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Insert, case, select

from app.db.sql import among, is_sqlite, upsert
from app.db.tables import suppressions
from app.keyring import Keyring
from app.services.events import Events, Numbers
from app.services.subjects import Hashed, SubjectKind


def suppress(
    db: Connection, kind: SubjectKind, hashed: Collection[Hashed], at: float, revision: int
) -> None:
    # A person may well meet an item again, so a pair only refuses events from before.
    fresh = {"erased_at": at, "revision": revision, "lifted": kind == "interactions"}
    rows = [{"kind": kind, **subject._asdict(), **fresh} for subject in hashed]
    db.execute(_suppressing(is_sqlite(db)), rows)


@cache
def _suppressing(on_sqlite: bool) -> Insert:
    insert = upsert(on_sqlite, suppressions)
    known, fresh = suppressions.c.erased_at, insert.excluded
    latest = case((known > fresh.erased_at, known), else_=fresh.erased_at)
    changes = {"erased_at": latest, "revision": fresh.revision, "lifted": fresh.lifted}
    return insert.on_conflict_do_update(index_elements=["digest"], set_=changes)


def lift(db: Connection, digests: Collection[str], erased_by: float) -> None:
    """An erasure later than `erased_by` came after the lift was asked for, and stays in force."""
    db.execute(
        suppressions.update()
        .where(among(suppressions.c.digest, digests), suppressions.c.erased_at <= erased_by)
        .values(lifted=True)
    )


def suppressed(db: Connection, keyring: Keyring, events: Events) -> NDArray[np.bool_]:
    """A mask of the events to drop. Call under the write lock."""
    cutoffs = np.full(len(events), -np.inf)
    user_ids = events.user_ids.to_pylist()
    if _any(db, "users"):
        cutoffs = cutoffs_of(db, keyring.digests("users", user_ids))[events.users]
    if _any(db, "items"):
        by_item = cutoffs_of(db, keyring.digests("items", events.item_ids.to_pylist()))
        cutoffs = np.maximum(cutoffs, by_item[events.items])
    if _any(db, "interactions"):
        cutoffs = np.maximum(cutoffs, _pair_cutoffs(db, keyring, events, user_ids))
    # An event with no time of its own compares as False, and so counts as an old one.
    return (cutoffs > -np.inf) & ~(events.timestamps > cutoffs)


def cutoffs_of(db: Connection, digests: Sequence[str]) -> Numbers:
    """For each hash, the time that an event must be later than: ∞ if none may pass, −∞ if all."""
    found = db.execute(select(suppressions).where(among(suppressions.c.digest, digests)))
    known = {row.digest: row.erased_at if row.lifted else np.inf for row in found}
    return np.array([known.get(digest, -np.inf) for digest in digests], np.float64)


def _any(db: Connection, kind: SubjectKind) -> bool:
    return bool(db.scalar(select(select(suppressions).where(suppressions.c.kind == kind).exists())))


def _pair_cutoffs(db: Connection, keyring: Keyring, events: Events, user_ids: list[str]) -> Numbers:
    """Hashes only the events of users who have had an interaction erased."""
    digests = keyring.digests("users", user_ids)
    owners = set(
        db.scalars(
            select(suppressions.c.owner).where(
                suppressions.c.kind == "interactions", among(suppressions.c.owner, digests)
            )
        )
    )
    suspects = np.flatnonzero(np.array([digest in owners for digest in digests])[events.users])
    pairs = zip(
        events.user_ids.take(events.users[suspects]).to_pylist(),
        events.item_ids.take(events.items[suspects]).to_pylist(),
        strict=True,
    )
    cutoffs = np.full(len(events), -np.inf)
    cutoffs[suspects] = cutoffs_of(db, [keyring.digest("interactions", *pair) for pair in pairs])
    return cutoffs
