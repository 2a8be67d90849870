"""Every speed target, each as a ratio to a peer that is measured in the same run."""

import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares

from benchmarks.speed import load, peer, report
from benchmarks.speed.bulk_load import bulk_load_seconds
from benchmarks.speed.datasets import Dataset, ml_1m, synthetic
from benchmarks.speed.service import Service, imported
from tests.support.servers import free_port, is_listening, wait_until
from tests.support.stack import Stack

ERASURES = 200
BURST = 1000
UNSHARDED_ERASURES = 3
# A shared machine's speed changes within seconds, so the two sides take turns, and medians count.
ROUNDS = 11
THROUGHPUT_SECONDS = 2
LATENCY_SECONDS = 4
DATABASES = {"embedded": "SQLite", "production": "PostgreSQL"}


@dataclass
class Table:
    missed: list[str] = field(default_factory=list)

    def at_least(
        self, what: str, ours: str, peer: str, ratio: float, must: float, aim: float
    ) -> None:
        self._add(what, ours, peer, f"{ratio:.3g}×", f"≥ {must}×", ratio >= must, ratio >= aim)

    def at_most(
        self, what: str, ours: str, peer: str, ratio: float, must: float, aim: float
    ) -> None:
        self._add(what, ours, peer, f"{ratio:.3g}×", f"≤ {must}×", ratio <= must, ratio <= aim)

    def faster(self, what: str, ours: float, peer: float, must: float, aim: float) -> None:
        self.at_least(what, f"{ours:.3g} s", f"{peer:.3g} s", peer / ours, must, aim)

    def share(self, what: str, ours: float, peer: float, must: float, aim: float) -> None:
        self.at_most(what, f"{ours:.3g} s", f"{peer:.3g} s", ours / peer, must, aim)

    def _add(
        self, what: str, ours: str, peer: str, ratio: str, must: str, met: bool, aimed: bool
    ) -> None:
        report.row(
            what, ours, peer, ratio, must, "aim met" if aimed else "met" if met else "MISSED"
        )
        if not met:
            self.missed.append(what)


def compare_serving(
    table: Table, dataset: Dataset, stack: Stack, service: Service, model: AlternatingLeastSquares
) -> None:
    model_file, port = stack.folder / "als.npz", free_port()
    model.save(model_file)
    url = stack.environment.get("UNLEARND_DATABASE_URL", f"sqlite:///{stack.home}/unlearnd.db")
    url = url.replace("postgresql://", "postgresql+psycopg://")
    with subprocess.Popen(
        [sys.executable, "-m", peer.__name__, model_file, url, str(port)]
    ) as bare:
        try:
            wait_until(lambda: is_listening(port))
            path = max(peer.PATHS, key=lambda path: _rate(port, path, service))
            _rate(service.port, load.OURS, service)
            rounds = [
                (_rate(service.port, load.OURS, service), _rate(port, path, service))
                for _ in range(ROUNDS)
            ]
        finally:
            bare.terminate()
    ours, theirs = np.median(rounds, axis=0)
    what = f"Requests a second, {dataset.name}"
    table.at_least(what, f"{ours:.0f}", f"{theirs:.0f}", ours / theirs, 0.5, 1)


def _rate(port: int, path: str, service: Service) -> float:
    return load.requests_a_second(port, service.users_to_ask_for(), THROUGHPUT_SECONDS, path)


def compare_latency(table: Table, service: Service) -> None:
    rounds, erasures = [], 0
    for _ in range(ROUNDS):
        rate = _rate(service.port, load.OURS, service) / 2
        asking = (service.port, service.users_to_ask_for(), LATENCY_SECONDS, rate)
        calm = load.latencies(*asking)
        busy, erased = load.latencies_while_erasing(*asking, service.victims)
        rounds.append(np.quantile([busy, calm], 0.99, axis=1) * 1000)
        erasures += erased
    sides = np.transpose(rounds)
    ours, theirs = (f"{median(p99):.1f} ms ({min(p99):.1f}–{max(p99):.1f})" for p99 in sides)
    what = f"99th-percentile latency at half load during {erasures} erasures, against none"
    table.at_most(what, ours, theirs, median(sides[0]) / median(sides[1]), 3, 1.5)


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
        division = service.stage_seconds(kind="partition")["partition: partition"]
        table.share("OBC with embeddings, against the refit", division, refit, 0.3, 0.1)
        took = [service.erase_one() for _ in range(ERASURES)]
        breakdown = service.stage_seconds(cause="erasure")
        table.faster("Median erasure, against the refit", median(took), refit, 30, 100)
        table.faster(
            f"99th percentile of {ERASURES}", float(np.quantile(took, 0.99)), refit, 15, 60
        )
        compare_serving(table, large, stack, service, large_model)
        compare_latency(table, service)
        burst = service.erase_burst(BURST)
        table.share(
            f"{BURST:,} erasure requests in a burst, against the refit", burst, refit, 0.7, 0.2
        )
        for who, peak, limit in zip(
            ("replica", "worker"), service.peak_gigabytes(), (1, 3), strict=True
        ):
            table.at_most(
                f"Peak memory, {who}", f"{peak:.2f} GB", f"{limit} GB", peak / limit, 1, 0.5
            )
        service.train(shards=1)
        unsharded = median(service.erase_one() for _ in range(UNSHARDED_ERASURES))
        table.faster("Median erasure, against ours with one shard", median(took), unsharded, 10, 30)

    with imported(small, options.mode, options.work) as (stack, _):
        service = Service(stack, small, options.model)
        service.train(small.shards)
        compare_serving(table, small, stack, service, peer.refit(small.matrix, threads)[1])

    (other_mode,) = set(report.MODES) - {options.mode}
    with imported(large, other_mode, options.work) as (_, import_seconds):
        compare_import(table, large, other_mode, options.work, import_seconds)
    report.stages((options.mode, breakdown))
    return int(bool(table.missed))


if __name__ == "__main__":
    sys.exit(main())
