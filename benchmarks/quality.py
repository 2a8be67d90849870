"""What sharding costs: the default settings against a tuned, unsharded `implicit` ALS.

python -m benchmarks.quality data

The folder holds ml-1m, ml-100k and amazon-music, each with train.csv and test.csv. The exit status
is 1 if a target is missed.
"""

import argparse
import sys
from pathlib import Path

from app.core.recipe import Recipe, default_shards
from benchmarks.als import als_metrics, tune
from tests.support.data import DATA
from tests.support.quality import CASES, Case, quality

SHARE_OF_ALS = 0.97


def report(name: str, case: Case, data: Path) -> bool:
    """Print one data set's rows of the table, and tell whether it met its targets."""
    train, test = case.read(data)
    settings = tune(train)
    als = als_metrics(train, test, settings)
    baseline = float(als.ndcg.mean())

    def row(system: str, recall: float, ndcg: float, verdict: str = "") -> None:
        figures = f"{recall:.4f} | {ndcg:.4f} | {ndcg / baseline:.1%}"
        print(f"| {name} | {system} | {figures} | {verdict} |", flush=True)

    tuned = ", ".join(f"{key} {value}" for key, value in settings._asdict().items())
    row(f"ALS: {tuned}", float(als.recall.mean()), baseline)
    all_met = True
    for wanted_shards, fixed_target in case.targets.items():
        shards = wanted_shards or default_shards(len(train.user_ids))
        target = fixed_target or SHARE_OF_ALS * baseline
        default = quality(train, test, Recipe(shards))
        all_met &= default.ndcg >= target
        verdict = f"{target:.4f}, {'met' if default.ndcg >= target else 'MISSED'}"
        row(f"default, k = {shards}", default.recall, default.ndcg, verdict)
        mean = quality(train, test, Recipe(shards, combiner="mean"))
        row(f"mean, k = {shards}", mean.recall, mean.ndcg)
    return all_met


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", default=DATA)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    for name in arguments.only:
        if not (folder := arguments.data / CASES[name].folder).is_dir():
            parser.error(f"{folder} is missing. Name the data folder, or choose with --only.")
    print("| data | system | Recall@20 | NDCG@20 | of ALS | target |\n" + "|---" * 6 + "|")
    met = [report(name, CASES[name], arguments.data) for name in arguments.only]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
