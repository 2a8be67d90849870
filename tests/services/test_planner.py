from collections import Counter

from app.core.recipe import TRAINER_VERSIONS
from app.db.releases import current_manifest
from app.services.proof.verify import verify
from app.services.work.schedule import schedule
from tests.support.data import synthetic_pairs
from tests.support.lab import lab_on


def complete_with_the_erasure_queue_alone(lab, **body):
    accepted = lab.post("/v1/erasures", body)
    while lab.worker.run_next("erasures"):
        lab.replica.sync()
    assert lab.get(f"/v1/erasures/{accepted['id']}")["status"] == "completed"


def retrained_shards(lab):
    retrains = lab.get("/v1/jobs", kind="retrain", cause="erasure")["items"]
    return Counter(job["shard"] for job in retrains)


def test_an_erasure_overtakes_a_rebuild(trained):
    rebuild = trained.post("/v1/rebuilds", shards=4)
    # The partition, and one of the four shards.
    assert trained.worker.run_next("training") and trained.worker.run_next("training")
    complete_with_the_erasure_queue_alone(trained, user_ids=[f"user-{n}" for n in range(20)])
    assert trained.get("/v1/status")["queues"]["training"] == 3
    trained.settle()
    assert trained.get(f"/v1/rebuilds/{rebuild['id']}")["status"] == "completed"
    assert trained.get("/v1/model")["users"] == 40
    assert verify(trained.deployment).verdict == "equal"


def test_an_erasure_overtakes_refreshes(database, tmp_path):
    with lab_on(database, tmp_path, refresh_seconds=1e-6) as lab:
        lab.add(synthetic_pairs())
        lab.train(shards=3)
        lab.add([(f"user-{n}", "new-item") for n in range(60)])
        assert len(schedule(lab.deployment)) == 3
        complete_with_the_erasure_queue_alone(lab, user_ids=["user-1"])
        assert lab.get("/v1/status")["queues"]["training"] == 3
        lab.settle()
        assert verify(lab.deployment).verdict == "equal"


def test_a_burst_costs_one_retrain_a_shard(trained):
    # The first starts a round at once, and the others gather behind it.

    for number in range(30):
        trained.post("/v1/erasures", user_ids=[f"user-{number}"])
    trained.settle()
    assert retrained_shards(trained) == {0: 1, 1: 1, 2: 1}
    assert trained.get("/v1/erasures", status="open")["items"] == []


def test_the_first_round_of_a_new_trainer_version_retrains_every_shard(trained, monkeypatch):
    monkeypatch.setitem(TRAINER_VERSIONS, trained.get("/v1/model")["recipe"]["model"], 1000)
    trained.erase(user_ids=["user-1"])
    assert retrained_shards(trained) == {0: 1, 1: 1, 2: 1}
    with trained.database.read() as db:
        assert {entry.trainer_version for entry in current_manifest(db)[1].shards} == {1000}
    trained.erase(user_ids=["user-2"])
    assert retrained_shards(trained).total() == 4
