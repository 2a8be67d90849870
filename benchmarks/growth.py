"""How an erasure's time grows with the data and the catalogue, at a constant shard size."""

import sys
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from benchmarks.speed import load, report
from benchmarks.speed.datasets import synthetic
from benchmarks.speed.service import Service, imported

MOST_GROWTH = 3
ERASURES = 15
LARGE_CATALOGUE = 100_000


def plot(path: Path, names: list[str], trainings: list[float], erasures: list[float]) -> None:
    figure = Figure((7, 3), layout="constrained")
    axes = figure.subplots()
    for offset, label, seconds in (
        (-0.2, "full training", trainings),
        (0.2, "one erasure", erasures),
    ):
        bars = axes.barh([n + offset for n in range(len(names))], seconds, 0.38, label=label)
        axes.bar_label(bars, fmt="%.3g s", padding=3)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="seconds", xlim=(0, max(trainings) * 1.15))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=120)


def main() -> int:
    parser = report.parser(__doc__)
    parser.add_argument("--mode", choices=report.MODES, default="embedded")
    parser.add_argument("--plot", type=Path, help="write a picture here")
    options = parser.parse_args()
    datasets = [synthetic(options.work, millions) for millions in (1, 10, 30)]
    datasets.append(synthetic(options.work, items=LARGE_CATALOGUE))
    report.heading(
        "data", "shards", "training", "median erasure", "requests a second", "replica", "worker"
    )
    trainings, erasures, breakdown = [], [], []
    for dataset in datasets:
        with imported(dataset, options.mode, options.work) as (stack, _):
            service = Service(stack, dataset, options.model)
            trainings.append(service.train(dataset.shards))
            erasures.append(median(service.erase_one() for _ in range(ERASURES)))
            breakdown.append((dataset.name, service.stage_seconds(cause="erasure")))
            rate = load.requests_a_second(service.port, service.users_to_ask_for(), 3)
            memory = [f"{peak:.2f} GB" for peak in service.peak_gigabytes()]
        times = f"{trainings[-1]:.1f} s", f"{erasures[-1]:.2f} s"
        report.row(dataset.name, dataset.shards, *times, f"{rate:.0f}", *memory)
    report.stages(*breakdown)
    growth = erasures[1] / erasures[0]
    print(f"\nFrom 1M to 10M rows an erasure takes {growth:.2f}× as long; limit {MOST_GROWTH}×.")
    if options.plot:
        plot(options.plot, [dataset.name for dataset in datasets], trainings, erasures)
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
