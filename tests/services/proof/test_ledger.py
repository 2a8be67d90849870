"""Restoring a backup of the database, made as an operator would make it."""

import shutil
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing

import pytest

from app.errors import ConflictError
from app.services.proof import ledger
from app.services.proof.receipts import read_chain
from app.services.proof.signatures import check_chain
from app.services.proof.verify import verify
from tests.support.data import synthetic_pairs
from tests.support.lab import Lab, lab_on
from tests.support.own_postgres import postgres_program
from tests.support.servers import postgres_database

PAIRS = synthetic_pairs()
PAIR = next(pair for pair in PAIRS if pair[0] == "user-3" and pair[1] != "item-1")


def copy_sqlite(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def back_up(lab, folder, resources):
    """The URL of a copy of the database as it is now."""
    if lab.database.is_sqlite:
        copy_sqlite(lab.database.url.database, folder / "backup.db")
        return f"sqlite:///{folder / 'backup.db'}"
    dump = subprocess.check_output(
        [postgres_program("pg_dump"), lab.deployment.settings.database_url]
    )
    url = resources.enter_context(postgres_database())
    subprocess.check_output([postgres_program("psql"), "-v", "ON_ERROR_STOP=1", url], input=dump)
    return url


def assert_serves_nothing(lab):
    for path in ("/readyz", "/v1/model", "/v1/recommendations?user_id=user-9"):
        assert lab.client.get(path).status_code == 503, path


@pytest.mark.parametrize("models_too", [False, True])
def test_a_restored_database_serves_nothing_until_it_has_erased_again(
    database, models_too, tmp_path
):
    home = tmp_path / "home"
    with ExitStack() as resources:
        with lab_on(database, home) as lab:
            lab.add(PAIRS)
            lab.train(shards=3)
            lab.erase(user_ids=["user-0"])
            lab.post("/v1/erasures", user_ids=["user-4"])
            lab.replica.stop()
            backup = back_up(lab, tmp_path, resources)
            shutil.copytree(home / "models", tmp_path / "models")
            lab.erase(user_ids=["user-1", "user-2", "never-seen"], reference="ticket")
            lab.erase(item_ids=["item-1"])
            lab.erase(interactions=[{"user_id": PAIR[0], "item_id": PAIR[1]}])
            lab.post("/v1/suppressions/lift", user_ids=["user-2"])
            digest = lab.get("/v1/model")["digest"]
            receipts = read_chain(lab.deployment).receipts
        written = b"".join(path.read_bytes() for path in (home / "ledger").iterdir())
        assert b"ticket" in written
        assert not any(id_ in written for id_ in (b"user-", b"item-", b"never-seen"))
        if models_too:
            shutil.rmtree(home / "models")
            shutil.copytree(tmp_path / "models", home / "models")

        lab = resources.enter_context(Lab(home, database_url=backup))
        assert_serves_nothing(lab)
        assert lab.get("/v1/export", user_id="user-1")["interactions"] == []
        lab.settle()

        assert lab.get("/v1/model")["digest"] == digest
        assert verify(lab.deployment).verdict == "equal"
        (found,) = lab.get("/v1/erasures", user_id="user-1")["items"]
        assert (found["status"], found["reference"]) == ("completed", "ticket")
        late = [("user-1", "x"), ("never-seen", "x"), ("user-9", "item-1"), ("user-2", "x"), PAIR]
        assert lab.add(late)["accepted"] == 0
        assert lab.add(late, timestamp=time.time() + 1)["accepted"] == 2

        lab.erase(user_ids=["user-5"])
        chain = read_chain(lab.deployment)
        assert chain.receipts[:-1] == receipts
        check_chain(chain.receipts, chain.head, chain.key)


def test_a_running_replica_stops_when_the_database_is_restored_under_it(sqlite_lab, tmp_path):
    lab = sqlite_lab
    lab.add(PAIRS)
    lab.train(shards=2)
    copy_sqlite(lab.database.url.database, tmp_path / "backup.db")
    digest = lab.erase(user_ids=["user-1"])["after"]["digest"]
    copy_sqlite(tmp_path / "backup.db", lab.database.url.database)

    assert_serves_nothing(lab)
    ledger.catch_up(lab.deployment)
    lab.settle()
    assert lab.get("/v1/model")["digest"] == digest
    assert lab.items_for("user-1") == lab.items_for("stranger")


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.unlink(), "000000000002.json is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:40]), "000000000002.json is damaged"),
        (lambda path: (path.parents[1] / "secret").unlink(), "another secret"),
    ],
)
def test_a_ledger_that_cannot_be_replayed_in_full_stops_the_start(harm, message, tmp_path):
    with Lab(tmp_path) as lab:
        for user in "abc":
            lab.erase(user_ids=[user])
    harm(tmp_path / "ledger" / "000000000002.json")
    with pytest.raises(ConflictError, match=message):
        Lab(tmp_path, database_url=f"sqlite:///{tmp_path / 'older.db'}")


def test_an_erasure_does_not_complete_until_it_is_in_the_ledger(tmp_path):
    with Lab(tmp_path, max_attempts=1) as lab:
        (tmp_path / "ledger").rename(tmp_path / "away")
        (tmp_path / "ledger").write_text("not a folder")
        path = f"/v1/erasures/{lab.post('/v1/erasures', user_ids=['a'])['id']}"
        lab.settle()
        assert lab.get(path)["status"] == "failed"

        (tmp_path / "ledger").unlink()
        (tmp_path / "away").rename(tmp_path / "ledger")
        lab.post(f"{path}/retry")
        lab.settle()
        assert lab.get(path)["status"] == "completed"
        assert sorted(lab.deployment.ledger.names()) == ["000000000001.json", "deployment"]
