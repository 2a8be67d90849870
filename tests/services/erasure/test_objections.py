import pytest

from app.services.proof import ledger
from app.services.work.schedule import schedule
from tests.support.backups import copy_sqlite
from tests.support.lab import Lab
from tests.support.twins import EVENTS, RECIPE, START, digest, fresh_digest, send, without


def listed(lab, user_id, **fields):
    answer = lab.post("/v1/recommendations", user_id=user_id, n=30, **fields)
    return answer["source"], answer["items"]


def receipt(lab, request, **params):
    return lab.get(f"/v1/erasures/{request['id']}/receipt", **params)["claims"]


def test_lists_turn_impersonal_at_once_and_the_rows_stay(trained):
    lab, personal = trained, listed(trained, "user-1")
    held = lab.get("/v1/export", user_id="user-1")["interactions"]
    answer = lab.client.post("/v1/objections", json={"user_ids": ["user-1", "not yet seen"]})
    objection = lab.get(answer.headers["location"])
    assert (answer.status_code, objection["kind"]) == (202, "objection")
    assert (objection["subjects"], objection["subjects_held"], objection["rows_deleted"]) == (
        2,
        1,
        0,
    )
    while True:
        for user in ("user-1", "not yet seen"):
            assert listed(lab, user, history=["item-3"]) == listed(lab, "stranger") != personal
        assert listed(lab, "user-2")[0] == listed(lab, "new", history=["item-3"])[0] == "personal"
        if not lab.step():
            break
    export = lab.get("/v1/export", user_id="user-1")
    assert (export["interactions"], export["objects"], export["erasures"]) == (held, True, [])
    assert (receipt(lab, objection)["kind"], export["probe"]) == ("objection", False)

    assert lab.add([("not yet seen", "item-1")])["stored"] == 1
    assert listed(lab, "not yet seen") == listed(lab, "stranger")
    lab.post("/v1/objections/withdraw", user_ids=["user-1"])
    assert listed(lab, "user-1")[0] == "personal"
    lab.settle()
    assert listed(lab, "user-1") == personal


def test_it_outlasts_the_persons_rows_and_no_partition_learns_from_them(tmp_path):
    with Lab(tmp_path / "ours") as ours, Lab(tmp_path / "twin") as twin:
        send(ours, [("user-1", "item-1", START - 1)])
        ours.post("/v1/objections", user_ids=["user-1"])
        ours.post("/v1/expiries", before=START, confirm=True)
        assert ours.get("/v1/status")["stored"]["users"] == 0
        send(ours, EVENTS)
        send(twin, without(EVENTS, "user-1"))
        # So many shards are divided in two levels.
        assert ours.train(shards=24)["digest"] == twin.train(shards=24)["digest"]
        ours.post("/v1/objections/withdraw", user_ids=["user-1"])
        ours.settle()
        assert ours.get("/v1/model")["users"] == twin.get("/v1/model")["users"] + 1


def test_no_receipt_hides_that_its_request_was_reversed_and_a_withdrawal_needs_no_rebuild(tmp_path):
    with Lab(tmp_path, rebuild_after_seconds=1e-9) as lab:
        send(lab, EVENTS)
        lab.train(**RECIPE)
        first = lab.post("/v1/objections", user_ids=["user-1"])
        second = lab.post("/v1/objections", user_ids=["user-2"])
        withdrawal = lab.post("/v1/objections/withdraw", user_ids=["user-1"])
        lab.settle()
        assert digest(lab) == fresh_digest(without(EVENTS, "user-2"))
        reversals = [receipt(lab, r)["superseded"] for r in (first, second, withdrawal)]
        assert reversals == [True, False, False]
        lab.post("/v1/objections/withdraw", user_ids=["user-2"])
        schedule(lab.deployment)
        lab.settle()
        assert receipt(lab, second, stage="rebuilt")["superseded"]
        assert lab.get(f"/v1/erasures/{withdrawal['id']}")["rebuilt_at"] is None
        assert lab.get("/v1/status")["oldest_not_rebuilt_seconds"] is None
        assert schedule(lab.deployment) == []


def test_an_old_withdrawal_does_not_end_an_objection_taken_since_a_restore(sqlite_lab, tmp_path):
    lab, file = sqlite_lab, sqlite_lab.database.url.database
    copy_sqlite(file, tmp_path / "backup.db")
    lab.post("/v1/objections/withdraw", user_ids=["ana"])
    lab.settle()
    copy_sqlite(tmp_path / "backup.db", file)
    lab.post("/v1/objections", user_ids=["ana"])
    ledger.catch_up(lab.deployment)
    assert lab.get("/v1/export", user_id="ana")["objects"]


@pytest.mark.parametrize("other", ["/v1/erasures", "/v1/objections/withdraw"])
def test_an_idempotency_key_tells_an_objection_from_another_request(sqlite_lab, other):
    def post(path):
        headers = {"Idempotency-Key": "ticket-1"}
        return sqlite_lab.client.post(path, json={"user_ids": ["ana"]}, headers=headers)

    assert post("/v1/objections").json()["id"] == post("/v1/objections").json()["id"]
    assert post(other).status_code == 409
