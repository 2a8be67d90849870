import json
from hashlib import sha256

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.lab import Lab

ANA, BO = "ana@example.org", "Bö 7"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("home")) as lab:
        yield lab


@pytest.fixture
def check(lab, tmp_path):
    def run(document, user, proof):
        files = {"document": document, "key": lab.get("/v1/receipts/key"), "proof": proof}
        for name, content in files.items():
            (tmp_path / name).write_text(json.dumps(content))
        document, key, proof = (str(tmp_path / name) for name in files)
        arguments = [document, "--key", key, "--user", user, "--proof", proof]
        result = CliRunner().invoke(cli, ["receipts", "check", *arguments])
        assert result.exit_code == (1 if "Not valid" in result.stdout else 0), result
        return result.output

    return run


def receipt_of(lab, erasure, **query):
    return lab.get(f"/v1/erasures/{erasure['id']}/receipt", **query)


def proof_of(lab, erasure, user):
    return lab.get(f"/v1/erasures/{erasure['id']}/proof", user_id=user)


def test_a_proof_binds_one_id_to_one_receipt_and_names_nobody_else(lab, check):
    shared, other = lab.erase(user_ids=[ANA, BO]), lab.erase(user_ids=[ANA])
    receipt, proof = receipt_of(lab, shared), proof_of(lab, shared, ANA)
    claims = proof["claims"]
    assert claims["user"] == sha256((claims["salt"] + ANA).encode()).hexdigest()
    assert claims["subjects"] == [lab.deployment.keyring.digest("users", ANA)]
    for hidden in (ANA, lab.deployment.keyring.digest("users", BO)):
        assert hidden not in json.dumps(proof)

    for document in (receipt, lab.get("/v1/receipts")):
        assert "about this user" in check(document, ANA, proof)
        assert "about this user" in check(document, BO, proof_of(lab, shared, BO))
        for user in (BO, ANA.upper(), f"{ANA} ", ""):
            assert "about another user" in check(document, user, proof)
    assert "belongs to another receipt" in check(receipt_of(lab, other), ANA, proof)
    assert "is not a proof" in check(receipt, ANA, receipt)
    assert "is not a receipt" in check(proof, ANA, proof)
    claims["user"] = sha256((claims["salt"] + BO).encode()).hexdigest()
    assert "The proof was changed" in check(receipt, BO, proof)


def test_a_proof_of_interactions_does_not_pass_for_the_persons_erasure(lab, check):
    pairs = [("cy", "a"), ("cy", "b"), ("di", "a")]
    erasure = lab.erase(interactions=[{"user_id": u, "item_id": i} for u, i in pairs])
    said = check(receipt_of(lab, erasure), "cy", proof_of(lab, erasure, "cy"))
    assert "2 interactions of this user, and not about the rest" in said


def test_there_is_no_proof_for_a_stranger_or_before_completion(lab):
    def status(erasure, user):
        address = f"/v1/erasures/{erasure['id']}/proof"
        return lab.client.get(address, params={"user_id": user}).status_code

    erasure = lab.post("/v1/erasures", user_ids=["ed"])
    assert status(erasure, "ed") == 409
    lab.settle()
    assert [status(erasure, user) for user in ("ed", "Ed")] == [200, 404]
    assert status(lab.erase(item_ids=["ed"]), "ed") == 404


def test_a_proof_holds_for_the_second_receipt_that_follows_it(lab, check):
    lab.add([("fay", "a"), ("gus", "a"), ("gus", "b")])
    erasure = lab.erase(user_ids=["fay"])
    proof = proof_of(lab, erasure, "fay")
    lab.train(shards=1, model="svd")
    assert "about this user" in check(receipt_of(lab, erasure, stage="rebuilt"), "fay", proof)


def test_a_merged_id_and_an_objection_have_proofs_and_an_expiry_has_none(lab, check):
    lab.add([("cookie-9", "a"), ("hal", "b")])
    lab.post("/v1/merges", from_user_id="cookie-9", into_user_id="hal")
    objection = lab.post("/v1/objections", user_ids=["hal"])
    lab.settle()
    erasure = lab.erase(user_ids=["hal"])
    for request, kind in ((objection, "an objection to profiling"), (erasure, "their erasure")):
        for user in ("cookie-9", "hal"):
            proof = proof_of(lab, request, user)
            assert len(proof["claims"]["subjects"]) == 1
            assert f"is for {kind}" in check(receipt_of(lab, request), user, proof)
    expiry = lab.post("/v1/expiries", before="2001-01-01")
    lab.settle()
    assert lab.client.get(f"/v1/erasures/{expiry['id']}/proof?user_id=hal").status_code == 404
