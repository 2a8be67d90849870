"""Receipts, and what is needed to check them."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.api.access import ERASURE_READERS, Admin
from app.api.context import Context
from app.api.fields import MAX_NUMBER, ErasureId, Limit, Text
from app.api.problems import documented
from app.services.proof import personal, receipts, rotation
from app.services.proof.receipts import Chain, Stage
from app.services.proof.signatures import PublicKey, Signed
from app.services.proof.signing_keys import current_key

router = APIRouter(tags=["Receipts"])


@router.get(
    "/v1/erasures/{id}/receipt", dependencies=ERASURE_READERS, responses=documented(404, 409)
)
def get_receipt(context: Context, id: ErasureId, stage: Stage = "erased") -> Signed:
    """`erased` is issued on completion, and `rebuilt` after the next full rebuild."""
    return receipts.get_receipt(context.deployment, str(id), stage)


@router.get("/v1/erasures/{id}/proof", dependencies=ERASURE_READERS, responses=documented(404, 409))
def get_proof(context: Context, id: ErasureId, user_id: Text) -> Signed:
    """A signed statement that this erasure's receipts are about this user."""
    return personal.prove(context.deployment, str(id), user_id)


@router.get("/v1/receipts", dependencies=ERASURE_READERS)
def list_receipts(
    context: Context,
    after: Annotated[int, Query(ge=0, le=MAX_NUMBER, description="A sequence number.")] = 0,
    limit: Limit = 1000,
) -> Chain:
    return receipts.read_chain(context.deployment, after, limit)


@router.get("/v1/receipts/key", dependencies=ERASURE_READERS)
def get_receipt_key(context: Context) -> PublicKey:
    """The key that signs now."""
    return current_key(context.deployment).public


@router.get("/v1/receipts/head", dependencies=ERASURE_READERS)
def get_receipt_head(context: Context) -> Signed:
    """The chain's length and last hash, signed now."""
    return receipts.chain_head(context.deployment)


@router.post("/v1/signing-keys", status_code=201, responses=documented(409))
def replace_signing_key(context: Context, actor: Admin) -> PublicKey:
    """Sign with a new key from now on. Earlier receipts still check, and the chain goes on."""
    return rotation.replace_signing_key(context.deployment, actor)
