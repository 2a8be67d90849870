"""Telling the operator's URL how an erasure ended, and an OpenDSR controller's its status."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import get_args

import httpx
from sqlalchemy import select
from standardwebhooks import Webhook

from app.db.tables import status_callbacks
from app.errors import UnavailableError
from app.services.erasure.opendsr import SubjectRequestStatus, describe_status
from app.services.erasure.read import get_erasure, read_erasure
from app.services.erasure.status_callbacks import listed_url, unseal
from app.services.erasure.subjects import SubjectKind
from app.services.proof.opendsr_messages import signed_message
from app.services.work.attempt import Attempt, OvertakenError

TIMEOUT_SECONDS = 10


class StatusCallback(SubjectRequestStatus):
    status_callback_url: str


def call_back(attempt: Attempt) -> None:
    (_call_controller if attempt.job.status_callback else _call_operator)(attempt)


def _call_operator(attempt: Attempt) -> None:
    """Signed as a Standard Webhook."""
    settings = attempt.deployment.settings
    if not settings.callback_url or not settings.callback_secret:
        raise UnavailableError("This worker has no UNLEARND_CALLBACK_URL.")
    erasure = get_erasure(attempt.deployment, attempt.job.erasure)
    if not erasure.ended:
        # It failed and is being retried, and its end will have a callback of its own.
        raise OvertakenError
    sent_at = datetime.now(UTC)
    # A receiver may well close an account on `erasure.completed`.
    subject = "erasure" if erasure.kind in get_args(SubjectKind) else erasure.kind
    body = json.dumps(
        {
            "type": f"{subject}.{erasure.status}",
            "timestamp": sent_at.isoformat(),
            "data": erasure.model_dump(mode="json"),
        }
    )
    message_id = f"{erasure.id}-{erasure.status}"
    signer = Webhook(settings.callback_secret.get_secret_value())
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": signer.sign(message_id, sent_at, body),
    }
    _post(attempt, settings.callback_url, body.encode(), headers)
    with attempt.finishing():
        pass


def _call_controller(attempt: Attempt) -> None:
    deployment = attempt.deployment
    if deployment.certificate is None:
        raise UnavailableError("This worker has no UNLEARND_OPENDSR_CERTIFICATE.")
    row = status_callbacks.c
    this = (row.id == attempt.job.status_callback) & (row.job == attempt.job.id)
    with deployment.database.read() as db:
        callback = db.execute(select(status_callbacks).where(this)).first()
        erasure = read_erasure(db, attempt.job.erasure)
    if callback is None:
        raise OvertakenError
    url = unseal(deployment.keyring, callback.sealed_url)
    status = describe_status(erasure, callback.service_url, callback.status)
    content = StatusCallback(**dict(status), status_callback_url=url)
    # Checked again, because its host may have been taken off the list since.
    target = listed_url(deployment.settings, url)
    _post(attempt, target, *signed_message(deployment, content, callback.service_url))
    with attempt.finishing() as db:
        db.execute(status_callbacks.delete().where(this, row.status == "completed"))


def _post(attempt: Attempt, url: httpx.URL | str, body: bytes, headers: Mapping[str, str]) -> None:
    """A redirect is a failure. The answer's body is never read, since it may have no end."""
    try:
        with (
            attempt.stage("call"),
            httpx.stream(
                "POST",
                url,
                content=body,
                headers=headers,
                timeout=TIMEOUT_SECONDS,
                follow_redirects=False,
            ) as answer,
        ):
            if not answer.is_success:
                raise UnavailableError(f"The callback URL answered {answer.status_code}.")
    except httpx.RequestError as error:
        # Not its text, which can quote the URL.
        raise UnavailableError(
            f"The callback URL did not answer: {type(error).__name__}."
        ) from None
