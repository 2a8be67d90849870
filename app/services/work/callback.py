"""Telling the operator's URL how an erasure ended, signed as a Standard Webhook."""

import json
from datetime import UTC, datetime

import httpx
from standardwebhooks import Webhook

from app.errors import UnavailableError
from app.services.erasure.read import get_erasure
from app.services.work.attempt import Attempt, OvertakenError

TIMEOUT_SECONDS = 10


def call_back(attempt: Attempt) -> None:
    settings = attempt.deployment.settings
    if not settings.callback_url or not settings.callback_secret:
        raise UnavailableError("This worker has no UNLEARND_CALLBACK_URL.")
    erasure = get_erasure(attempt.deployment, attempt.job.erasure)
    if not erasure.ended:
        # It failed and is being retried, and its end will have a callback of its own.
        raise OvertakenError
    sent_at = datetime.now(UTC)
    body = json.dumps(
        {
            "type": f"erasure.{erasure.status}",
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
    with attempt.stage("call"):
        answer = httpx.post(
            settings.callback_url, content=body, headers=headers, timeout=TIMEOUT_SECONDS
        )
    if not answer.is_success:
        raise UnavailableError(f"The callback URL answered {answer.status_code}.")
    with attempt.finishing():
        pass
