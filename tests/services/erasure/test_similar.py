"""An erasure that names nobody we hold says so, and points at whom it may have meant."""

import time

import pytest

PAIRS = [("197", "Film"), ("JOSÉ", "Film"), ("\u00a0josé", "book"), ("bo", "book"), ("Bo", "book")]


@pytest.mark.parametrize("dry_run", [True, False])
def test_stored_ids_that_differ_by_spaces_or_case_are_pointed_out(lab, dry_run):
    lab.add(PAIRS)
    for body, held, similar in [
        ({"user_ids": ["197 ", "José", "nobody"]}, 0, ["197", "JOSÉ", "\u00a0josé"]),
        ({"item_ids": ["film"]}, 0, ["Film"]),
        ({"interactions": [{"user_id": "\t197", "item_id": "BOOK"}]}, 0, ["197", "book"]),
        ({"interactions": [{"user_id": "JOSÉ", "item_id": "Film"}]}, 1, []),
        ({"user_ids": ["bo"]}, 1, []),
        ({"user_ids": ["197", " 197"]}, 1, []),
    ]:
        answer = lab.post("/v1/erasures", body | {"dry_run": dry_run})
        assert (answer["subjects_held"], answer["similar_ids"]) == (held, similar), body
    assert "JOSÉ" not in str(lab.get("/v1/erasures"))


def test_a_request_from_the_future_is_refused(sqlite_lab):
    for hours, dry_run, status in [(25, True, 422), (25, False, 422), (23, False, 202)]:
        body = {"user_ids": ["a"], "requested_at": time.time() + hours * 3600, "dry_run": dry_run}
        assert sqlite_lab.client.post("/v1/erasures", json=body).status_code == status
    assert len(sqlite_lab.get("/v1/erasures")["items"]) == 1
