"""What a merge does to the tables, whether it was just asked for or is replayed."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel
from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.db import merges, tables
from app.db.identities import find_keys
from app.db.sql import among
from app.services.erasure.persons import note_stored
from app.services.erasure.recognise import Recogniser
from app.services.erasure.subjects import Hashed
from app.services.erasure.suppression import cutoffs_of

MERGES_AN_ENTRY = 10_000


class LoggedMerge(BaseModel):
    """Keyed hashes of two ids. With no receipt to check them against, they carry a `seal`."""

    digest: str
    account: str
    seal: str

    def is_sealed(self, keyring: Keyring) -> bool:
        return self.seal == _seal(keyring, self.digest, self.account)

    @property
    def hashed(self) -> list[Hashed]:
        return [Hashed(digest, digest) for digest in (self.digest, self.account)]


def _seal(keyring: Keyring, digest: str, account: str) -> str:
    return keyring.digest("merge", digest, account)


def unlogged_merges(db: Connection, keyring: Keyring) -> list[LoggedMerge]:
    found = select(*tables.merges.c["digest", "account"]).where(
        tables.merges.c.unlogged.is_not(None)
    )
    return [
        LoggedMerge(digest=digest, account=account, seal=_seal(keyring, digest, account))
        for digest, account in db.execute(found.limit(MERGES_AN_ENTRY))
    ]


def any_erased(db: Connection, digests: list[str]) -> bool:
    return bool((cutoffs_of(db, digests) == float("inf")).any())


def unknown_merges(db: Connection, logged: Collection[LoggedMerge]) -> list[LoggedMerge]:
    if not logged:
        return []
    persons = merges.merged_persons(db, [merge.digest for merge in logged])
    return [
        merge
        for merge in logged
        if merge.digest not in persons or persons[merge.digest] is not persons.get(merge.account)
    ]


def apply_merges(
    db: Connection, keyring: Keyring, logged: Collection[LoggedMerge], recogniser: Recogniser
) -> None:
    if not logged:
        return
    for merge in unknown_merges(db, logged):
        pair = [merge.digest, merge.account]
        persons = merges.merged_persons(db, pair)
        moving, account = (persons[d].account if d in persons else d for d in pair)
        # An erasure that was accepted since has taken both ids, and parted them.
        if moving != account and not any_erased(db, pair):
            merges.join(db, moving, account, logged=True)
            ids = recogniser.subjects(db, "users", merge.hashed).first_ids
            note_stored(db, _stored_keys(db, keyring, ids, pair))
    these = among(tables.merges.c.digest, [merge.digest for merge in logged])
    db.execute(tables.merges.update().where(these).values(unlogged=None))


def _stored_keys(
    db: Connection, keyring: Keyring, user_ids: list[str], digests: list[str]
) -> Mapping[str, int]:
    """By hash: of these ids, and of the others that are the same person's."""
    person = merges.merged_persons(db, digests)[digests[0]]
    known = {member.digest: member.key for member in person.members if member.key is not None}
    found = find_keys(db, tables.users, user_ids)
    return known | {keyring.digest("users", id_): key for id_, key in found.items()}
