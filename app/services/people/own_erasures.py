"""Erasures as the person whom they name may see and start them: with nothing of anyone else."""

from collections.abc import Collection
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select

from app.db.tables import erasures, subjects
from app.errors import NotFoundError
from app.services.deployment import Deployment
from app.services.erasure.accept import ErasureRequest, erase
from app.services.erasure.read import ErasureStatus
from app.services.erasure.subjects import SubjectKind, Subjects
from app.services.proof.receipts import get_receipt
from app.services.proof.signatures import Signed


class PersonalErasure(BaseModel):
    id: str
    kind: SubjectKind
    status: ErasureStatus
    shared: bool = Field(description="It names other users too, so its reference is left out.")
    reference: str | None
    accepted_at: datetime
    completed_at: datetime | None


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
        PersonalErasure.model_validate(row._asdict() | ({"reference": None} if row.shared else {}))
        for row in found
    ]


def erase_own(
    deployment: Deployment, user_id: str, item_ids: Collection[str] | None, actor: str
) -> PersonalErasure:
    """Erase the user's interactions with these items or, given None, the user."""
    named = (
        Subjects.of("users", [user_id])
        if item_ids is None
        else Subjects.of("interactions", [(user_id, item_id) for item_id in item_ids])
    )
    return _find(deployment, user_id, erase(deployment, ErasureRequest(named), actor).id)


def own_receipt(deployment: Deployment, user_id: str, erasure_id: str) -> Signed:
    if _find(deployment, user_id, erasure_id).shared:
        raise NotFoundError("This removal also covers other people, so its receipt is not shown.")
    return get_receipt(deployment, erasure_id)


def _find(deployment: Deployment, user_id: str, erasure_id: str) -> PersonalErasure:
    for erasure in erasures_of(deployment, user_id):
        if erasure.id == erasure_id:
            return erasure
    raise NotFoundError("You have no removal with this id.")
