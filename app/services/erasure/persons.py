"""Keeping what counts for whom in step with the merges and the objections."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.db import merges
from app.db.attributions import attribute
from app.db.generations import mark_changed
from app.db.identities import add_missing_users, find_keys
from app.db.merges import Member, Person
from app.db.sql import among
from app.db.state import next_revision
from app.db.tables import objections, users


def persons_of(db: Connection, keyring: Keyring, user_ids: Collection[str]) -> dict[str, Person]:
    """By id. One that was never merged is a person by itself."""
    digest_of = dict(zip(user_ids, keyring.digests("users", user_ids), strict=True))
    merged = merges.merged_persons(db, digest_of.values())
    keys = find_keys(db, users, user_ids)
    return {
        id_: merged.get(digest)
        or Person(digest, [Member(digest, keys[id_], id_) if id_ in keys else Member(digest)])
        for id_, digest in digest_of.items()
    }


def person_of(db: Connection, keyring: Keyring, user_id: str) -> Person:
    return persons_of(db, keyring, [user_id])[user_id]


def objecting(db: Connection, digests: Collection[str]) -> set[str]:
    return set(db.scalars(select(objections.c.digest).where(among(objections.c.digest, digests))))


def reattribute(db: Connection, persons: Collection[Person], revision: int) -> list[int]:
    """A person objects if any of their ids does. Returns the users whose rows change hands."""
    objectors = objecting(db, [digest for person in persons for digest in person.digests])
    wanted: dict[int, int | None] = {}
    for person in persons:
        counts = objectors.isdisjoint(person.digests)
        holder = person.holder
        wanted |= dict.fromkeys(person.keys, holder.key if holder and counts else None)
    return attribute(db, wanted, revision)


def store_ids(db: Connection, keyring: Keyring, user_ids: Collection[str]) -> None:
    """Store ids that are merged or object, before any row comes under them."""
    known = find_keys(db, users, user_ids)
    keys = known | add_missing_users(db, list(user_ids), known)
    note_stored(db, {keyring.digest("users", id_): key for id_, key in keys.items()})


def note_stored(db: Connection, key_of: Mapping[str, int]) -> None:
    """By hash. The shards that this changes are refreshed in their own time."""
    merges.note_keys(db, key_of)
    merged = merges.merged_persons(db, key_of)
    persons = [merged.get(d) or Person(d, [Member(d, key)]) for d, key in key_of.items()]
    revision = next_revision(db)
    mark_changed(db, reattribute(db, merges.distinct(persons), revision), revision)
