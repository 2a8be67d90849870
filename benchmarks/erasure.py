"""One erasure on ML-1M, POST to `completed`, in both ways to run, against a full ALS refit."""

import sys
from statistics import median

from benchmarks.speed import peer, report
from benchmarks.speed.datasets import ml_1m
from benchmarks.speed.service import Service, imported

MOST_OF_A_REFIT = 1 / 3
REFITS = 3
ERASURES = 30


def main() -> int:
    options = report.parser(__doc__).parse_args()
    dataset = ml_1m(options.data)
    threads = peer.best_threads(dataset.matrix)
    refit = min(peer.refit(dataset.matrix, threads)[0] for _ in range(REFITS))
    print(f"The fastest of {REFITS} refits: {refit:.2f} s, with (own, BLAS) threads {threads}.")
    report.heading("way to run", "median erasure", "slowest", "share of the refit")
    shares, breakdown = [], []
    for mode in report.MODES:
        with imported(dataset, mode, options.work) as (stack, _):
            service = Service(stack, dataset, options.model)
            service.train(dataset.shards)
            took = [service.erase_one() for _ in range(ERASURES)]
            breakdown.append((mode, service.stage_seconds(cause="erasure")))
        shares.append(median(took) / refit)
        report.row(mode, f"{median(took):.3f} s", f"{max(took):.3f} s", f"{shares[-1]:.2f}")
    report.stages(*breakdown)
    return int(max(shares) > MOST_OF_A_REFIT)


if __name__ == "__main__":
    sys.exit(main())
