"""API keys and the audit log."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from app.api.access import Admin, needs
from app.api.context import Context
from app.api.fields import Before, Body, Limit, Text, example
from app.api.periods import InPeriod
from app.api.problems import documented
from app.services import audit
from app.services.admin import keys
from app.services.admin.keys import SCOPES, ApiKey, NewApiKey, Scope
from app.services.audit import AuditEntry
from app.services.paging import Page

router = APIRouter(tags=["Keys"])


class KeyRequest(Body):
    model_config = example({"name": "shop", "scopes": ["recommend", "ingest"]})

    name: Text
    scopes: list[Scope] = Field(min_length=1, max_length=len(SCOPES))


class ApiKeys(BaseModel):
    items: list[ApiKey]


@router.post("/v1/keys", status_code=201)
def create_key(context: Context, actor: Admin, body: KeyRequest) -> NewApiKey:
    return keys.create_key(context.deployment, body.name, body.scopes, actor)


@router.get("/v1/keys", dependencies=[needs("admin")])
def list_keys(context: Context) -> ApiKeys:
    return ApiKeys(items=keys.list_keys(context.deployment))


@router.delete("/v1/keys/{id}", responses=documented(404))
def revoke_key(context: Context, actor: Admin, id: Text) -> ApiKey:
    """This replica refuses the key at once, and the others at their next poll."""
    revoked = keys.revoke_key(context.deployment, id, actor)
    context.replica.poll()
    return revoked


@router.get("/v1/audit", dependencies=[needs("read")])
def list_audit(
    context: Context, period: InPeriod, limit: Limit = 50, before: Before = None
) -> Page[AuditEntry]:
    return audit.list_audit(context.deployment, period, limit, before)
