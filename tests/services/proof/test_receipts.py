import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from copy import deepcopy
from datetime import datetime
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from typer.testing import CliRunner

from app.cli.main import cli
from app.config.keyring import Keyring
from app.services.proof.signatures import public_key
from tests.support.lab import Lab


def decode(part):
    return urlsafe_b64decode(part + "==")


def test_a_receipt_states_the_erasure_and_needs_none_of_our_code_to_check(trained):
    first = trained.erase(user_ids=["user-1"])
    erasure = trained.erase(user_ids=["user-2"], reference="ticket")
    previous, receipt = (trained.get(f"/v1/erasures/{e['id']}/receipt") for e in (first, erasure))

    signed, _, signature = receipt["jws"].rpartition(".")
    key = Ed25519PublicKey.from_public_bytes(decode(trained.get("/v1/receipts/key")["x"]))
    key.verify(decode(signature), signed.encode())
    claims = json.loads(decode(signed.split(".")[1]))
    assert claims == receipt["claims"]
    for name in ("kind", "reference", "rows_deleted", "shards", "before", "after"):
        assert claims[name] == erasure[name]
    for name in ("requested_at", "accepted_at", "completed_at"):
        assert datetime.fromisoformat(claims[name]) == datetime.fromisoformat(erasure[name])
    assert claims["before"]["digest"] == first["after"]["digest"]
    assert claims["after"]["digest"] == trained.get("/v1/model")["digest"]
    assert claims["partition_trace"] == "present"
    assert claims["subjects"] == [trained.deployment.keyring.digest("users", "user-2")]
    assert claims["previous"] == sha256(previous["jws"].encode()).hexdigest()
    head = trained.get("/v1/receipts/head")["claims"]
    assert (head["sequence"], head["hash"]) == (2, sha256(receipt["jws"].encode()).hexdigest())


@pytest.fixture(scope="module")
def issued(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("home")) as lab:
        for user in "abcd":
            lab.erase(user_ids=[user])
        return lab.get("/v1/receipts")


@pytest.fixture
def chain(issued):
    return deepcopy(issued)


@pytest.fixture
def check(issued, tmp_path):
    def run(document, key=issued["key"]):
        for name, content in (("document", document), ("key", key)):
            (tmp_path / name).write_text(json.dumps(content))
        arguments = [str(tmp_path / "document"), "--key", str(tmp_path / "key"), "--json"]
        result = CliRunner().invoke(cli, ["receipts", "check", *arguments])
        verdict = json.loads(result.stdout)
        assert result.exit_code == (0 if verdict["valid"] else 1)
        return verdict.get("reason", "valid")

    return run


def test_a_genuine_receipt_and_a_whole_chain_pass(chain, check):
    assert check(chain) == check(chain["receipts"][2]) == "valid"


@pytest.mark.parametrize("inside_the_signature_too", [False, True])
def test_a_changed_receipt_is_detected(chain, check, inside_the_signature_too):
    receipt = chain["receipts"][1]
    receipt["claims"]["rows_deleted"] += 1
    if inside_the_signature_too:
        header, _, signature = receipt["jws"].split(".")
        payload = urlsafe_b64encode(json.dumps(receipt["claims"]).encode()).decode().rstrip("=")
        receipt["jws"] = f"{header}.{payload}.{signature}"
    assert "Receipt 2 was changed" in check(receipt)
    assert "Receipt 2 was changed" in check(chain)


@pytest.mark.parametrize(
    ("kept", "reason"),
    [
        ([1, 2, 3], "breaks at receipt 1"),
        ([0, 1, 3], "breaks at receipt 3"),
        ([0, 2, 1, 3], "breaks at receipt 2"),
        ([0, 1, 2], "does not end at its signed head"),
        ([], "does not end at its signed head"),
    ],
)
def test_a_removed_or_moved_receipt_is_detected(chain, check, kept, reason):
    chain["receipts"] = [chain["receipts"][position] for position in kept]
    assert reason in check(chain)


def test_only_the_key_that_the_checker_trusts_counts(chain, check):
    assert "not signed with this key" in check(chain, public_key(Keyring("other")).model_dump())


def test_a_head_does_not_pass_for_a_receipt(chain, check):
    assert "is not a receipt" in check(chain["head"])
