"""Can someone who knows a person's history tell, from the API, that the model learned from it?

python -m benchmarks.membership_inference data

One prober sends half of a history anonymously, and sees how high the other half is ranked. The
other sends the history in its order up to some point, and sees how high the next item is. From that
each subtracts what the same probe gives under models of other seeds that never saw the person.
The AUC says how well the result tells a model that was trained with these users from one that was
not. The exit status is 1 unless the test has power when only rows are deleted, and is at chance
after an erasure.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.stats import rankdata

from app.formats.interactions import read_interactions
from app.runtime.logs import configure_logging
from benchmarks.attrition import trained_without
from tests.support.data import DATA
from tests.support.lab import Lab

ERASURE_SETS = ("core", "edge")
LIST_LENGTH = 300
STEPS = 8
RESAMPLES = 2_000

# Seeds × users.
Scores = NDArray[np.float64]


def by_halves(lab: Lab, history: Sequence[str]) -> float:
    """Minus the mean log rank of each half of the history, when the other half is shown."""
    shuffled = np.random.default_rng(0).permutation(history).tolist()
    halves = shuffled[::2], shuffled[1::2]
    return _height(lab, [halves, halves[::-1]])


def by_order(lab: Lab, history: Sequence[str]) -> float:
    """The same of the next item, at several points of the history."""
    cuts = np.unique(np.linspace(1, len(history) - 1, STEPS).astype(int)).tolist()
    return _height(lab, [(history[:cut], history[cut : cut + 1]) for cut in cuts])


def _height(lab: Lab, questions: Sequence[Sequence[Sequence[str]]]) -> float:
    ranks = []
    for shown, hidden in questions:
        answer = lab.post("/v1/recommendations", history=shown, n=LIST_LENGTH)
        rank_of = {item["item_id"]: rank for rank, item in enumerate(answer["items"], start=1)}
        ranks += [rank_of.get(item, LIST_LENGTH + 1) for item in hidden]
    return -float(np.log(ranks).mean())


PROBERS = {"halves": by_halves, "order": by_order}


def measure(
    table: pa.Table, histories: dict[str, list[str]], shards: int, seed: int
) -> list[list[list[float]]]:
    """By prober and user: never trained on, with only the rows deleted, and erased."""

    def probes(lab: Lab) -> list[list[float]]:
        return [[probe(lab, h) for h in histories.values()] for probe in PROBERS.values()]

    with trained_without(table, list(histories), shards=shards, seed=seed) as lab:
        never = probes(lab)
    with trained_without(table, [], shards=shards, seed=seed) as lab:
        # The rows go at once, and this deployment's worker moves only when it is told to.
        lab.post("/v1/erasures", user_ids=list(histories))
        rows_deleted = probes(lab)
        lab.settle()
        return [never, rows_deleted, probes(lab)]


def auc(members: Scores, strangers: Scores) -> float:
    ranks = rankdata(np.concatenate([members.ravel(), strangers.ravel()]))
    return float((ranks[: members.size].mean() - (members.size + 1) / 2) / strangers.size)


def auc_with_interval(suspect: Scores, never: Scores) -> tuple[float, float, float]:
    """The 95% interval resamples seeds as well as users: a model moves all its users together."""
    seeds, users = never.shape
    reference = (never.sum(axis=0) - never) / (seeds - 1)
    members, strangers = suspect - reference, never - reference
    random = np.random.default_rng(0)
    draws = (
        np.ix_(random.integers(seeds, size=seeds), random.integers(users, size=users))
        for _ in range(RESAMPLES)
    )
    low, high = np.quantile([auc(members[d], strangers[d]) for d in draws], [0.025, 0.975])
    return auc(members, strangers), low, high


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, nargs="?", default=DATA)
    # With one shard, an erasure gives the very bits of the other model, and there is no question.
    parser.add_argument("--shards", type=int, default=4)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    arguments = parser.parse_args()
    if not (folder := arguments.data / "ml-100k").is_dir():
        parser.error(f"{folder} is missing. Name the data folder.")
    configure_logging("warning")
    table = read_interactions(folder / "ratings.csv").table
    by_time = table.sort_by("timestamp")

    print("| users | prober | only the rows deleted | erased |\n" + "|---" * 4 + "|")
    passed = True
    for name in ERASURE_SETS:
        histories = {
            user: by_time.filter(pc.field("user_id") == user)["item_id"].to_pylist()
            for user in (folder / f"erase-{name}-users.txt").read_text().split()
        }
        runs = [measure(table, histories, arguments.shards, s) for s in range(arguments.seeds)]
        by_prober = np.array(runs).transpose(2, 1, 0, 3)
        for prober, (never, *suspects) in zip(PROBERS, by_prober, strict=True):
            deleted, erased = (auc_with_interval(suspect, never) for suspect in suspects)
            cells = ["{:.3f} ({:.3f} to {:.3f})".format(*result) for result in (deleted, erased)]
            print(f"| {len(histories)} {name} users | {prober} | {' | '.join(cells)} |", flush=True)
            passed &= deleted[1] > 0.5 and erased[1] <= 0.5 <= erased[2]
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
