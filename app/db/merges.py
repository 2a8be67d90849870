"""Which ids are one person's. A merge joins keyed hashes, so it outlives the ids themselves."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from app.db.sql import Clock, among, among_given, is_sqlite, upsert
from app.db.tables import attributions, merges, users

_NAMED = merges.alias("named")
_MEMBERS = select(merges.c.account, merges.c.digest, merges.c.user_key, users.c.id).outerjoin(
    users, users.c.key == merges.c.user_key
)
_BY_DIGEST, _BY_KEY = (
    _MEMBERS.where(
        merges.c.account.in_(select(_NAMED.c.account).where(among_given(column, "wanted")))
    )
    for column in (_NAMED.c.digest, _NAMED.c.user_key)
)


class Member(NamedTuple):
    """One id of a person. Only its hash is known while it is not stored."""

    digest: str
    key: int | None = None
    id: str | None = None


@dataclass(frozen=True)
class Person:
    account: str
    members: list[Member]

    @property
    def digests(self) -> list[str]:
        return [member.digest for member in self.members]

    @property
    def keys(self) -> list[int]:
        return [member.key for member in self.members if member.key is not None]

    @property
    def ids(self) -> list[str]:
        return [member.id for member in self.members if member.id is not None]

    @property
    def holder(self) -> Member | None:
        """Whose the rows count as: the account or, while that is not stored, the oldest id."""
        stored = (member for member in self.members if member.key is not None)
        return min(stored, key=lambda m: (m.digest != self.account, m.key), default=None)


def merged_persons(db: Connection, digests: Collection[str]) -> dict[str, Person]:
    """By each of their hashes. An id that was never merged is left out."""
    found = _persons(db.execute(_BY_DIGEST, {"wanted": digests}).all())
    return {digest: person for person in found for digest in person.digests}


def merged_persons_by_key(db: Connection, user_keys: Collection[int]) -> list[Person]:
    return _persons(db.execute(_BY_KEY, {"wanted": user_keys}).all())


def distinct(persons: Iterable[Person]) -> list[Person]:
    return list({person.account: person for person in persons}.values())


def _persons(found: Collection[tuple[str, str, int | None, str | None]]) -> list[Person]:
    members = defaultdict(list)
    for account, digest, key, id_ in found:
        members[account].append(Member(digest, key, id_))
    return [Person(account, listed) for account, listed in members.items()]


def join(db: Connection, moving: str, account: str, *, logged: bool) -> None:
    """Both are accounts, or ids that were never merged."""
    insert = upsert(is_sqlite(db), merges).values(merged_at=Clock()).on_conflict_do_nothing()
    db.execute(insert, [{"digest": digest, "account": digest} for digest in (moving, account)])
    db.execute(merges.update().where(merges.c.account == moving).values(account=account))
    moved = {"merged_at": Clock(), "unlogged": None if logged else True}
    db.execute(merges.update().where(merges.c.digest == moving).values(moved))


def note_keys(db: Connection, key_of: Mapping[str, int]) -> None:
    """By hash. One that was never merged is passed over."""
    if key_of:
        db.execute(
            merges.update().where(merges.c.digest == bindparam("hash")),
            [{"hash": digest, "user_key": key} for digest, key in key_of.items()],
        )


def dissolve(db: Connection, persons: Collection[Person]) -> None:
    if persons:
        db.execute(merges.delete().where(among(merges.c.account, [p.account for p in persons])))
        keys = [key for person in persons for key in person.keys]
        db.execute(attributions.delete().where(among(attributions.c.user_key, keys)))
