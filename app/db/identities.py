"""Plain ids and their integer keys, and the shard that a new user joins."""

from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
from sqlalchemy import Connection, Table, select

from app.core.hashing import hash_shards
from app.db.generations import live_generations
from app.db.sql import among_given, bulk_insert
from app.db.tables import items, memberships, users

_KEYS_IN = {
    table: select(table.c.id, table.c.key).where(among_given(table.c.id, "ids"))
    for table in (users, items)
}


def find_keys(db: Connection, table: Table, ids: Collection[str]) -> dict[str, int]:
    return dict(db.execute(_KEYS_IN[table], {"ids": ids}).all())


def add_missing(
    db: Connection, table: Table, ids: Sequence[str], known: Mapping[str, int]
) -> dict[str, int]:
    """Store the distinct `ids` that are not `known`, and return the keys of those alone."""
    missing = [id_ for id_ in ids if id_ not in known]
    if not missing:
        return {}
    bulk_insert(db, table, pa.table({"id": missing}))
    return find_keys(db, table, missing)


def add_missing_users(
    db: Connection, ids: Sequence[str], known: Mapping[str, int]
) -> dict[str, int]:
    """Until the next rebuild, a new user's shard is a hash of their id."""
    added = add_missing(db, users, ids, known)
    for generation in live_generations(db) if added else ():
        placed = hash_shards(list(added), generation.recipe["seed"], generation.recipe["shards"])
        add_members(db, generation.id, list(added.values()), placed.tolist())
    return added


def add_members(
    db: Connection, generation: int, user_keys: Sequence[int], shards: Sequence[int]
) -> None:
    columns = {"user_key": user_keys, "generation": [generation] * len(shards), "shard": shards}
    bulk_insert(db, memberships, pa.table(columns))
