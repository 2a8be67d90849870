"""OpenDSR requests as erasures. A request's id is kept in its erasure's reference."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Literal
from uuid import UUID

from app.errors import NotFoundError
from app.services.deployment import Deployment
from app.services.erasure.accept import ErasureRequest, erase
from app.services.erasure.read import Erasure, ErasureFilter, list_erasures
from app.services.erasure.subjects import Subjects

RequestStatus = Literal["pending", "in_progress", "completed"]

# The specification demands an estimate. This one is generous, and moves on while work is open.
EXPECTED_WITHIN = timedelta(hours=1)


def submit_request(
    deployment: Deployment,
    request_id: UUID,
    user_ids: Collection[str],
    submitted_at: datetime,
    actor: str,
) -> Erasure:
    """Submitting the same request again gives the same erasure."""
    reference = _reference(request_id)
    request = ErasureRequest(
        Subjects.of("users", user_ids),
        reference=reference,
        requested_at=submitted_at.timestamp(),
        idempotency_key=reference,
    )
    return erase(deployment, request, actor)


def find_request(deployment: Deployment, request_id: UUID) -> Erasure:
    found = list_erasures(deployment, ErasureFilter(reference=_reference(request_id)), 1).items
    if not found:
        raise NotFoundError("There is no request with this subject_request_id.")
    return found[0]


def request_status(erasure: Erasure) -> RequestStatus:
    """OpenDSR has no failed state, and a failed erasure is retried until it completes."""
    return "in_progress" if erasure.status == "failed" else erasure.status


def expected_completion(erasure: Erasure) -> datetime:
    return erasure.completed_at or datetime.now(UTC) + EXPECTED_WITHIN


def _reference(request_id: UUID) -> str:
    return f"opendsr:{request_id}"
