"""Signing as JSON Web Signatures with Ed25519 (RFC 7515, RFC 8037), and checking them offline."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from math import inf
from typing import Annotated, Any, Literal, NamedTuple

import jwt
from jwt.algorithms import OKPAlgorithm
from pydantic import BaseModel, Field

from app.config.keyring import Keyring
from app.errors import NewerFormatError, UnlearndError

FORMAT = 1
Statement = Literal["receipt", "head", "proof", "key change"]


class BadReceiptError(UnlearndError):
    """A receipt or a chain is not as it was signed."""


class KeyChange(BaseModel):
    """One statement, signed twice, so that whoever trusts either key can trust the other."""

    by_old_key: str
    by_new_key: str


KeyChanges = Annotated[
    list[KeyChange],
    Field(
        default_factory=list,
        exclude_if=lambda changes: not changes,
        description="Each replacement of the signing key, oldest first. Left out if there is none.",
    ),
]


class PublicKey(BaseModel):
    """A JSON Web Key."""

    kty: Literal["OKP"]
    crv: Literal["Ed25519"]
    x: str
    key_changes: KeyChanges


class Signed(BaseModel):
    jws: str = Field(description="The proof: a compact JSON Web Signature.")
    claims: dict[str, Any] = Field(description="What `jws` says, decoded for reading.")
    key_changes: KeyChanges


class Checked(NamedTuple):
    claims: dict[str, Any]
    # When the key that signed it was replaced, if the checker can know that.
    key_replaced_at: str | None


class _TrustedKey(NamedTuple):
    key: PublicKey
    # The last receipt that it may speak of.
    through: float = inf
    replaced_at: str | None = None


def public_key(keyring: Keyring) -> PublicKey:
    return PublicKey(**OKPAlgorithm.to_jwk(keyring.signing_key.public_key(), as_dict=True))


def sign(keyring: Keyring, statement: Statement, claims: dict[str, Any]) -> Signed:
    claims = {"type": statement, "format": FORMAT, **claims}
    jws = jwt.encode(claims, keyring.signing_key, "EdDSA")
    return Signed(jws=jws, claims=claims, key_changes=[])


def unverified(jws: str) -> Signed:
    claims = jwt.decode(jws, options={"verify_signature": False})
    return Signed(jws=jws, claims=claims, key_changes=[])


def hash_of(jws: str) -> str:
    return sha256(jws.encode()).hexdigest()


class Checker:
    """Trusts one key, the keys that it handed over to, and those that it took over from."""

    def __init__(self, key: PublicKey, *documents: Signed) -> None:
        changes = key.key_changes + [c for document in documents for c in document.key_changes]
        self._keys = [*_later_keys(key, changes), *_earlier_keys(key, changes)]

    def check(self, signed: Signed, statement: Statement = "receipt") -> Checked:
        name = f"The {statement}"
        if statement == "receipt":
            name = f"Receipt {signed.claims.get('sequence')}"
        for trusted in self._keys:
            if claims := _claims_if_signed(signed.jws, trusted.key):
                break
        else:
            raise BadReceiptError(f"{name} was changed, or was not signed with this key.")
        # As text, because in Python 1 == 1.0 == True.
        if json.dumps(claims, sort_keys=True) != json.dumps(signed.claims, sort_keys=True):
            raise BadReceiptError(f"{name} was changed: its claims are not the signed ones.")
        if claims["format"] > FORMAT:
            raise NewerFormatError(name, claims["format"], FORMAT)
        if claims.get("type") != statement:
            raise BadReceiptError(f"{name} is not a {statement}.")
        if claims["sequence"] > trusted.through:
            raise BadReceiptError(f"{name} was signed with a key that had been replaced by then.")
        return Checked(claims, trusted.replaced_at)


def check(signed: Signed, key: PublicKey, statement: Statement = "receipt") -> dict[str, Any]:
    return Checker(key, signed).check(signed, statement).claims


def check_chain(receipts: Sequence[Signed], head: Signed, key: PublicKey) -> Checked:
    """Returns the head, which vouches for every receipt through their hashes."""
    checker, previous = Checker(key, head), None
    for sequence, receipt in enumerate(receipts, start=1):
        claims = checker.check(receipt).claims
        if claims["sequence"] != sequence or claims["previous"] != previous:
            raise BadReceiptError(
                f"The chain breaks at receipt {sequence}: it was removed or replaced."
            )
        previous = hash_of(receipt.jws)
    end = checker.check(head, "head")
    if (end.claims["sequence"], end.claims["hash"]) != (len(receipts), previous):
        raise BadReceiptError(
            "The chain does not end at its signed head: the head is receipt"
            f" {end.claims['sequence']}, and the chain has {len(receipts)}."
        )
    return end


def _later_keys(key: PublicKey, changes: Sequence[KeyChange]) -> Iterator[_TrustedKey]:
    """This key first."""
    unused = [change.by_old_key for change in changes]
    while change := _take_change(unused, key, "old_key"):
        yield _TrustedKey(key, change["sequence"], change["at"])
        key = PublicKey(**change["new_key"])
    yield _TrustedKey(key)


def _earlier_keys(key: PublicKey, changes: Sequence[KeyChange]) -> Iterator[_TrustedKey]:
    unused, through = [change.by_new_key for change in changes], inf
    while change := _take_change(unused, key, "new_key"):
        # A replaced key may have leaked, so it cannot give another more than it has itself.
        key, through = PublicKey(**change["old_key"]), min(through, change["sequence"])
        yield _TrustedKey(key, through, change["at"])


def _take_change(unused: list[str], key: PublicKey, role: str) -> dict[str, Any] | None:
    for jws in unused:
        claims = _claims_if_signed(jws, key)
        if claims and claims.get("type") == "key change" and claims[role]["x"] == key.x:
            unused.remove(jws)
            return claims
    return None


def _claims_if_signed(jws: str, key: PublicKey) -> dict[str, Any] | None:
    try:
        return jwt.decode(jws, jwt.PyJWK(key.model_dump(exclude={"key_changes"})), ["EdDSA"])
    except jwt.PyJWTError:
        return None
