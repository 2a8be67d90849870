"""Erasures in the form of OpenDSR 2.0. docs/opendsr.md lists where we depart from it."""

import asyncio
from base64 import b64encode
from datetime import datetime
from typing import Any, Literal, Self
from urllib.parse import urlsplit
from uuid import UUID

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, model_validator

from app.api.access import ERASURE_READERS, Eraser
from app.api.addresses import public_url
from app.api.context import ApiContext, Context
from app.api.fields import Id, Moment, example
from app.api.problems import documented
from app.api.queries import DRY_RUN, NO_DRY_RUN, stem
from app.config.limits import MAX_BATCH
from app.services.erasure import opendsr
from app.services.erasure.opendsr import RequestStatus
from app.services.proof.signing_keys import current_key

router = APIRouter(tags=["OpenDSR"])

API_VERSION = "2.0"
# A deployment serves one controller.
CONTROLLER = "default"


class IdentityKind(BaseModel):
    identity_type: str
    identity_format: str


class Identity(IdentityKind):
    identity_value: Id


USER_ID = IdentityKind(identity_type="controller_customer_id", identity_format="raw")


class Discovery(BaseModel):
    api_version: str
    supported_identities: list[IdentityKind]
    supported_subject_request_types: list[str]
    processor_certificate: str = Field(description="The address of a JSON Web Key.")


class SubjectRequest(BaseModel):
    """Other fields are ignored, because a tool sends one request to many processors."""

    model_config = example(
        {
            "regulation": "gdpr",
            "subject_request_id": "0b6f3c1e-52a4-4d7b-9c58-7e1d20f4a9b3",
            "subject_request_type": "erasure",
            "submitted_time": "2026-01-05T09:30:00Z",
            "subject_identities": [{**USER_ID.model_dump(), "identity_value": "u-17"}],
        }
    )

    subject_request_id: UUID
    subject_request_type: Literal["erasure"]
    submitted_time: Moment
    subject_identities: list[Identity] = Field(min_length=1, max_length=MAX_BATCH, fail_fast=True)
    regulation: str | None = Field(None, description="Erasure is the same under every one.")

    @model_validator(mode="before")
    @classmethod
    def _is_no_rehearsal(cls, given: Any) -> Any:
        fields = given.items() if isinstance(given, dict) else ()
        if any(value and stem(name) == stem(DRY_RUN) for name, value in fields):
            raise ValueError(NO_DRY_RUN)
        return given

    @model_validator(mode="after")
    def _names_users_plainly(self) -> Self:
        if {identity.identity_format for identity in self.users()} != {USER_ID.identity_format}:
            raise ValueError("give the user's id as a controller_customer_id, in the format raw")
        return self

    def users(self) -> list[Identity]:
        return [i for i in self.subject_identities if i.identity_type == USER_ID.identity_type]


class SubjectAnswer(BaseModel):
    api_version: str = API_VERSION
    controller_id: str = CONTROLLER
    subject_request_id: UUID
    expected_completion_time: datetime


class SubjectRequestAccepted(SubjectAnswer):
    received_time: datetime
    encoded_request: str = Field(description="The request's body in Base64. It is not stored.")


class SubjectRequestStatus(SubjectAnswer):
    request_status: RequestStatus
    results_count: int = Field(description="The rows that were deleted.")
    results_url: str | None = Field(None, description="The receipt, once completed.")


@router.get("/v1/opendsr/discovery", dependencies=ERASURE_READERS)
def discover_opendsr(request: Request) -> Discovery:
    return Discovery(
        api_version=API_VERSION,
        supported_identities=[USER_ID],
        supported_subject_request_types=["erasure"],
        processor_certificate=f"{public_url(request)}/v1/receipts/key",
    )


@router.post(
    "/v1/opendsr/requests",
    status_code=201,
    response_model=SubjectRequestAccepted,
    responses=documented(409),
)
async def create_opendsr_request(
    context: Context, actor: Eraser, request: Request, body: SubjectRequest
) -> Response:
    """Erase the users whom the request names."""
    erasure = await asyncio.to_thread(
        opendsr.submit_request,
        context.deployment,
        body.subject_request_id,
        [identity.identity_value for identity in body.users()],
        body.submitted_time,
        actor,
    )
    accepted = SubjectRequestAccepted(
        subject_request_id=body.subject_request_id,
        expected_completion_time=opendsr.expected_completion(erasure),
        received_time=erasure.accepted_at,
        encoded_request=b64encode(await request.body()).decode(),
    )
    return _signed(context, request, accepted, 201)


@router.get(
    "/v1/opendsr/requests/{id}",
    dependencies=ERASURE_READERS,
    response_model=SubjectRequestStatus,
    responses=documented(404),
)
def get_opendsr_request(context: Context, request: Request, id: UUID) -> Response:
    erasure = opendsr.find_request(context.deployment, id)
    receipt = f"{public_url(request)}/v1/erasures/{erasure.id}/receipt"
    status = SubjectRequestStatus(
        subject_request_id=id,
        expected_completion_time=opendsr.expected_completion(erasure),
        request_status=opendsr.request_status(erasure),
        results_count=erasure.rows_deleted,
        results_url=receipt if erasure.status == "completed" else None,
    )
    return _signed(context, request, status, 200)


def _signed(context: ApiContext, request: Request, answer: SubjectAnswer, status: int) -> Response:
    # What a receipt signs never starts with a brace, so neither can pass for the other.
    body = answer.model_dump_json(exclude_none=True).encode()
    headers = {
        "X-OpenDSR-Processor-Domain": urlsplit(public_url(request)).hostname or "",
        "X-OpenDSR-Signature": b64encode(
            current_key(context.deployment).keyring.signing_key.sign(body)
        ).decode(),
    }
    return Response(body, status, headers, "application/json")
