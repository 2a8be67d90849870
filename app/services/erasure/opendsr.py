"""OpenDSR requests as erasures. A request's id is kept in its erasure's reference."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, Field

from app.errors import NotFoundError
from app.services.deployment import Deployment
from app.services.erasure import status_callbacks
from app.services.erasure.accept import ErasureRequest, erase
from app.services.erasure.read import Erasure, ErasureFilter, list_erasures
from app.services.erasure.subjects import Subjects

RequestStatus = Literal["pending", "in_progress", "completed"]

API_VERSION = "2.0"
# A deployment serves one controller.
CONTROLLER = "default"
# The specification demands an estimate. This one is generous, and moves on while work is open.
EXPECTED_WITHIN = timedelta(hours=1)
_REFERENCE = "opendsr:"


class SubjectAnswer(BaseModel):
    api_version: str = API_VERSION
    controller_id: str = CONTROLLER
    subject_request_id: UUID
    expected_completion_time: datetime


class SubjectRequestStatus(SubjectAnswer):
    request_status: RequestStatus
    results_count: int = Field(description="The rows that were deleted.")
    results_url: str | None = Field(None, description="The receipt, once completed.")


def submit_request(
    deployment: Deployment,
    request_id: UUID,
    user_ids: Collection[str],
    submitted_at: datetime,
    actor: str,
    callback_urls: Sequence[str],
    service_url: str,
) -> Erasure:
    """Submitting the same request again gives the same erasure, and mends a half-made one."""
    for url in callback_urls:
        status_callbacks.listed_url(deployment.settings, url)
    reference = f"{_REFERENCE}{request_id}"
    request = ErasureRequest(
        Subjects.of("users", user_ids),
        reference=reference,
        requested_at=submitted_at.timestamp(),
        idempotency_key=reference,
    )
    erasure = erase(deployment, request, actor)
    if callback_urls:
        status_callbacks.subscribe(deployment, erasure, callback_urls, service_url)
    return erasure


def find_request(deployment: Deployment, request_id: UUID) -> Erasure:
    wanted = ErasureFilter(kind="users", reference=f"{_REFERENCE}{request_id}")
    found = list_erasures(deployment, wanted, 1).items
    if not found:
        raise NotFoundError("There is no request with this subject_request_id.")
    return found[0]


def describe_status(
    erasure: Erasure, service_url: str, status: RequestStatus | None = None
) -> SubjectRequestStatus:
    """`status` is for a callback, which may tell of one that the request has since left."""
    # OpenDSR has no failed state, and a failed erasure is retried until it completes.
    status = status or ("in_progress" if erasure.status == "failed" else erasure.status)
    receipt = f"{service_url}/v1/erasures/{erasure.id}/receipt"
    return SubjectRequestStatus(
        subject_request_id=UUID((erasure.reference or "").removeprefix(_REFERENCE)),
        expected_completion_time=expected_completion(erasure),
        request_status=status,
        results_count=erasure.rows_deleted,
        results_url=receipt if status == "completed" else None,
    )


def expected_completion(erasure: Erasure) -> datetime:
    return erasure.completed_at or datetime.now(UTC) + EXPECTED_WITHIN
