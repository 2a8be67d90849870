"""Erasures as the person whom they name may see and start them: with nothing of anyone else."""

from collections.abc import Collection
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select

from app.db.tables import erasures, interactions, items, subjects, suppressions, users
from app.errors import NotFoundError
from app.services.deployment import Deployment
from app.services.erasure.accept import ErasureRequest, erase
from app.services.erasure.read import ErasureStatus
from app.services.erasure.subjects import SubjectKind, Subjects
from app.services.proof.receipts import Stage, get_receipt
from app.services.proof.signatures import Signed

_WITHHELD = {"reference": None, "nothing_held": None}


class PersonalErasure(BaseModel):
    id: str
    kind: SubjectKind
    status: ErasureStatus
    shared: bool = Field(description="It names other users too, so its reference is left out.")
    reference: str | None
    nothing_held: bool | None = Field(description="It found no row to delete. Null if shared.")
    accepted_at: datetime
    completed_at: datetime | None
    rebuilt_at: datetime | None = Field(description="When a full rebuild removed the last trace.")


def erasures_of(deployment: Deployment, user_id: str) -> list[PersonalErasure]:
    """Newest first."""
    owner = deployment.keyring.digest("users", user_id)
    naming = select(subjects.c.erasure_revision).where(subjects.c.owner == owner)
    others = select(subjects).where(
        subjects.c.erasure_revision == erasures.c.revision, subjects.c.owner != owner
    )
    with deployment.database.read() as db:
        found = db.execute(
            select(erasures, others.exists().label("shared"))
            .where(erasures.c.revision.in_(naming))
            .order_by(erasures.c.revision.desc())
        ).all()
    return [
        PersonalErasure.model_validate(
            row._asdict() | (_WITHHELD if row.shared else {"nothing_held": not row.rows_deleted})
        )
        for row in found
    ]


def erase_own(
    deployment: Deployment,
    user_id: str,
    item_ids: Collection[str] | None,
    actor: str,
    idempotency_key: str | None = None,
) -> PersonalErasure:
    """Erase the user's interactions with these items or, given None, the user.

    Whatever an erasure names is kept for ever, so it names only what there is reason to.
    """
    # One person's keys must not meet another's, nor an operator's, which hold no NUL.
    key = idempotency_key and f"{user_id}\0{idempotency_key}"
    if item_ids is not None:
        named = _erasable(deployment, user_id, item_ids, key)
    elif standing := _standing_erasure(deployment, user_id):
        return _find(deployment, user_id, standing)
    else:
        named = Subjects.of("users", [user_id])
    erasure = erase(deployment, ErasureRequest(named, idempotency_key=key), actor)
    return _find(deployment, user_id, erasure.id)


def own_receipt(deployment: Deployment, user_id: str, erasure_id: str, stage: Stage) -> Signed:
    if _find(deployment, user_id, erasure_id).shared:
        raise NotFoundError("This removal also covers other people, so its receipt is not shown.")
    return get_receipt(deployment, erasure_id, stage)


def _erasable(
    deployment: Deployment, user_id: str, item_ids: Collection[str], key: str | None
) -> Subjects:
    """The pairs that are held, and those that an earlier request with this key erased."""
    digest = deployment.keyring.digest
    with deployment.database.snapshot() as db:
        held = set(
            db.scalars(
                select(items.c.id)
                .join(interactions, interactions.c.item_key == items.c.key)
                .join(users, users.c.key == interactions.c.user_key)
                .where(users.c.id == user_id)
            )
        )
        named_before = (
            select(subjects.c.digest)
            .join(erasures, erasures.c.revision == subjects.c.erasure_revision)
            .where(erasures.c.idempotency_key == digest("idempotency", key or ""))
        )
        repeated = set(db.scalars(named_before))
    pairs = [
        (user_id, item_id)
        for item_id in item_ids
        if item_id in held or digest("interactions", user_id, item_id) in repeated
    ]
    if not pairs:
        raise NotFoundError("We do not hold this about you. It may have been removed already.")
    return Subjects.of("interactions", pairs)


def _standing_erasure(deployment: Deployment, user_id: str) -> str | None:
    """The erasure since which nothing about the user has been let in."""
    with deployment.database.read() as db:
        erasure_id: str | None = db.scalar(
            select(erasures.c.id)
            .join(suppressions, suppressions.c.revision == erasures.c.revision)
            .where(
                suppressions.c.digest == deployment.keyring.digest("users", user_id),
                ~suppressions.c.lifted,
            )
        )
    return erasure_id


def _find(deployment: Deployment, user_id: str, erasure_id: str) -> PersonalErasure:
    for erasure in erasures_of(deployment, user_id):
        if erasure.id == erasure_id:
            return erasure
    raise NotFoundError("You have no removal with this id.")
