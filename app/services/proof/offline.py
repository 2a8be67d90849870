"""What an auditor can establish from files and one trusted key."""

from typing import NamedTuple

from app.runtime.plurals import counted
from app.services.proof.personal import check_about
from app.services.proof.receipts import Chain
from app.services.proof.signatures import BadReceiptError, Checker, PublicKey, Signed, check_chain

_KINDS = {
    "users": "their erasure",
    "objection": "an objection to profiling, which deletes nothing",
    "withdrawal": "the withdrawal of an objection",
}


class Person(NamedTuple):
    user_id: str
    proof: Signed


class Finding(NamedTuple):
    receipts: int
    summary: str
    # Set if some of it has only the word of a key that was replaced.
    key_replaced_at: str | None


def examine(document: Chain | Signed, key: PublicKey, person: Person | None = None) -> Finding:
    """Raises BadReceiptError for whatever does not hold."""
    if isinstance(document, Chain):
        return _examine_chain(document, key, person)
    checker = Checker(key, document, *([person.proof] if person else []))
    claims, replaced_at = checker.check(document)
    summary = f"Receipt {claims['sequence']} of erasure {claims['erasure']} is genuine."
    if person:
        proof = checker.check(person.proof, "proof")
        vouched_for = check_about(person.user_id, proof.claims, document)
        replaced_at = proof.key_replaced_at or (None if vouched_for else replaced_at)
        summary += f" {_about(document, person)}"
    return Finding(1, summary, replaced_at)


def _examine_chain(chain: Chain, key: PublicKey, person: Person | None) -> Finding:
    head, replaced_at = check_chain(chain.receipts, chain.head, key)
    summary = f"The chain is whole: {len(chain.receipts)} receipts, as of {head['at']}."
    if person:
        proof = Checker(key, chain.head, person.proof).check(person.proof, "proof")
        own = [r for r in chain.receipts if r.claims["erasure"] == proof.claims["erasure"]]
        if not own:
            raise BadReceiptError("The proof belongs to a receipt that is not in this chain.")
        check_about(person.user_id, proof.claims, own[0])
        replaced_at = replaced_at or proof.key_replaced_at
        summary += f" Receipt {own[0].claims['sequence']} is in it. {_about(own[0], person)}"
    return Finding(len(chain.receipts), summary, replaced_at)


def _about(receipt: Signed, person: Person) -> str:
    """The kind is spelt out, or one erased interaction could pass for the person's erasure."""
    kind = receipt.claims["kind"]
    if kind == "interactions":
        erased = counted(len(person.proof.claims["subjects"]), "interaction")
        return f"It is about {erased} of this user, and not about the rest of their data."
    undone = " A later request had reversed it." if receipt.claims.get("superseded") else ""
    return f"It is about this user, and is for {_KINDS.get(kind, kind)}.{undone}"
