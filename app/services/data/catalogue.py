"""Items' titles, and whether they may be recommended."""

from collections.abc import Iterable

from pydantic import BaseModel, Field
from sqlalchemy import select

from app.db.identities import add_missing, find_keys
from app.db.sql import among, is_sqlite, upsert
from app.db.state import bump
from app.db.tables import catalogue, items, state
from app.services import audit
from app.services.deployment import Deployment
from app.services.erasure.suppression import cutoffs_of

# (item id, title, available). None keeps what is stored, and an empty title removes it.
Change = tuple[str, str | None, bool | None]


class Catalogued(BaseModel):
    accepted: int
    suppressed: int = Field(description="Dropped, because the item was erased.")


def update_catalogue(deployment: Deployment, changes: Iterable[Change], actor: str) -> Catalogued:
    changes = list(changes)
    digests = deployment.keyring.digests("items", [item_id for item_id, _, _ in changes])
    with deployment.database.write() as db:
        in_force = cutoffs_of(db, digests) == float("inf")
        kept = [change for change, erased in zip(changes, in_force, strict=True) if not erased]
        ids = list({item_id: None for item_id, _, _ in kept})
        keys = find_keys(db, items, ids)
        keys |= add_missing(db, items, ids, keys)
        stored = db.execute(select(catalogue).where(among(catalogue.c.item_key, keys.values())))
        entries = {entry.item_key: entry._asdict() for entry in stored}
        for item_id, title, available in kept:
            key = keys[item_id]
            entry = entries.setdefault(key, {"item_key": key, "title": None, "available": True})
            if title is not None:
                entry["title"] = title or None
            if available is not None:
                entry["available"] = available
        if entries:
            insert = upsert(is_sqlite(db), catalogue)
            replaced = {"title": insert.excluded.title, "available": insert.excluded.available}
            db.execute(
                insert.on_conflict_do_update(index_elements=["item_key"], set_=replaced),
                list(entries.values()),
            )
            bump(db, state.c.catalogue_version)
            audit.record(db, actor, "update catalogue", f"{len(entries)} items")
    return Catalogued(accepted=len(kept), suppressed=len(changes) - len(kept))
