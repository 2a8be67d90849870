"""After an expiry, an objection, a withdrawal and a merge, only the rows that count are learned."""

import pytest

from app.services.proof.receipts import read_chain
from app.services.proof.signatures import check_chain
from app.services.proof.verify import verify
from app.services.work.schedule import schedule
from tests.support.lab import lab_on
from tests.support.twins import (
    DAY,
    EVENTS,
    RECIPE,
    START,
    digest,
    fresh_digest,
    renamed,
    restorable,
    send,
    without,
)

CUTOFF = START + 15 * DAY
PAIR = next(event[:2] for event in EVENTS if event[0] == "user-1")


def expire(lab):
    lab.post("/v1/expiries", before=CUTOFF)
    return [event for event in EVENTS if event[2] >= CUTOFF]


def object_(lab):
    lab.post("/v1/objections", user_ids=["user-1", "user-8"])
    return without(EVENTS, "user-1", "user-8")


def withdraw(lab):
    object_(lab)
    lab.settle()
    lab.post("/v1/objections/withdraw", user_ids=["user-1"])
    return without(EVENTS, "user-8")


def merge_across_shards(lab):
    shard_of = {user: lab.get("/v1/export", user_id=user)["shard"] for user in ("user-1", "user-8")}
    assert len(set(shard_of.values())) == 2
    lab.post("/v1/merges", from_user_id="user-1", into_user_id="user-8")


def merge_and_erase(lab):
    merge_across_shards(lab)
    lab.post("/v1/erasures", user_ids=["user-8"])
    return without(EVENTS, "user-1", "user-8")


def merge_and_erase_a_pair(lab):
    merge_across_shards(lab)
    lab.post("/v1/erasures", interactions=[{"user_id": "user-8", "item_id": PAIR[1]}])
    merged = renamed(EVENTS, user_1="user-8")
    return [event for event in merged if event[:2] != ("user-8", PAIR[1])]


@pytest.mark.parametrize(
    "act", [expire, object_, withdraw, merge_and_erase, merge_and_erase_a_pair]
)
def test_the_model_is_a_fresh_one_of_the_rows_that_count_before_and_after_a_restore(
    lab, act, tmp_path
):
    send(lab, EVENTS)
    before = lab.train(**RECIPE)["digest"]
    with restorable(lab, tmp_path) as restore:
        expected = fresh_digest(act(lab))
        lab.settle()
        assert digest(lab) == expected != before
        assert verify(lab.deployment).verdict == "equal"
        receipts = read_chain(lab.deployment).receipts
        written = b"".join(map(lab.deployment.ledger.read, lab.deployment.ledger.names()))
        assert b"user-" not in written

        restored = restore()
        assert restored.client.get("/v1/recommendations?user_id=user-9").status_code == 503
        restored.settle()
        assert digest(restored) == expected
        assert verify(restored.deployment).verdict == "equal"
        chain = read_chain(restored.deployment)
        assert chain.receipts == receipts
        check_chain(chain.receipts, chain.head, chain.key)
        send(restored, EVENTS)
        assert restored.train(**RECIPE)["digest"] == expected, "replayed events came back"


def test_a_refresh_brings_a_merge_into_the_model_and_every_release_between_verifies(
    database, tmp_path
):
    with lab_on(database, tmp_path, refresh_seconds=1e-9) as lab:
        send(lab, EVENTS)
        before = lab.train(**RECIPE)["digest"]
        merge_across_shards(lab)
        lab.settle()
        assert (digest(lab), verify(lab.deployment).verdict) == (before, "equal")
        schedule(lab.deployment)
        lab.settle()
        assert digest(lab) == fresh_digest(renamed(EVENTS, user_1="user-8"))

        lab.post("/v1/merges", from_user_id="user-8", into_user_id="new account")
        assert verify(lab.deployment).verdict == "equal"
        schedule(lab.deployment)
        lab.settle()
        assert digest(lab) == fresh_digest(
            renamed(EVENTS, user_1="new account", user_8="new account")
        )
        shard = lab.get("/v1/export", user_id="user-1")["shard"]
        assert lab.erase(user_ids=["user-1"])["shards"] == [shard], "the others hold nothing now"
        assert digest(lab) == fresh_digest(without(EVENTS, "user-1", "user-8"))
