"""What a recommendation reads: users' items and shards, and what may be served, at one moment."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json
from sqlalchemy import (
    Boolean,
    Select,
    Text,
    bindparam,
    case,
    cast,
    false,
    func,
    literal_column,
    null,
    select,
    union_all,
)
from sqlalchemy.exc import DataError

from app.config.keyring import Keyring
from app.db.attributions import counts_for
from app.db.database import Database
from app.db.loop_query import LoopQuery, Tuples
from app.db.rows import COMMITTED, types_as_json
from app.db.sql import among_given
from app.db.stamps import STAMP
from app.db.tables import (
    attributions,
    interactions,
    items,
    memberships,
    merges,
    objections,
    state,
    users,
)
from app.runtime.logs import UNTRANSLATABLE, error_code


class History(NamedTuple):
    """A user's events in any order. `stamps` and `types`, if there, are parallel to `item_ids`."""

    item_ids: Sequence[str] = ()
    stamps: list[int] | None = None
    types: list[str | None] | None = None
    shard: int | None = None
    # The user objects to profiling, so nothing that they did may shape their lists.
    objects: bool = False


class Counters(NamedTuple):
    release: int | None
    floor: int
    ledger_position: int
    catalogue_version: int
    outcomes_version: int


class HistoryReader:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring
        self._query = LoopQuery(database, _query(database.is_sqlite, attributed=False))
        # There from the first merge or objection on.
        self._by_hash: LoopQuery | None = None

    async def read(
        self, user_ids: Collection[str], generation: int, timed: bool
    ) -> tuple[Counters, dict[str, History]]:
        """Unknown users are left out. A merged id has its person's history."""
        counters, histories = await self._read(user_ids, generation, timed)
        if not self._by_hash or len(histories) == len(user_ids):
            return counters, histories
        # A merge or an objection also holds for an id that is not stored.
        id_of = {self._keyring.digest("users", u): u for u in user_ids if u not in histories}
        found = await self._by_hash.run({"hashes": id_of})
        stand_ins = {id_of[digest]: other for digest, other in found if other is not None}
        if stand_ins:
            counters, histories = await self._read(
                {*user_ids, *stand_ins.values()}, generation, timed
            )
            histories |= {
                u: histories[other] for u, other in stand_ins.items() if other in histories
            }
        objectors = {
            id_of[digest]: History(objects=True) for digest, other in found if other is None
        }
        return counters, histories | objectors

    async def _read(
        self, user_ids: Collection[str], generation: int, timed: bool
    ) -> tuple[Counters, dict[str, History]]:
        found = await self._run(user_ids, generation, timed)
        if not found:
            # One id that cannot be stored is a stranger, and must not fail the whole batch.
            storable = [user for user in user_ids if await self._run([user], generation, timed)]
            found = await self._run(storable, generation, timed)
        if found[0][4] and not self._by_hash:
            self._query = LoopQuery(
                self._database, _query(self._database.is_sqlite, attributed=True)
            )
            self._by_hash = LoopQuery(self._database, _by_hash())
            return await self._read(user_ids, generation, timed)
        return Counters(*found[0][5:]), {
            user: History(objects=True)
            if objects
            else History(*from_json(listed or "[]"))._replace(shard=shard)
            for user, shard, listed, objects, *_ in found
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


def _query(sqlite: bool, attributed: bool) -> Select[*tuple[Any, ...]]:
    asked = state.outerjoin(users, among_given(users.c.id, "wanted"))
    holder: Any = users.c.key
    owned, objects = interactions.c.user_key == holder, false()
    if attributed:
        given = attributions.c
        asked = asked.outerjoin(attributions, (given.user_key == holder) & given.until.is_(None))
        holder = case((given.user_key.is_(None), holder), else_=given.account_key)
        owned, objects = counts_for(sqlite, holder, None), holder.is_(None)
    its_item = items.c.key == interactions.c.item_key
    owned &= COMMITTED
    shard = select(memberships.c.shard).where(
        memberships.c.user_key == holder, memberships.c.generation == bindparam("generation")
    )
    gather = func.json_group_array if sqlite else func.json_agg
    # On PostgreSQL no join, which would rather hash all items than look a few hundred up.
    item_id = items.c.id if sqlite else select(items.c.id).where(its_item).scalar_subquery()
    stamps = cast(gather(STAMP).filter(bindparam("timed", type_=Boolean)), Text)
    nothing, comma = literal_column("'null'", Text), literal_column("','", Text)
    history = (
        select(
            literal_column("'['", Text)
            + cast(gather(item_id), Text)
            + comma
            + func.coalesce(stamps, nothing)
            + comma
            + func.coalesce(types_as_json(sqlite), nothing)
            + literal_column("']'", Text)
        )
        .select_from(interactions)
        .where(owned & its_item if sqlite else owned)
    )
    return select(
        users.c.id,
        shard.scalar_subquery(),
        history.scalar_subquery(),
        objects,
        state.c.merges_or_objections,
        *(state.c[name] for name in Counters._fields),
    ).select_from(asked)


def _by_hash() -> Any:
    """Each hash with a stored id of the same person, and with null if it objects."""
    other = merges.alias()
    return union_all(
        select(merges.c.digest, func.min(users.c.id))
        .join(other, other.c.account == merges.c.account)
        .join(users, users.c.key == other.c.user_key)
        .where(among_given(merges.c.digest, "hashes"))
        .group_by(merges.c.digest),
        select(objections.c.digest, null()).where(among_given(objections.c.digest, "hashes")),
    )
