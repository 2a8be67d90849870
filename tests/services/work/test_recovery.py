"""Rare orders of events, and processes that were started with the wrong settings."""

import pyarrow as pa
import pytest
from sqlalchemy.exc import OperationalError

from app.api import context
from app.config.settings import Settings
from app.db import sql
from app.db.tables import users
from app.errors import ConflictError
from app.services.proof import ledger
from app.services.work.schedule import schedule
from tests.support.data import synthetic_pairs
from tests.support.lab import Lab, lab_on


def test_a_request_survives_an_erasure_that_completes_while_it_reads(trained, monkeypatch):
    trained.post("/v1/erasures", user_ids=["user-1"])
    while trained.replica.release == 1:
        trained.step()
    trained.after_next_read(monkeypatch, trained.step)
    assert trained.get("/v1/recommendations", user_id="user-2")["release"] == 2
    assert trained.replica.ledger_position == 1


def test_a_process_with_another_store_refuses_to_start_until_it_is_adopted(tmp_path):
    Lab(tmp_path).close()
    elsewhere = Settings(home=tmp_path, artifact_url=str(tmp_path / "elsewhere"))
    with pytest.raises(ConflictError, match="UNLEARND_ARTIFACT_URL"):
        ledger.open_deployment(elsewhere)
    ledger.open_deployment(elsewhere, adopt_store=True).close()
    ledger.open_deployment(elsewhere).close()


def test_a_command_that_completes_an_erasure_queues_the_deployments_callback(tmp_path):
    calling = {"callback_url": "http://127.0.0.1/never-called", "callback_secret": "c2VjcmV0" * 4}
    with Lab(tmp_path, **calling) as server:
        schedule(server.deployment)
    with Lab(tmp_path) as command:
        command.post("/v1/erasures", user_ids=["a"])
        assert command.worker.run_next("erasures")
        (callback,) = command.get("/v1/jobs", kind="callback")["items"]
        assert callback["status"] == "pending"


def test_a_store_that_damages_every_file_fails_the_erasure(tmp_path, monkeypatch):
    with Lab(tmp_path, max_attempts=2) as lab:
        lab.add(synthetic_pairs())
        lab.train(shards=2)
        store = lab.deployment.models
        create = store.create
        monkeypatch.setattr(store, "create", lambda name, content: create(name, content[:-1]))
        path = f"/v1/erasures/{lab.post('/v1/erasures', user_ids=['user-1'])['id']}"
        lab.settle()
        failed = lab.get(path)
        assert failed["status"] == "failed"
        assert "missing or changed" in failed["error"]

        monkeypatch.undo()
        lab.erase(user_ids=["user-2"])
        healed = lab.get(path)
        assert healed["status"] == "completed"
        assert {lab.get(f"/v1/jobs/{job}")["status"] for job in healed["jobs"]} == {"completed"}


def test_a_completion_that_is_retried_records_what_its_receipt_says(trained, monkeypatch):
    append = ledger.append

    def append_then_crash(*arguments):
        append(*arguments)
        monkeypatch.undo()
        raise OSError(5, "crashed")

    monkeypatch.setattr(ledger, "append", append_then_crash)
    erasure = trained.erase(user_ids=["user-1"])
    claims = trained.get(f"/v1/erasures/{erasure['id']}/receipt")["claims"]
    assert trained.get("/v1/jobs", kind="complete")["items"][0]["attempts"] == 2
    assert erasure["completed_at"] == claims["completed_at"].replace("+00:00", "Z")


def test_an_accepted_erasure_is_answered_even_if_waiting_for_it_fails(sqlite_lab, monkeypatch):
    def database_down(*_):
        raise OperationalError("", None, Exception())

    monkeypatch.setattr(context, "get_erasure", database_down)
    answer = sqlite_lab.client.post("/v1/erasures?wait=5", json={"user_ids": ["a"]})
    assert (answer.status_code, answer.json()["status"]) == (202, "pending")


def test_a_connection_lost_during_a_bulk_insert_is_a_database_error(tmp_path):
    with lab_on("postgresql", tmp_path) as lab, lab.database.read() as db:
        backend = db.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        with lab.database.read() as other:
            other.exec_driver_sql(f"SELECT pg_terminate_backend({backend}, 5000)")
        with pytest.raises(OperationalError):
            sql.bulk_insert(db, users, pa.table({"id": ["a"]}))
        db.invalidate()
