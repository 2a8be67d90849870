"""What a recommendation reads: users' items and shards, and what may be served, at one moment."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Select, Text, bindparam, cast, func, select
from sqlalchemy.exc import DataError

from app.db.database import Database
from app.db.loop_query import LoopQuery, Tuples
from app.db.rows import COMMITTED
from app.db.sql import among_given
from app.db.tables import interactions, items, memberships, state, users
from app.runtime.logs import UNTRANSLATABLE, error_code


class History(NamedTuple):
    item_ids: list[str]
    shard: int | None


class Counters(NamedTuple):
    release: int | None
    floor: int
    ledger_position: int
    catalogue_version: int
    outcomes_version: int


class HistoryReader:
    def __init__(self, database: Database) -> None:
        self._query = LoopQuery(database, _query(database.is_sqlite))

    async def read(
        self, user_ids: Collection[str], generation: int
    ) -> tuple[Counters, dict[str, History]]:
        """Unknown users are left out."""
        found = await self._run(user_ids, generation)
        if not found:
            # One id that cannot be stored is a stranger, and must not fail the whole batch.
            storable = [user for user in user_ids if await self._run([user], generation)]
            found = await self._run(storable, generation)
        return Counters(*found[0][3:]), {
            user: History(json.loads(listed or "[]"), shard)
            for user, shard, listed, *_ in found
            if user is not None
        }

    async def _run(self, user_ids: Collection[str], generation: int) -> Tuples:
        """No rows if an id has a character that the database's encoding lacks."""
        try:
            return await self._query.run({"wanted": user_ids, "generation": generation})
        except DataError as error:
            if error_code(error) != UNTRANSLATABLE:
                raise
            return ()


def _query(sqlite: bool) -> Select[*tuple[Any, ...]]:
    its_item = items.c.key == interactions.c.item_key
    owned = (interactions.c.user_key == users.c.key) & COMMITTED
    shard = select(memberships.c.shard).where(
        memberships.c.user_key == users.c.key, memberships.c.generation == bindparam("generation")
    )
    if sqlite:
        history = select(func.json_group_array(items.c.id)).where(owned, its_item)
    else:
        # Not a join: PostgreSQL would rather hash all items than look a few hundred up.
        item_id = select(items.c.id).where(its_item).scalar_subquery()
        history = select(cast(func.json_agg(item_id), Text)).where(owned)
    return select(
        users.c.id,
        shard.scalar_subquery(),
        history.scalar_subquery(),
        *(state.c[name] for name in Counters._fields),
    ).select_from(state.outerjoin(users, among_given(users.c.id, "wanted")))
