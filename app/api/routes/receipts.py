"""Receipts, and what is needed to check them."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.api.access import ERASURE_READERS
from app.api.context import Context
from app.api.fields import MAX_NUMBER, ErasureId, Limit
from app.api.problems import documented
from app.services.proof import receipts
from app.services.proof.receipts import Chain, Stage
from app.services.proof.signatures import PublicKey, Signed, public_key

router = APIRouter(tags=["Receipts"], dependencies=ERASURE_READERS)


@router.get("/v1/erasures/{id}/receipt", responses=documented(404, 409))
def get_receipt(context: Context, id: ErasureId, stage: Stage = "erased") -> Signed:
    """`erased` is issued on completion, and `rebuilt` after the next full rebuild."""
    return receipts.get_receipt(context.deployment, str(id), stage)


@router.get("/v1/receipts")
def list_receipts(
    context: Context,
    after: Annotated[int, Query(ge=0, le=MAX_NUMBER, description="A sequence number.")] = 0,
    limit: Limit = 1000,
) -> Chain:
    return receipts.read_chain(context.deployment, after, limit)


@router.get("/v1/receipts/key")
def get_receipt_key(context: Context) -> PublicKey:
    return public_key(context.deployment.keyring)


@router.get("/v1/receipts/head")
def get_receipt_head(context: Context) -> Signed:
    """The chain's length and last hash, signed now."""
    return receipts.chain_head(context.deployment)
