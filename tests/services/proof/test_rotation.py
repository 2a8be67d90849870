import json
from contextlib import ExitStack

import pytest

from app.config.keyring import Keyring
from app.errors import ConflictError
from app.services.proof import ledger, ledger_check
from app.services.proof.offline import Person, examine
from app.services.proof.receipts import Chain
from app.services.proof.signatures import (
    BadReceiptError,
    KeyChange,
    PublicKey,
    Signed,
    check,
    public_key,
    sign,
)
from app.services.proof.signing_keys import current_key
from app.services.startup import open_deployment
from tests.support.backups import back_up
from tests.support.lab import Lab


def replace_key(lab):
    return PublicKey(**lab.post("/v1/signing-keys"))


def key_of(lab):
    return PublicKey(**lab.get("/v1/receipts/key"))


def new_receipt(lab, user):
    return Signed(**lab.get(f"/v1/erasures/{lab.erase(user_ids=[user])['id']}/receipt"))


def bare(document):
    return document.model_copy(update={"key_changes": []})


def test_the_chain_goes_on_under_new_keys_and_a_restore_keeps_them(lab, tmp_path):
    with ExitStack() as resources:
        keys, receipts = [key_of(lab)], [new_receipt(lab, "a")]
        backup = back_up(lab, tmp_path, resources)
        for user in "bc":
            keys.append(replace_key(lab))
            receipts.append(new_receipt(lab, user))
        assert len({key.x for key in keys}) == 3

        with Lab(lab.deployment.settings.home, database_url=backup) as restored:
            restored.settle()
            assert key_of(restored) == keys[2]
            receipts.append(new_receipt(restored, "d"))
            chain = Chain(**restored.get("/v1/receipts"))
            assert ledger_check.check_all(restored.deployment) == {}
            actions = [(e["action"], e["target"]) for e in restored.get("/v1/audit")["items"]]

    assert ("replace signing key", "3") in actions
    assert [r.jws for r in chain.receipts] == [r.jws for r in receipts]
    for key in keys:
        assert examine(chain, bare(key))[::2] == (4, None)
        for receipt in receipts:
            check(receipt, key)
    for receipt, key in zip(receipts, [*keys, keys[2]], strict=True):
        check(bare(receipt), bare(key))


def test_a_receipt_drafted_before_the_change_is_signed_again(sqlite_lab, monkeypatch):
    create, changed = sqlite_lab.deployment.ledger.create, []

    def after_another_process(name, content):
        monkeypatch.undo()
        with Lab(sqlite_lab.deployment.settings.home) as other:
            changed.append(replace_key(other))
            other.replica.stop()
        create(name, content)

    monkeypatch.setattr(sqlite_lab.deployment.ledger, "create", after_another_process)
    assert check(bare(new_receipt(sqlite_lab, "a")), bare(changed[0]))["sequence"] == 1


def test_a_replaced_key_speaks_for_nothing_later_and_is_pointed_out(sqlite_lab):
    lab, old_receipt = sqlite_lab, new_receipt(sqlite_lab, "a")
    first = lab.deployment.keyring
    replace_key(lab)
    second = current_key(lab.deployment).keyring
    key = replace_key(lab)

    def handed_over(old, new):
        claims = {"sequence": 9, "at": "now"}
        claims |= {"old_key": public_key(old).model_dump(), "new_key": public_key(new).model_dump()}
        by_old, by_new = (sign(signer, "key change", claims).jws for signer in (old, new))
        return [KeyChange(by_old_key=by_old, by_new_key=by_new)]

    stranger = Keyring("another secret")
    later = old_receipt.claims | {"sequence": 2}
    only_last_change = key.model_copy(update={"key_changes": key.key_changes[1:]})
    for signer, changes, trusted, reason in (
        (first, [], key, "had been replaced"),
        (second, [], key, "had been replaced"),
        (stranger, handed_over(second, stranger), key, "not signed with this key"),
        (stranger, handed_over(stranger, second), only_last_change, "had been replaced"),
    ):
        receipt = sign(signer, "receipt", later).model_copy(update={"key_changes": changes})
        with pytest.raises(BadReceiptError, match=reason):
            check(receipt, trusted)

    assert examine(old_receipt, key).key_replaced_at
    proof = Signed(**lab.get(f"/v1/erasures/{old_receipt.claims['erasure']}/proof", user_id="a"))
    assert examine(old_receipt, key, Person("a", proof)).key_replaced_at is None
    altered = sign(first, "receipt", old_receipt.claims | {"rows_deleted": 7})
    with pytest.raises(BadReceiptError, match="another receipt"):
        examine(altered, key, Person("a", proof))


def test_a_damaged_key_change_is_noticed_and_repaired(sqlite_lab):
    deployment = sqlite_lab.deployment
    replace_key(sqlite_lab)
    name = ledger.entry_name(1)
    content = deployment.ledger.read(name)
    # The first release fails on this. Or it would skip the change, and sign with the old key.
    assert json.loads(content)["lifts"] is None
    seed = json.loads(content)["key_changes"][0]["seed"]
    damaged = content.replace(seed.encode(), seed[::-1].encode())
    with pytest.raises(ConflictError, match="damaged"):
        ledger.parse(deployment.keyring, 1, damaged)

    deployment.ledger.delete(name)
    deployment.ledger.create(name, damaged)
    assert ledger_check.repair(deployment, "test") == [1]
    assert deployment.ledger.read(name) == content
    open_deployment(deployment.settings).close()
