"""Every speed target, each as a ratio to a peer that is measured in the same run."""

import sys
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed import peer, report
from benchmarks.speed.bulk_load import bulk_load_seconds
from benchmarks.speed.datasets import Dataset, ml_1m, synthetic
from benchmarks.speed.service import Service, imported
from benchmarks.speed.serving import compare_latency, compare_serving
from benchmarks.speed.table import Table

ERASURES = 200
BURST = 1000
UNSHARDED_ERASURES = 3
DATABASES = {"embedded": "SQLite", "production": "PostgreSQL"}


def compare_import(table: Table, dataset: Dataset, mode: str, work: Path, ours: float) -> None:
    what = f"Import into {DATABASES[mode]}, against its own bulk load"
    table.share(what, ours, bulk_load_seconds(dataset, mode, work), 2, 1.2)


def main() -> int:
    parser = report.parser(__doc__)
    parser.add_argument("--mode", choices=report.MODES, default="embedded")
    options = parser.parse_args()
    small, large, table = ml_1m(options.data), synthetic(options.work), Table()
    threads = peer.best_threads(small.matrix)
    refit, large_model = peer.refit(large.matrix, threads)
    print(f"{options.mode}; {large.name}; ALS with (own, BLAS) threads {threads}")
    report.heading("what", "ours", "peer", "ratio", "must", "verdict")

    with imported(large, options.mode, options.work) as (stack, import_seconds):
        compare_import(table, large, options.mode, options.work, import_seconds)
        service = Service(stack, large, options.model)
        table.share("Full training, against the refit", service.train(large.shards), refit, 1, 0.3)
        division = service.rebuild_seconds()["partition: partition"]
        table.share("OBC with embeddings, against the refit", division, refit, 0.3, 0.1)
        took = [service.erase_one() for _ in range(ERASURES)]
        breakdown = service.stage_seconds(cause="erasure")
        table.faster("Median erasure, against the refit", median(took), refit, 30, 100)
        table.faster(
            f"99th percentile of {ERASURES}", float(np.quantile(took, 0.99)), refit, 15, 60
        )
        compare_serving(table, stack, service, large_model)
        compare_latency(table, service, options.mode)
        burst = service.erase_burst(BURST)
        table.share(
            f"{BURST:,} erasure requests in a burst, against the refit", burst, refit, 0.7, 0.2
        )
        for who, peak, limit in zip(
            ("replica", "worker"), service.peak_gigabytes(), (1, 3), strict=True
        ):
            table.memory(f"Peak memory, {who}", peak, limit)
        service.train(shards=1)
        unsharded = median(service.erase_one() for _ in range(UNSHARDED_ERASURES))
        table.faster("Median erasure, against ours with one shard", median(took), unsharded, 10, 30)

    with imported(small, options.mode, options.work) as (stack, _):
        service = Service(stack, small, options.model)
        service.train(small.shards)
        compare_serving(table, stack, service, peer.refit(small.matrix, threads)[1])

    (other_mode,) = set(report.MODES) - {options.mode}
    with imported(large, other_mode, options.work) as (_, import_seconds):
        compare_import(table, large, other_mode, options.work, import_seconds)
    report.stages((options.mode, breakdown))
    return int(bool(table.missed))


if __name__ == "__main__":
    sys.exit(main())
