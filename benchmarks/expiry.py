"""Expiry on synthetic data: a tenth of the rows against a full training, and a year of days."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv

from app.runtime.logs import configure_logging
from app.services.work.schedule import schedule
from benchmarks.speed import report
from benchmarks.speed.datasets import Dataset, synthetic
from benchmarks.speed.service import Service, imported
from tests.support.data import synthetic_pairs
from tests.support.lab import Lab

DAY = 86_400
START = 1_600_000_000
DAYS_OF_ROWS = 400
MOST_OF_A_TRAINING = 1.5
LONGEST_ERASURE_SECONDS = 5
ERASURE_PAUSE_SECONDS = 2
RETENTION_DAYS = 30
MOST_GROWTH = 1.1
DATA = "data, kB"
# The tables that gain a row for each expiry, and those of which only the latest rows are kept.
RECORDS = {
    "receipts and records, kB": ("receipts", "ledger_entries", "erasures", "audit", "generations"),
    "latest jobs and releases, kB": ("jobs", "releases"),
}


def main() -> int:
    parser = report.parser(__doc__)
    parser.add_argument("--millions", type=int, default=10, help="of rows; 0 leaves that part out")
    parser.add_argument("--mode", choices=report.MODES, default=report.MODES[0])
    parser.add_argument("--days", type=int, default=365, help="0 leaves that part out")
    options = parser.parse_args()
    held = []
    if options.millions:
        dataset = dated(synthetic(options.work, options.millions))
        held.append(expire_a_tenth(dataset, options.mode, options.model, options.work))
    if options.days:
        held.append(expire_daily(options.days, options.work))
    return int(not all(held))


def dated(dataset: Dataset) -> Dataset:
    """Times are uniform, so a tenth comes from nearly every user and every page of the table."""
    path = dataset.path.with_suffix(".dated.csv")
    if not path.exists():
        table = pyarrow.csv.read_csv(dataset.path)
        times = np.random.default_rng(0).integers(START, START + DAYS_OF_ROWS * DAY, len(table))
        partial = path.with_suffix(".partial")
        pyarrow.csv.write_csv(table.append_column("timestamp", pa.array(times)), partial)
        partial.rename(path)
    return Dataset(dataset.name, path, dataset.shards)


def expire_a_tenth(dataset: Dataset, mode: str, model: str, work: Path) -> bool:
    """Two tenths in turn: one alone, and one while erasures come, which take CPU from it."""
    with imported(dataset, mode, work) as (stack, _):
        service = Service(stack, dataset, model)
        training = service.train(dataset.shards)
        calm = median(service.erase_one() for _ in range(5))
        alone, rows, _ = _expire(service, tenths=1, with_erasures=False)
        beside, _, erasures = _expire(service, tenths=2, with_erasures=True)
    report.heading(f"{dataset.name}, {mode}", "seconds", "of a full training")
    for what, seconds in {
        "full training": training,
        f"expiry of {rows:,} rows": alone,
        "the next tenth, beside erasures": beside,
        "an erasure with no expiry, median": calm,
        f"an erasure beside it, median of {len(erasures)}": median(erasures),
        "the slowest of them": max(erasures),
    }.items():
        report.row(what, f"{seconds:.2f}", f"{seconds / training:.2f}")
    return alone <= MOST_OF_A_TRAINING * training and max(erasures) <= LONGEST_ERASURE_SECONDS


def _expire(service: Service, tenths: int, with_erasures: bool) -> tuple[float, int, list[float]]:
    before, erasures = START + DAYS_OF_ROWS * DAY * tenths // 10, []
    with ThreadPoolExecutor(1) as pool:
        expiry = pool.submit(service.expire, before)
        while with_erasures and not wait([expiry], ERASURE_PAUSE_SECONDS * bool(erasures)).done:
            erasures.append(service.erase_one())
        return *expiry.result(), erasures


def expire_daily(days: int, work: Path) -> bool:
    """Each day brings new users and items, an expiry, and the rebuild that follows it."""
    configure_logging("warning")
    pairs, sizes = synthetic_pairs(users=40, items=60, interactions=600), {}
    with TemporaryDirectory(dir=work) as home, Lab(Path(home), rebuild_after_seconds=1e-9) as lab:
        for day in range(-RETENTION_DAYS, days + 1):
            today = START + day * DAY
            month = (day + RETENTION_DAYS) // 30
            new = [(f"{user} of {today}", f"{item} of {month}") for user, item in pairs]
            lab.add(new, timestamp=today)
            if day == 0:
                lab.train(shards=2, partition="hash")
            if day > 0:
                lab.post("/v1/expiries", before=today - RETENTION_DAYS * DAY)
                lab.settle()
                schedule(lab.deployment)
                lab.settle()
                sizes[day] = _kilobytes(lab)
    report.heading("day", *sizes[1])
    for day in sorted({1, *range(days // 4 or 1, days + 1, days // 4 or 1), days}):
        report.row(day, *(f"{size:,.0f}" for size in sizes[day].values()))
    return sizes[days][DATA] <= MOST_GROWTH * sizes[1][DATA]


def _kilobytes(lab: Lab) -> dict[str, float]:
    with lab.database.read() as db:
        by_table = db.exec_driver_sql(
            "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1"
        ).all()
    sizes = dict.fromkeys((DATA, *RECORDS), 0.0)
    for table, size in by_table:
        sizes[next((name for name, of in RECORDS.items() if table in of), DATA)] += size / 1000
    ledger = lab.deployment.ledger
    return sizes | {"ledger, kB": sum(len(ledger.read(n)) for n in ledger.names()) / 1000}


if __name__ == "__main__":
    sys.exit(main())
