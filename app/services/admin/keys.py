"""API keys: random, stored as hashes, limited to scopes, revocable."""

import hmac
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Literal, get_args

from pydantic import BaseModel, Field
from sqlalchemy import select

from app.config.keyring import load_admin_key
from app.db.sql import Clock
from app.db.state import bump
from app.db.tables import api_keys, state
from app.errors import NotFoundError
from app.services import audit
from app.services.deployment import Deployment

Scope = Literal["recommend", "ingest", "erase", "read", "admin"]
SCOPES: tuple[Scope, ...] = get_args(Scope)


class ApiKey(BaseModel, from_attributes=True):
    id: str
    name: str
    scopes: list[Scope]
    created_at: datetime
    revoked_at: datetime | None


class NewApiKey(ApiKey):
    key: str = Field(description="Shown this once.")


@dataclass(frozen=True)
class Caller:
    # How the audit log names it.
    actor: str
    scopes: frozenset[Scope]

    def may(self, *any_of: Scope) -> bool:
        return "admin" in self.scopes or not self.scopes.isdisjoint(any_of)


class KeyChecker:
    """Recognises keys, and remembers them until any key is revoked."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._admin_digest = _digest(load_admin_key(deployment.settings))
        self._known: dict[tuple[int, str], Caller] = {}

    def remembered(self, key: str, keys_version: int) -> Caller | None:
        digest = _digest(key)
        if hmac.compare_digest(digest, self._admin_digest):
            return Caller("admin key", frozenset({"admin"}))
        return self._known.get((keys_version, digest))

    def look_up(self, key: str, keys_version: int) -> Caller | None:
        digest = _digest(key)
        with self._deployment.database.read() as db:
            found = db.execute(
                select(api_keys).where(api_keys.c.digest == digest, api_keys.c.revoked_at.is_(None))
            ).first()
        if found is None:
            return None
        caller = Caller(f"key {found.id}", frozenset(found.scopes))
        current = {known: who for known, who in self._known.items() if known[0] == keys_version}
        self._known = current | {(keys_version, digest): caller}
        return caller


def create_key(
    deployment: Deployment, name: str, scopes: Collection[Scope], actor: str
) -> NewApiKey:
    key_id = secrets.token_hex(6)
    key = f"uk_{key_id}_{secrets.token_urlsafe(32)}"
    with deployment.database.write() as db:
        created = db.execute(
            api_keys.insert()
            .values(
                id=key_id,
                name=name,
                digest=_digest(key),
                scopes=[scope for scope in SCOPES if scope in scopes],
                created_at=Clock(),
            )
            .returning(api_keys)
        ).one()
        audit.record(db, actor, "create key", key_id)
    return NewApiKey(**created._asdict(), key=key)


def revoke_key(deployment: Deployment, key_id: str, actor: str) -> ApiKey:
    this = api_keys.c.id == key_id
    with deployment.database.write() as db:
        active = api_keys.update().where(this, api_keys.c.revoked_at.is_(None))
        if db.execute(active.values(revoked_at=Clock())).rowcount:
            bump(db, state.c.keys_version)
            audit.record(db, actor, "revoke key", key_id)
        found = db.execute(select(api_keys).where(this)).first()
    if found is None:
        raise NotFoundError("There is no key with this id.")
    return ApiKey.model_validate(found)


def list_keys(deployment: Deployment) -> list[ApiKey]:
    with deployment.database.read() as db:
        found = db.execute(select(api_keys).order_by(api_keys.c.created_at))
        return [ApiKey.model_validate(row) for row in found]


def _digest(key: str) -> str:
    """A key is long and random, so a fast hash is enough."""
    return sha256(key.encode()).hexdigest()
