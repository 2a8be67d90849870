"""An OpenDSR answer or callback as it is sent: its bytes, and the headers that sign them."""

from base64 import b64encode
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel

from app.services.deployment import Deployment
from app.services.proof.signing_keys import current_key


class Message(NamedTuple):
    body: bytes
    headers: dict[str, str]


def signed_message(deployment: Deployment, content: BaseModel, service_url: str) -> Message:
    body = content.model_dump_json(exclude_none=True).encode()
    # What a receipt signs never starts with a brace, so neither can pass for the other.
    signer = deployment.certificate or current_key(deployment).keyring.signing_key
    headers = {
        "Content-Type": "application/json",
        "X-OpenDSR-Processor-Domain": urlsplit(service_url).hostname or "",
        "X-OpenDSR-Signature": b64encode(signer.sign(body)).decode(),
    }
    return Message(body, headers)
