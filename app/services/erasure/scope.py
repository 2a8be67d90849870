"""A request about one of a person's ids is about all of them."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.config.limits import MAX_PAIRS_UNDER_ALL_IDS
from app.db.merges import Person, distinct, merged_persons
from app.db.sql import among
from app.db.tables import interactions, items
from app.errors import InvalidInputError
from app.services.erasure.persons import persons_of
from app.services.erasure.subjects import Hashed, Subjects


class Scope(NamedTuple):
    """Only `subjects` may leave out what is not stored."""

    subjects: Subjects
    hashed: list[Hashed]
    # How many of the named subjects are stored. None if no merge makes that hard to tell.
    held: int | None = None


def under_every_id(db: Connection, keyring: Keyring, named: Scope) -> Scope:
    return each_under_every_id(db, keyring, [named])[0]


def each_under_every_id(db: Connection, keyring: Keyring, named: Sequence[Scope]) -> list[Scope]:
    """One look for merged ids serves them all."""
    owners = {subject.owner for scope in named for subject in scope.hashed if subject.owner}
    merged = merged_persons(db, owners) if owners else {}
    return [_widened(db, keyring, scope, merged) for scope in named]


def _widened(db: Connection, keyring: Keyring, named: Scope, merged: dict[str, Person]) -> Scope:
    """`merged` may also have people whom it does not name."""
    kind = named.subjects.kind
    owners = [subject.owner for subject in named.hashed if subject.owner]
    if not (own := distinct(merged[owner] for owner in owners if owner in merged)):
        return named
    persons = persons_of(db, keyring, set(named.subjects.first_ids))
    if kind == "interactions":
        return _pairs_under_every_id(db, keyring, named.subjects, persons)
    others = [id_ for person in own for id_ in person.ids]
    digests = {*owners, *(digest for person in own for digest in person.digests)}
    return Scope(
        Subjects.of(kind, [*named.subjects.first_ids, *others]),
        [Hashed(digest, digest) for digest in sorted(digests)],
        sum(bool(person.keys) for person in persons.values()),
    )


def is_one_person(db: Connection, hashed: list[Hashed]) -> bool:
    owners = {subject.owner for subject in hashed}
    if len(owners) == 1:
        return None not in owners
    person = next(iter(merged_persons(db, [hashed[0].owner or ""]).values()), None)
    return person is not None and owners.issubset(person.digests)


def _pairs_under_every_id(
    db: Connection, keyring: Keyring, named: Subjects, persons: dict[str, Person]
) -> Scope:
    ids_of = {user: {user, *person.ids} for user, person in persons.items()}
    if (count := sum(len(ids_of[user]) for user, _ in named.ids)) > MAX_PAIRS_UNDER_ALL_IDS:
        raise InvalidInputError(
            f"Under all the ids of their users these are {count:,} interactions, and an erasure"
            f" takes {MAX_PAIRS_UNDER_ALL_IDS:,}. Send them in several requests."
        )
    pairs = Subjects.of(
        "interactions", [(id_, item) for user, item in named.ids for id_ in ids_of[user]]
    )
    keys = [key for person in persons.values() for key in person.keys]
    stored = set(
        db.execute(
            select(interactions.c.user_key, items.c.id)
            .join(items, items.c.key == interactions.c.item_key)
            .where(among(interactions.c.user_key, keys))
        )
    )
    held = sum(any((key, item) in stored for key in persons[user].keys) for user, item in named.ids)
    return Scope(pairs, pairs.hashed(keyring), held)
