"""What an erasure does to the tables, whether it was just accepted or is replayed."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table

from app.db import removal, tables
from app.db.generations import generation_in, shards_of_users
from app.db.identities import find_keys
from app.db.releases import current_manifest
from app.db.state import Record, bump, next_revision
from app.services.erasure.read import digests_of, partition_trace
from app.services.erasure.subjects import Hashed, Subjects
from app.services.erasure.suppression import suppress


class ToRecord(NamedTuple):
    """Only `subjects` may leave out what is not stored. `fields` are columns of `erasures`."""

    subjects: Subjects
    hashed: list[Hashed]
    fields: dict[str, Any]


def record_erasures(db: Connection, batch: Sequence[ToRecord]) -> None:
    """Delete, suppress and record, each under a revision of its own."""
    active, current, trace = generation_in(db, "active"), current_manifest(db), partition_trace(db)
    selections = []
    new_rows: dict[Table, list[dict[str, Any]]] = defaultdict(list)
    for subjects, hashed, fields in batch:
        revision = next_revision(db)
        selections.append(selection := select_subjects(db, subjects))
        hit = shards_of_users(db, selection.user_keys)
        held = count_held(db, subjects, selection)
        removal.delete_rows_only(db, selection)
        suppress(db, subjects.kind, hashed, fields["accepted_at"], revision)
        for generation, shard in hit:
            new_rows[tables.hits].append(
                {"generation": generation, "shard": shard, "revision": revision}
            )
        new_rows[tables.subjects] += [{"erasure_revision": revision, **h._asdict()} for h in hashed]
        shards = served_shards(active, hit)
        new_rows[tables.erasures].append(
            {
                "revision": revision,
                "kind": subjects.kind,
                "status": "pending",
                "subjects": len(hashed),
                "subjects_held": held,
                "rows_deleted": selection.rows,
                "shards": shards,
                "before": digests_of(current, shards),
                "partition_trace": trace(revision),
                **fields,
            }
        )
    removal.drop_orphans(db, selections)
    for subjects, _, _ in batch:
        if subjects.kind == "items":
            removal.delete_items(db, subjects.first_ids)
            bump(db, tables.state.c.catalogue_version)
    for table, rows in new_rows.items():
        db.execute(table.insert(), rows)


def select_subjects(db: Connection, subjects: Subjects) -> removal.Selection:
    if subjects.kind == "users":
        return removal.select_users(db, subjects.first_ids)
    if subjects.kind == "items":
        return removal.select_items(db, subjects.first_ids)
    return removal.select_pairs(db, subjects.ids)


def count_held(db: Connection, subjects: Subjects, selection: removal.Selection) -> int:
    if subjects.kind == "users":
        return len(selection.user_keys)
    if subjects.kind == "items":
        # An item may have a catalogue entry and no row.
        return len(find_keys(db, tables.items, subjects.first_ids))
    return removal.count_pairs(db, selection)


def served_shards(active: Record | None, hit: Collection[tuple[int, int]]) -> list[int]:
    return [shard for generation, shard in hit if active and generation == active.id]
