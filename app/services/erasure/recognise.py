"""Finding the stored ids behind keyed hashes, by hashing every stored id once."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, Table, select

from app.config.keyring import Keyring
from app.db.tables import interactions, items, users
from app.services.erasure.subjects import Hashed, SubjectKind, Subjects

# PostgreSQL ends a writer's transaction that computes for long between two statements.
IDS_A_PAGE = 20_000


class Recogniser:
    def __init__(
        self, keyring: Keyring, sought: Iterable[tuple[SubjectKind, Collection[Hashed]]]
    ) -> None:
        self._keyring = keyring
        self._sought: dict[Table, set[str | None]] = {users: set(), items: set()}
        for kind, hashed in sought:
            table = items if kind == "items" else users
            self._sought[table].update(owner or digest for digest, owner in hashed)
        self._last_key = dict.fromkeys(self._sought, 0)
        self._ids: dict[str | None, str] = {}

    def scan(self, db: Connection) -> None:
        """Hash the ids that were stored since the last scan. Keys only grow."""
        for table, sought in self._sought.items():
            pages = select(table.c.key, table.c.id).order_by(table.c.key).limit(IDS_A_PAGE)
            while sought and (
                page := db.execute(pages.where(table.c.key > self._last_key[table])).all()
            ):
                hashed = ((self._keyring.digest(table.name, id_), id_) for _, id_ in page)
                self._ids.update((digest, id_) for digest, id_ in hashed if digest in sought)
                self._last_key[table] = page[-1].key

    def subjects(self, db: Connection, kind: SubjectKind, hashed: Collection[Hashed]) -> Subjects:
        digests = {subject.digest for subject in hashed}
        if kind != "interactions":
            return Subjects.of(kind, [self._ids[digest] for digest in self._ids.keys() & digests])
        history = (
            select(items.c.id)
            .join(interactions, interactions.c.item_key == items.c.key)
            .join(users, users.c.key == interactions.c.user_key)
        )
        pairs = (
            (user, item)
            for user in {self._ids[owner] for _, owner in hashed if owner in self._ids}
            for item in db.scalars(history.where(users.c.id == user)).all()
        )
        return Subjects.of(kind, [p for p in pairs if self._keyring.digest(kind, *p) in digests])
