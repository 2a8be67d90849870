"""Finding the incoming events that concern something erased."""

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.db.sql import among
from app.db.tables import suppressions
from app.services.data.events import Numbers, SentEvents
from app.services.erasure.subjects import SubjectKind
from app.services.erasure.suppression import cutoffs_of


def suppressed(db: Connection, keyring: Keyring, events: SentEvents) -> NDArray[np.bool_]:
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


def _any(db: Connection, kind: SubjectKind) -> bool:
    return bool(db.scalar(select(select(suppressions).where(suppressions.c.kind == kind).exists())))


def _pair_cutoffs(
    db: Connection, keyring: Keyring, events: SentEvents, user_ids: list[str]
) -> Numbers:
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
