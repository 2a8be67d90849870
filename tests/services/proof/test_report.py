import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from app.services.proof import report as reporting
from app.services.proof.signatures import PublicKey, Signed, check

DAY = 86_400
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def day(ago):
    return (TODAY - timedelta(days=ago)).date().isoformat()


def days_taken(seconds):
    """Less the part of today that has passed."""
    return round((seconds - (datetime.now(UTC) - TODAY).total_seconds()) / DAY)


def test_a_report_counts_times_and_lists_a_periods_requests(lab, monkeypatch):
    lab.add([("ana", "a"), ("ana", "b"), ("bo", "b")])
    late = lab.post("/v1/erasures", user_ids=["ana", "x"], requested_at=day(40), reference="=1+1")
    for user, ago in (("bo", 10), ("cy", 3), ("too early", 41), ("too late", 2)):
        lab.post("/v1/erasures", user_ids=[user], requested_at=day(ago))
    lab.post("/v1/objections", user_ids=["di"], requested_at=day(5))
    lab.post("/v1/objections/withdraw", user_ids=["di"], requested_at=f"{day(3)}T23:59:59Z")
    lab.settle()
    unfinished = [
        lab.post("/v1/erasures", item_ids=[item], requested_at=day(ago))["id"]
        for item, ago in (("left over", 90), ("overdue", 35), ("open", 4), ("afterwards", 1))
    ]
    lab.get("/v1/export", user_id="bo")
    period = {"from": day(40), "to": day(3)}

    report = lab.get("/v1/report", **period)
    kinds = {figures["kind"]: figures for figures in (*report["kinds"], report["total"])}
    counts = ("requests", "subjects", "rows_deleted", "completed", "late", "open", "overdue")
    assert {kind: [figures[name] for name in counts] for kind, figures in kinds.items()} == {
        "users": [3, 4, 3, 3, 1, 0, 0],
        "items": [2, 2, 0, 0, 0, 2, 1],
        "interactions": [0] * 7,
        "objection": [1, 1, 0, 1, 0, 0, 0],
        "withdrawal": [1, 1, 0, 1, 0, 0, 0],
        "expiry": [0] * 7,
        "total": [7, 8, 3, 5, 1, 2, 1],
    }
    times = ("median_seconds", "longest_seconds")
    assert [days_taken(kinds[k][time]) for k in ("users", "total") for time in times] == [
        10,
        40,
        5,
        40,
    ]
    assert kinds["items"]["median_seconds"] is None
    assert (report["open"], report["overdue"], report["exports"]) == (3, 2, 0)
    listed = [(request["id"], request["past_deadline"]) for request in report["open_requests"]]
    assert listed == list(zip(unfinished, (True, True, False), strict=False))
    assert [request["id"] for request in report["late_requests"]] == [late["id"]]
    head = check(Signed(**report["head"]), PublicKey(**lab.get("/v1/receipts/key")), "head")
    assert head["hash"] == lab.get("/v1/receipts/head")["claims"]["hash"]
    assert len(lab.get("/v1/erasures", **period)["items"]) == report["total"]["requests"]

    text = lab.client.get("/v1/report", params={**period, "format": "csv"}).content
    rows = list(csv.DictReader(io.StringIO(text.decode("utf-8-sig"))))
    records = {row["record"]: row for row in rows}
    assert [row["requests"] for row in rows[:2]] == ["3", "2"]
    assert records["late_request"]["reference"] == "'=1+1"
    assert (records["head_hash"]["value"], records["overdue"]["value"]) == (head["hash"], "2")

    lab.post("/v1/expiries", before="2001-01-01")
    monkeypatch.setattr(reporting, "LISTED", 1)
    whole = lab.get("/v1/report", deadline_days=60)
    assert (whole["total"]["late"], whole["overdue"], whole["exports"]) == (0, 1, 1)
    assert (whole["open"], len(whole["open_requests"])) == (5, 1)
    assert (whole["kinds"][-1]["requests"], whole["total"]["requests"]) == (1, 11)


def test_a_reader_filters_the_audit_log_by_date(sqlite_lab):
    key = sqlite_lab.post("/v1/keys", name="officer", scopes=["read"])["key"]
    (entry,) = sqlite_lab.get("/v1/audit")["items"]
    sqlite_lab.client.headers["Authorization"] = f"Bearer {key}"
    date = entry["at"][:10]
    assert sqlite_lab.get("/v1/audit", **{"from": date, "to": date})["items"] == [entry]
    assert sqlite_lab.get("/v1/audit", to=f"{date}T00:00:00Z")["items"] == []
    assert sqlite_lab.get("/v1/audit", **{"from": day(-2), "to": "9999-12-31"})["items"] == []


@pytest.mark.parametrize("path", ["report", "erasures", "audit"])
def test_a_mistyped_period_is_refused_and_never_looks_empty(sqlite_lab, path):
    for query in (
        "from=2026",
        "to=20260131",
        "to=2026-02-30",
        "from=31/01/2026",
        "from=2026-02-01&to=2026-01-31",
        "From=2026-01-01",
    ):
        assert sqlite_lab.client.get(f"/v1/{path}?{query}").status_code == 422, query
