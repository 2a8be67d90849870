"""What a recommendation reads: users' items and shards, and what may be served, at one moment."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import Boolean, Select, Text, bindparam, cast, func, literal_column, select
from sqlalchemy.exc import DataError

from app.db.database import Database
from app.db.loop_query import LoopQuery, Tuples
from app.db.rows import COMMITTED, types_as_json
from app.db.sql import among_given
from app.db.stamps import STAMP
from app.db.tables import interactions, items, memberships, state, users
from app.runtime.logs import UNTRANSLATABLE, error_code


class History(NamedTuple):
    """A user's events in any order. `stamps` and `types`, if there, are parallel to `item_ids`."""

    item_ids: Sequence[str] = ()
    stamps: list[int] | None = None
    types: list[str | None] | None = None
    shard: int | None = None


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
        self, user_ids: Collection[str], generation: int, timed: bool
    ) -> tuple[Counters, dict[str, History]]:
        """Unknown users are left out."""
        found = await self._run(user_ids, generation, timed)
        if not found:
            # One id that cannot be stored is a stranger, and must not fail the whole batch.
            storable = [user for user in user_ids if await self._run([user], generation, timed)]
            found = await self._run(storable, generation, timed)
        return Counters(*found[0][3:]), {
            user: History(*from_json(listed or "[]"))._replace(shard=shard)
            for user, shard, listed, *_ in found
            if user is not None
        }

    async def _run(self, user_ids: Collection[str], generation: int, timed: bool) -> Tuples:
        """No rows if an id has a character that the database's encoding lacks."""
        try:
            return await self._query.run(
                {"wanted": user_ids, "generation": generation, "timed": timed}
            )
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
    gather = func.json_group_array if sqlite else func.json_agg
    # On PostgreSQL no join, which would rather hash all items than look a few hundred up.
    item_id = items.c.id if sqlite else select(items.c.id).where(its_item).scalar_subquery()
    stamps = cast(gather(STAMP).filter(bindparam("timed", type_=Boolean)), Text)
    null, comma = literal_column("'null'", Text), literal_column("','", Text)
    history = (
        select(
            literal_column("'['", Text)
            + cast(gather(item_id), Text)
            + comma
            + func.coalesce(stamps, null)
            + comma
            + func.coalesce(types_as_json(sqlite), null)
            + literal_column("']'", Text)
        )
        .select_from(interactions)
        .where(owned & its_item if sqlite else owned)
    )
    return select(
        users.c.id,
        shard.scalar_subquery(),
        history.scalar_subquery(),
        *(state.c[name] for name in Counters._fields),
    ).select_from(state.outerjoin(users, among_given(users.c.id, "wanted")))
