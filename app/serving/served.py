"""One whole release as a replica answers from it, with the catalogue's titles and hidden items."""

from dataclasses import dataclass

from sqlalchemy import select

from app.config.keyring import Keyring
from app.core.manifest import Manifest
from app.core.ranking import Ranker
from app.db.database import Database
from app.db.state import read_state
from app.db.tables import catalogue, items, suppressions


@dataclass(frozen=True)
class Served:
    release: int
    manifest: Manifest
    whole: Ranker
    # Leaves out unavailable items, and erased ones that this release still holds.
    visible: Ranker
    catalogue_version: int
    titles: dict[str, str]
    unavailable: list[str]


def prepare(
    database: Database,
    keyring: Keyring,
    release: int,
    manifest: Manifest,
    ranker: Ranker,
    previous: Served | None,
) -> Served:
    """`previous` only spares reading a catalogue that has not changed."""
    with database.snapshot() as db:
        version = read_state(db).catalogue_version
        if previous and previous.catalogue_version == version:
            titles, unavailable = previous.titles, previous.unavailable
        else:
            listed = db.execute(
                select(items.c.id, catalogue.c.title, catalogue.c.available).join(
                    catalogue, catalogue.c.item_key == items.c.key
                )
            ).all()
            titles = {item.id: item.title for item in listed if item.title}
            unavailable = [item.id for item in listed if not item.available]
        erased = set(
            db.scalars(
                select(suppressions.c.digest).where(
                    suppressions.c.kind == "items", suppressions.c.revision > manifest.revision
                )
            )
        )
    # The database has already forgotten an erased item's id, so it is found by its hash.
    vocabulary = ranker.ensemble.item_ids if erased else ()
    hidden = unavailable + [item for item in vocabulary if keyring.digest("items", item) in erased]
    visible = ranker.hiding(hidden) if hidden else ranker
    return Served(release, manifest, ranker, visible, version, titles, unavailable)
