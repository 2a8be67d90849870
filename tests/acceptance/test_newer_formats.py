"""What a later release wrote is refused by name: never skipped, and never taken for damage."""

import json

import pytest
from sqlalchemy import select

from app.core.recipe import TRAINER_VERSIONS
from app.db.state import read_state
from app.db.tables import releases, shards
from app.errors import ConflictError, NewerFormatError
from app.services.lists.offline import load_served
from app.services.proof import ledger, signatures
from app.services.proof.verify import verify
from app.services.startup import open_deployment
from tests.support.lab import Lab


def next_entry(lab, **fields):
    entry = {"fingerprint": lab.deployment.keyring.fingerprint, **fields}
    lab.deployment.ledger.create("000000000001.json", json.dumps(entry).encode())


def test_a_newer_ledger_entry_stops_a_running_process_and_a_new_one(sqlite_lab):
    next_entry(sqlite_lab, format=ledger.FORMAT + 1, erasures="laid out otherwise")
    with pytest.raises(NewerFormatError, match=r"Ledger entry 0+1\.json .* newer unlearnd"):
        ledger.catch_up(sqlite_lab.deployment)
    with pytest.raises(NewerFormatError):
        open_deployment(sqlite_lab.deployment.settings)
    with sqlite_lab.database.read() as db:
        assert read_state(db).ledger_position == 0


def test_an_unknown_part_of_a_ledger_entry_is_not_skipped(sqlite_lab):
    next_entry(sqlite_lab, format=1, unheard_of=[{"before": 1}])
    with pytest.raises(ConflictError, match="damaged"):
        ledger.catch_up(sqlite_lab.deployment)


def test_a_newer_manifest_is_refused(trained):
    with trained.database.write() as db:
        db.execute(releases.update().values(manifest={"format": 1000, "segments": []}))
    with pytest.raises(NewerFormatError, match=r"The current release .* version 1000"):
        load_served(trained.deployment)
    answer = trained.client.get("/v1/status")
    assert (answer.status_code, "Upgrade" in answer.json()["detail"]) == (503, True)


def test_a_newer_model_file_is_neither_served_nor_retrained(trained, monkeypatch):
    model, settings = trained.get("/v1/model")["recipe"]["model"], trained.deployment.settings
    with monkeypatch.context() as newer:
        newer.setitem(TRAINER_VERSIONS, model, 1000)
        trained.erase(user_ids=["user-1"])
    with Lab(settings.home, database_url=settings.database_url) as older:
        answer = older.client.get("/v1/recommendations?user_id=user-2")
        assert (answer.status_code, "newer unlearnd" in answer.json()["detail"]) == (503, True)
        with pytest.raises(NewerFormatError, match="version 1000"):
            verify(older.deployment)
        with older.database.read() as db:
            assert all(db.scalars(select(shards.c.newest_file)))


def test_a_newer_receipt_is_not_vouched_for(sqlite_lab):
    keyring = sqlite_lab.deployment.keyring
    receipt = signatures.sign(keyring, "receipt", {"format": signatures.FORMAT + 1, "sequence": 7})
    with pytest.raises(NewerFormatError, match="Receipt 7"):
        signatures.check(receipt, signatures.public_key(keyring))
