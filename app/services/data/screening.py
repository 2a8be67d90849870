"""Which incoming events may be stored, and under which id."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.db.identities import find_keys
from app.db.merges import Person, merged_persons
from app.db.sql import among
from app.db.state import read_state
from app.db.tables import suppressions, users
from app.services.data.events import Numbers, SentEvents
from app.services.erasure.persons import objecting, store_ids
from app.services.erasure.subjects import SubjectKind
from app.services.erasure.suppression import cutoffs_of


def screen(db: Connection, keyring: Keyring, events: SentEvents) -> SentEvents:
    """Less those that are expired or concern something erased, and each under its account's id.

    Every event passes through here, under the write lock and in the transaction that stores it.
    """
    if not len(events):
        return events
    counters = read_state(db)
    cutoffs = _suppression_cutoffs(db, keyring, events)
    # An event with no time of its own compares as False. It counts as from before any erasure,
    # but it ages from now.
    dropped = (cutoffs > -np.inf) & ~(events.timestamps > cutoffs)
    if counters.cutoff is not None:
        dropped |= events.timestamps < counters.cutoff
    if dropped.any():
        events = events.take(~dropped)
    return _under_accounts(db, keyring, events) if counters.merges_or_objections else events


def _under_accounts(db: Connection, keyring: Keyring, events: SentEvents) -> SentEvents:
    user_ids = events.user_ids.to_pylist()
    digests = keyring.digests("users", user_ids)
    persons, objectors = merged_persons(db, digests), objecting(db, digests)
    pairs = zip(user_ids, digests, strict=True)
    concerned = {id_ for id_, digest in pairs if digest in persons or digest in objectors}
    if concerned and (returning := concerned - find_keys(db, users, concerned).keys()):
        store_ids(db, keyring, sorted(returning))
        persons = merged_persons(db, digests)
    if not persons:
        return events
    holders = (digest in persons and persons[digest].holder for digest in digests)
    accounts = [holder.id if holder else id_ for holder, id_ in zip(holders, user_ids, strict=True)]
    encoded = pa.array(accounts, events.user_ids.type).dictionary_encode()
    codes = encoded.indices.to_numpy()
    return replace(events, user_ids=encoded.dictionary, users=codes[events.users])


def _suppression_cutoffs(db: Connection, keyring: Keyring, events: SentEvents) -> Numbers:
    cutoffs = np.full(len(events), -np.inf)
    user_ids = events.user_ids.to_pylist()
    if _any(db, "users"):
        cutoffs = cutoffs_of(db, keyring.digests("users", user_ids))[events.users]
    if _any(db, "items"):
        by_item = cutoffs_of(db, keyring.digests("items", events.item_ids.to_pylist()))
        cutoffs = np.maximum(cutoffs, by_item[events.items])
    if _any(db, "interactions"):
        cutoffs = np.maximum(cutoffs, _pair_cutoffs(db, keyring, events, user_ids))
    return cutoffs


def _any(db: Connection, kind: SubjectKind) -> bool:
    return bool(db.scalar(select(select(suppressions).where(suppressions.c.kind == kind).exists())))


def _pair_cutoffs(
    db: Connection, keyring: Keyring, events: SentEvents, user_ids: list[str]
) -> Numbers:
    """Hashes only the events of people who have had an interaction erased, under any id."""
    digests = keyring.digests("users", user_ids)
    persons = merged_persons(db, digests)
    owners = set(
        db.scalars(
            select(suppressions.c.owner).where(
                suppressions.c.kind == "interactions",
                among(suppressions.c.owner, {*digests, *persons}),
            )
        )
    )
    names = [
        [id_ for digest, id_ in _ids_by_digest(persons, *sent).items() if digest in owners]
        for sent in zip(digests, user_ids, strict=True)
    ]
    counts = np.array([len(ids) for ids in names])[events.users]
    suspects = np.flatnonzero(counts)
    item_ids: Sequence[str] = events.item_ids.take(events.items[suspects]).to_pylist()
    pairs = [
        keyring.digest("interactions", id_, item_id)
        for user, item_id in zip(events.users[suspects].tolist(), item_ids, strict=True)
        for id_ in names[user]
    ]
    cutoffs = np.full(len(events), -np.inf)
    np.maximum.at(cutoffs, suspects.repeat(counts[suspects]), cutoffs_of(db, pairs))
    return cutoffs


def _ids_by_digest(persons: Mapping[str, Person], digest: str, user_id: str) -> dict[str, str]:
    members = persons[digest].members if digest in persons else ()
    return {member.digest: member.id for member in members if member.id} | {digest: user_id}
