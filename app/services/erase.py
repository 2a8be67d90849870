"""Accepting an erasure: its rows go and its job is recorded, in one transaction."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pydantic import BaseModel
from sqlalchemy import Connection, select

from app.batcher import Batcher
from app.db import removal, tables
from app.db.generations import generation_in, shards_of_users
from app.db.releases import current_manifest
from app.db.sql import now
from app.db.state import Record, bump, next_revision
from app.db.tables import erasures, hits, state
from app.errors import ConflictError, InvalidInputError
from app.services import audit
from app.services.deployment import Deployment
from app.services.erasures import Erasure, digests_of, find_erasure, partition_trace, read_erasure
from app.services.planner import plan
from app.services.subjects import Hashed, Subjects
from app.services.suppression import suppress

USERS_A_COMMIT = 16

_ADD_ERASURE = erasures.insert()
_ADD_SUBJECTS = tables.subjects.insert()
_ADD_HITS = hits.insert()


@dataclass(frozen=True)
class ErasureRequest:
    subjects: Subjects
    reference: str | None = None
    requested_at: float | None = None
    idempotency_key: str | None = None


class DryRun(BaseModel):
    """What an erasure would do. Nothing was changed."""

    dry_run: bool = True
    kind: str
    subjects: int
    rows_deleted: int
    shards: list[int]


@dataclass(frozen=True)
class _Checked:
    """What is done for a request before the write lock is taken."""

    request: ErasureRequest
    actor: str
    hashed: list[Hashed]
    fields: dict[str, Any]


def erase(deployment: Deployment, request: ErasureRequest, actor: str) -> Erasure:
    (outcome,) = _accept(deployment, [_check(deployment, request, actor)])
    return _or_raise(outcome)


class ErasureDesk:
    """For one event loop. Single users who are asked for together share one transaction."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._batcher = Batcher(self._accept, USERS_A_COMMIT)

    async def erase(self, request: ErasureRequest, actor: str) -> Erasure:
        # Anything else may be slow, or fail, and must not take others with it.
        if request.subjects.kind != "users" or len(request.subjects.ids) > 1:
            return await asyncio.to_thread(erase, self._deployment, request, actor)
        return _or_raise(await self._batcher.submit(_check(self._deployment, request, actor)))

    async def _accept(self, batch: list[_Checked]) -> list[Erasure | ConflictError]:
        return await asyncio.to_thread(_accept, self._deployment, batch)


def _check(deployment: Deployment, request: ErasureRequest, actor: str) -> _Checked:
    keyring = deployment.keyring
    _refuse_id_in_reference(request)
    hashed = request.subjects.hashed(keyring)
    fields: dict[str, Any] = {"id": str(uuid4()), "reference": request.reference}
    if request.idempotency_key is not None:
        # Hashed, because callers like to build the key from the user's id.
        fields["idempotency_key"] = keyring.digest("idempotency", request.idempotency_key)
        fields["request_digest"] = keyring.digest(
            "request", request.reference or "", *(subject.digest for subject in hashed)
        )
    return _Checked(request, actor, hashed, fields)


def _accept(deployment: Deployment, batch: list[_Checked]) -> list[Erasure | ConflictError]:
    with deployment.database.write() as db:
        accepted = [_accept_one(db, checked) for checked in batch]
        tickets = plan(db, deployment.settings)
        outcomes = [read_erasure(db, id_) if isinstance(id_, str) else id_ for id_ in accepted]
    deployment.dispatcher.send(tickets)
    return outcomes


def _accept_one(db: Connection, checked: _Checked) -> str | ConflictError:
    """The erasure's id. A refusal is returned, because the rest of the batch must commit."""
    request, fields = checked.request, checked.fields
    if earlier := _earlier_attempt(db, fields):
        if earlier.request_digest != fields["request_digest"]:
            return ConflictError("This Idempotency-Key was already used for a different erasure.")
        return str(earlier.id)
    at = now(db)
    requested_at = at if request.requested_at is None else request.requested_at
    record_erasure(
        db, request.subjects, checked.hashed, accepted_at=at, requested_at=requested_at, **fields
    )
    audit.record(db, checked.actor, "erase", fields["id"])
    return str(fields["id"])


def _or_raise(outcome: Erasure | ConflictError) -> Erasure:
    if isinstance(outcome, ConflictError):
        raise outcome
    return outcome


def dry_run(deployment: Deployment, request: ErasureRequest) -> DryRun:
    _refuse_id_in_reference(request)
    with deployment.database.snapshot() as db:
        selection = _select(db, request.subjects)
        return DryRun(
            kind=request.subjects.kind,
            subjects=len(request.subjects.ids),
            rows_deleted=selection.rows,
            shards=_served_shards(db, shards_of_users(db, selection.user_keys)),
        )


def retry_erasure(deployment: Deployment, erasure_id: str, actor: str) -> Erasure:
    with deployment.database.write() as db:
        erasure = find_erasure(db, erasure_id)
        if erasure.status != "failed":
            raise ConflictError(
                f"Only a failed erasure can be retried; this one is {erasure.status}."
            )
        db.execute(
            erasures.update()
            .where(erasures.c.id == erasure_id)
            .values(status="pending", error=None)
        )
        audit.record(db, actor, "retry erasure", erasure_id)
        tickets = plan(db, deployment.settings)
        retried = read_erasure(db, erasure_id)
    deployment.dispatcher.send(tickets)
    return retried


def record_erasure(
    db: Connection, subjects: Subjects, hashed: list[Hashed], *, accepted_at: float, **fields: Any
) -> None:
    """Delete, suppress and record. Only `subjects` may leave out what is not stored."""
    revision = next_revision(db)
    selection = _select(db, subjects)
    hit = shards_of_users(db, selection.user_keys)
    removal.delete_rows(db, selection)
    if subjects.kind == "items":
        removal.delete_items(db, subjects.first_ids)
        bump(db, state.c.catalogue_version)
    suppress(db, subjects.kind, hashed, accepted_at, revision)
    if hit:
        db.execute(_ADD_HITS, [{"generation": g, "shard": s, "revision": revision} for g, s in hit])
    shards = _served_shards(db, hit)
    recorded = {
        "revision": revision,
        "kind": subjects.kind,
        "status": "pending",
        "subjects": len(hashed),
        "rows_deleted": selection.rows,
        "shards": shards,
        "before": digests_of(current_manifest(db), shards),
        "partition_trace": partition_trace(db)(revision),
        "accepted_at": accepted_at,
    }
    db.execute(_ADD_ERASURE, recorded | fields)
    db.execute(_ADD_SUBJECTS, [{"erasure_revision": revision, **s._asdict()} for s in hashed])


def _select(db: Connection, subjects: Subjects) -> removal.Selection:
    if subjects.kind == "users":
        return removal.select_users(db, subjects.first_ids)
    if subjects.kind == "items":
        return removal.select_items(db, subjects.first_ids)
    return removal.select_pairs(db, subjects.ids)


def _served_shards(db: Connection, hit: Collection[tuple[int, int]]) -> list[int]:
    active = generation_in(db, "active")
    return [shard for generation, shard in hit if active and generation == active.id]


def _earlier_attempt(db: Connection, fields: dict[str, Any]) -> Record | None:
    if "idempotency_key" not in fields:
        return None
    return db.execute(
        select(erasures).where(erasures.c.idempotency_key == fields["idempotency_key"])
    ).first()


def _refuse_id_in_reference(request: ErasureRequest) -> None:
    """A reference is kept for ever. Short ids are let through: 7 is part of any ticket number."""
    reference = request.reference or ""
    erased = (id_ for ids in request.subjects.ids for id_ in ids)
    if any(id_ == reference or (len(id_) >= 8 and id_ in reference) for id_ in erased):
        raise InvalidInputError(
            "The reference holds an id that is to be erased, and a reference is kept for ever."
            " Use a ticket number or a random value."
        )
