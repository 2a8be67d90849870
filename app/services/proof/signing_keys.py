"""Which key signs now, and the record of its replacements.

A later key is derived from the secret and a random seed. The seed is in the ledger and the
database, so every process and a restored database find the key, and the secret alone does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection, select

from app.config.keyring import Keyring
from app.db.tables import key_changes
from app.services import audit
from app.services.deployment import Deployment
from app.services.proof import signatures
from app.services.proof.signatures import KeyChange, PublicKey, Signed, Statement, unverified

_CHANGES = select(key_changes).order_by(key_changes.c.number)


class LoggedKeyChange(BaseModel):
    # Of the new key. The first, which the secret alone gives, is 1.
    number: int
    seed: str
    by_old_key: str
    by_new_key: str
    # For the audit log.
    actor: str


@dataclass(frozen=True)
class SigningKey:
    keyring: Keyring
    seed: str | None
    changes: list[KeyChange]

    @property
    def number(self) -> int:
        return len(self.changes) + 1

    @property
    def public(self) -> PublicKey:
        return signatures.public_key(self.keyring).model_copy(update={"key_changes": self.changes})

    def sign(self, statement: Statement, claims: dict[str, Any]) -> Signed:
        return self.with_changes(signatures.sign(self.keyring, statement, claims))

    def with_changes(self, signed: Signed) -> Signed:
        """So that it can be checked with any key that the deployment has had."""
        return signed.model_copy(update={"key_changes": self.changes})


def signing_key(db: Connection, keyring: Keyring) -> SigningKey:
    """Read anew each time, so that no process goes on with a key that another has replaced."""
    found = db.execute(_CHANGES).all()
    seed = found[-1].seed if found else None
    changes = [KeyChange(by_old_key=row.by_old_key, by_new_key=row.by_new_key) for row in found]
    return SigningKey(keyring.signing_with(seed), seed, changes)


def current_key(deployment: Deployment) -> SigningKey:
    with deployment.database.read() as db:
        return signing_key(db, deployment.keyring)


def check_changes(keyring: Keyring, changes: Sequence[LoggedKeyChange]) -> None:
    """A changed digit of a seed would give a key that nobody has vouched for."""
    for change in changes:
        new_key = signatures.public_key(keyring.signing_with(change.seed))
        claims = signatures.check(unverified(change.by_new_key), new_key, "key change")
        old_key = PublicKey(**claims["old_key"])
        by_old_key = signatures.check(unverified(change.by_old_key), old_key, "key change")
        if by_old_key != claims or claims["number"] != change.number:
            raise signatures.BadReceiptError("The key change is not as it was signed.")


def apply_changes(db: Connection, changes: Sequence[LoggedKeyChange]) -> None:
    for change in changes:
        db.execute(key_changes.insert(), change.model_dump(exclude={"actor"}))
        audit.record(db, change.actor, "replace signing key", change.number)
