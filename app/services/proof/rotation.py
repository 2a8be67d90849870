"""Replacing the key that signs receipts.

The change is an entry of the ledger, as every receipt is. So it has one place in the chain, and a
worker that drafted a receipt before it loses the race for the entry's number, and signs again.
"""

import secrets

from sqlalchemy import Connection

from app.services.deployment import Deployment
from app.services.proof import ledger
from app.services.proof.receipts import head_claims
from app.services.proof.signatures import PublicKey, public_key, sign
from app.services.proof.signing_keys import LoggedKeyChange, current_key, signing_key

SEED_BYTES = 16


def replace_signing_key(deployment: Deployment, actor: str) -> PublicKey:
    """Returns the key that signs from now on."""

    def entry(db: Connection) -> ledger.Entry:
        seed = secrets.token_hex(SEED_BYTES)
        old, new = signing_key(db, deployment.keyring), deployment.keyring.signing_with(seed)
        claims = {
            "number": old.number + 1,
            "old_key": public_key(old.keyring).model_dump(),
            "new_key": public_key(new).model_dump(),
            **head_claims(db),
        }
        change = LoggedKeyChange(
            number=old.number + 1,
            seed=seed,
            by_old_key=sign(old.keyring, "key change", claims).jws,
            by_new_key=sign(new, "key change", claims).jws,
            actor=actor,
        )
        return ledger.Entry(key_changes=[change])

    ledger.append(deployment, entry)
    return current_key(deployment).public
