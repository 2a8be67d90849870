"""Harm to the ledger is noticed and mended while the database is current, not at a restore."""

import json

import pytest

from app.db.tables import ledger_entries
from app.errors import UnavailableError
from app.services.proof import ledger_check
from app.services.proof.ledger import entry_name
from app.services.proof.receipts import read_chain
from app.services.proof.verify import verify
from tests.support.backups import back_up
from tests.support.lab import Lab

PAIRS = [(user, item) for user in "abcd" for item in "xy"]


def change_an_owner(path):
    entry = json.loads(path.read_bytes())
    entry["erasures"][0]["subjects"][0][1] = "0" * 64
    path.write_text(json.dumps(entry))


HARMS = {
    "deleted": (lambda path: path.unlink(), "missing"),
    "cut": (lambda path: path.write_bytes(path.read_bytes()[:40]), "damaged"),
    "changed": (change_an_owner, "damaged"),
}


def entry(lab, position):
    return lab.deployment.settings.home / "ledger" / entry_name(position)


def problem(lab):
    found = (p for p in lab.get("/v1/status")["problems"] if p["code"] == "ledger_damaged")
    return next(found, None)


@pytest.mark.parametrize(("harm", "fault"), HARMS.values(), ids=HARMS)
def test_a_worker_notices_and_a_repair_gives_the_same_bytes(lab, harm, fault):
    lab.add(PAIRS)
    lab.erase(user_ids=["a"])
    lab.erase(user_ids=["b"])
    written = entry(lab, 2).read_bytes()
    harm(entry(lab, 2))
    ledger_check.RollingCheck(lab.deployment).step()
    assert f"entry 2 is {fault}" in problem(lab)["summary"]
    assert "unlearnd_ledger_damaged 1.0" in lab.client.get("/metrics").text

    assert ledger_check.repair(lab.deployment, "test") == [2]
    assert (entry(lab, 2).read_bytes(), problem(lab)) == (written, None)
    assert lab.get("/v1/audit")["items"][0]["action"] == "repair ledger"


def test_the_rolling_check_reaches_every_entry_and_sees_one_put_back(sqlite_lab, monkeypatch):
    lab = sqlite_lab
    monkeypatch.setattr(ledger_check, "ENTRIES_A_STEP", 2)
    for user in "abcde":
        lab.erase(user_ids=[user])
    entry(lab, 1).rename(away := lab.deployment.settings.home / "away")
    check, noticed = ledger_check.RollingCheck(lab.deployment), []
    for _ in range(3):
        check.step()
        noticed.append(bool(problem(lab)))
    assert noticed == [False, False, True]
    away.rename(entry(lab, 1))
    check.step()
    assert problem(lab) is None


def test_verify_does_not_pass_with_a_damaged_ledger(sqlite_lab):
    sqlite_lab.add(PAIRS)
    sqlite_lab.train(shards=1)
    sqlite_lab.erase(user_ids=["a"])
    change_an_owner(entry(sqlite_lab, 1))
    result = verify(sqlite_lab.deployment)
    assert result.verdict == "mismatch"
    assert [finding.part for finding in result.findings if finding.verdict != "equal"] == ["ledger"]


@pytest.mark.slow
@pytest.mark.parametrize("harm", [harm for harm, _ in HARMS.values()], ids=HARMS)
def test_entries_lost_before_they_had_copies_are_made_from_the_records(harm, tmp_path):
    home, backups = tmp_path / "home", []
    with Lab(home) as lab:
        lab.add(PAIRS)
        for path, body in [
            ("erasures", {"user_ids": ["a"]}),
            ("suppressions/lift", {"user_ids": ["a"]}),
            ("erasures", {"interactions": [{"user_id": "b", "item_id": "x"}]}),
            ("erasures", {"user_ids": ["c"]}),
        ]:
            backups.append(back_up(lab, tmp_path))
            lab.post(f"/v1/{path}", body)
            lab.settle()
        receipts = read_chain(lab.deployment).receipts
        with lab.database.write() as db:
            db.execute(ledger_entries.delete())
        harm(entry(lab, 1))
        harm(entry(lab, 3))
    with Lab(home) as lab:
        assert ledger_check.repair(lab.deployment, "test") == [1, 3]
        assert ledger_check.check_all(lab.deployment) == {}
    for backup in backups:
        with Lab(home, database_url=backup) as lab:
            assert lab.get("/v1/status")["stored"] == {"users": 2, "interactions": 3}
            assert read_chain(lab.deployment).receipts == receipts
            later = {"timestamp": "2999-01-01T00:00:00Z"}
            assert [lab.add([(user, "x")], **later)["accepted"] for user in "ac"] == [1, 0]


def test_a_repair_that_the_store_damages_again_does_not_claim_success(sqlite_lab, monkeypatch):
    sqlite_lab.erase(user_ids=["a"])
    entry(sqlite_lab, 1).unlink()
    store, create = sqlite_lab.deployment.ledger, sqlite_lab.deployment.ledger.create
    monkeypatch.setattr(store, "create", lambda name, content: create(name, content[:-1]))
    with pytest.raises(UnavailableError, match="did not hold"):
        ledger_check.repair(sqlite_lab.deployment, "test")
