"""Signing as JSON Web Signatures with Ed25519 (RFC 7515, RFC 8037), and checking them offline."""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Literal

import jwt
from jwt.algorithms import OKPAlgorithm
from pydantic import BaseModel, Field

from app.config.keyring import Keyring
from app.errors import NewerFormatError, UnlearndError

FORMAT = 1
Statement = Literal["receipt", "head"]


class BadReceiptError(UnlearndError):
    """A receipt or a chain is not as it was signed."""


class PublicKey(BaseModel):
    """A JSON Web Key."""

    kty: Literal["OKP"]
    crv: Literal["Ed25519"]
    x: str


class Signed(BaseModel):
    jws: str = Field(description="The proof: a compact JSON Web Signature.")
    claims: dict[str, Any] = Field(description="What `jws` says, decoded for reading.")


def public_key(keyring: Keyring) -> PublicKey:
    return PublicKey(**OKPAlgorithm.to_jwk(keyring.signing_key.public_key(), as_dict=True))


def sign(keyring: Keyring, statement: Statement, claims: dict[str, Any]) -> Signed:
    claims = {"type": statement, "format": FORMAT, **claims}
    return Signed(jws=jwt.encode(claims, keyring.signing_key, "EdDSA"), claims=claims)


def unverified(jws: str) -> Signed:
    return Signed(jws=jws, claims=jwt.decode(jws, options={"verify_signature": False}))


def hash_of(jws: str) -> str:
    return sha256(jws.encode()).hexdigest()


def check(signed: Signed, key: PublicKey, statement: Statement = "receipt") -> dict[str, Any]:
    name = f"Receipt {signed.claims.get('sequence')}" if statement == "receipt" else "The head"
    try:
        claims: dict[str, Any] = jwt.decode(signed.jws, jwt.PyJWK(key.model_dump()), ["EdDSA"])
    except jwt.PyJWTError:
        raise BadReceiptError(f"{name} was changed, or was not signed with this key.") from None
    # As text, because in Python 1 == 1.0 == True.
    if json.dumps(claims, sort_keys=True) != json.dumps(signed.claims, sort_keys=True):
        raise BadReceiptError(f"{name} was changed: its claims are not the signed ones.")
    if claims["format"] > FORMAT:
        raise NewerFormatError(name, claims["format"], FORMAT)
    if claims.get("type") != statement:
        raise BadReceiptError(f"{name} is not a {statement}.")
    return claims


def check_chain(receipts: Sequence[Signed], head: Signed, key: PublicKey) -> None:
    previous = None
    for sequence, receipt in enumerate(receipts, start=1):
        claims = check(receipt, key)
        if claims["sequence"] != sequence or claims["previous"] != previous:
            raise BadReceiptError(
                f"The chain breaks at receipt {sequence}: it was removed or replaced."
            )
        previous = hash_of(receipt.jws)
    end = check(head, key, "head")
    if (end["sequence"], end["hash"]) != (len(receipts), previous):
        raise BadReceiptError(
            f"The chain does not end at its signed head: the head is receipt {end['sequence']},"
            f" and the chain has {len(receipts)}."
        )
