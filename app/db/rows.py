"""Reading interactions as training and serving see them."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import ColumnElement, Connection, Select, Text, case, cast, func, or_, select

from app.core.rows import Indices, Rows
from app.db.database import Database
from app.db.sql import among, is_sqlite
from app.db.tables import files, imports, interactions, items, memberships, probes, users

USERS_A_PAGE = 4_000
NEVER = 2**62

# Rows of every batch but the imports that are still under way.
COMMITTED = interactions.c.batch.not_in(
    select(imports.c.batch).where(imports.c.committed.is_(None))
)


@dataclass(frozen=True)
class StoredRows:
    """Some users' rows, not yet in training order."""

    user_ids: Sequence[str]
    # One number a user, which the query chose.
    labels: Sequence[int]
    item_ids: Sequence[str]
    users: Indices
    items: Indices

    def rows(self) -> Rows:
        return Rows.from_codes(self.user_ids, self.item_ids, self.users, self.items)

    def labels_of(self, user_ids: Iterable[str]) -> list[int]:
        by_user = dict(zip(self.user_ids, self.labels, strict=True))
        return [by_user[user_id] for user_id in user_ids]


def read_shard(db: Connection, generation: int, shard: int, revision: int) -> StoredRows:
    """Labelled with the users' keys."""
    return _read_page(
        db,
        select(users.c.id, users.c.key, _item_keys(db, revision, revision))
        .join(memberships, memberships.c.user_key == users.c.key)
        .where(memberships.c.generation == generation, memberships.c.shard == shard),
    )


def read_probes(db: Connection, file_names: Collection[str], oldest_revision: int) -> StoredRows:
    """The sub-models' probe users, each as of their sub-model's revision, labelled by shard."""
    return _read_page(
        db,
        select(users.c.id, files.c.shard, _item_keys(db, files.c.revision, oldest_revision))
        .select_from(files)
        .join(probes, probes.c.file == files.c.name)
        .join(users, users.c.key == probes.c.user_key)
        .where(among(files.c.name, file_names)),
    )


def read_all(database: Database, revision: int) -> Rows:
    """Every row up to a revision, in short snapshots. Erasures in between only leave rows out."""
    user_ids: list[str] = []
    item_codes: dict[str, int] = {}
    user_parts, item_parts = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    last_key = 0
    while True:
        with database.snapshot() as db:
            page = _read_page(
                db,
                select(users.c.id, users.c.key, _item_keys(db, revision, revision))
                .where(users.c.key > last_key)
                .order_by(users.c.key)
                .limit(USERS_A_PAGE),
            )
        if not page.user_ids:
            break
        codes = [item_codes.setdefault(item_id, len(item_codes)) for item_id in page.item_ids]
        user_parts.append(page.users + len(user_ids))
        item_parts.append(np.array(codes, np.int64)[page.items])
        user_ids.extend(page.user_ids)
        last_key = page.labels[-1]
    return Rows.from_codes(
        user_ids, list(item_codes), np.concatenate(user_parts), np.concatenate(item_parts)
    )


def _item_keys(db: Connection, revision: int | ColumnElement[int], oldest: int) -> Any:
    """A user's item keys as one string: a result row for each interaction costs ten times more."""
    late_imports: Mapping[int, int] = {
        batch: NEVER if committed is None else committed
        for batch, committed in db.execute(
            select(imports.c.batch, imports.c.committed).where(
                or_(imports.c.committed.is_(None), imports.c.committed > oldest)
            )
        )
    }
    batch = interactions.c.batch
    counts_from = case(late_imports, value=batch, else_=batch) if late_imports else batch
    # SQLite needs no cast, and takes a quarter longer with one.
    key = interactions.c.item_key if is_sqlite(db) else cast(interactions.c.item_key, Text)
    return (
        select(func.aggregate_strings(key, ","))
        .where(interactions.c.user_key == users.c.key, counts_from <= revision)
        .correlate_except(interactions)
        .scalar_subquery()
    )


def _read_page(db: Connection, query: Select[*tuple[Any, ...]]) -> StoredRows:
    found = db.execute(query).all()
    lists = pc.split_pattern(pa.array([row[2] for row in found], pa.large_string()), ",")
    encoded = pc.list_flatten(lists).dictionary_encode()
    item_keys = encoded.dictionary.to_numpy(zero_copy_only=False).tolist()
    item_ids = _item_ids(db, np.sort(encoded.dictionary.cast(pa.int64()).to_numpy()).tolist())
    return StoredRows(
        user_ids=[row[0] for row in found],
        labels=[row[1] for row in found],
        item_ids=[item_ids[key] for key in item_keys],
        users=pc.list_parent_indices(lists).to_numpy().astype(np.int64),
        items=encoded.indices.to_numpy().astype(np.int64),
    )


def _item_ids(db: Connection, keys: Collection[int]) -> dict[str, str]:
    """By the key's digits. One document takes half the time of a result row for each."""
    gather = func.json_group_object if is_sqlite(db) else func.json_object_agg
    named = cast(gather(cast(items.c.key, Text), items.c.id), Text)
    return dict(json.loads(db.scalar(select(named).where(among(items.c.key, keys))) or "{}"))
