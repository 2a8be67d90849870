"""The CPU time of an erasure's mathematics and of one ranking, on synthetic data and one thread.

python -m benchmarks.arithmetic
"""

from time import process_time

import numpy as np

from app.core.combine import fit_combiner
from app.core.combine.over_ensemble import OverEnsemble
from app.core.ensemble import Ensemble
from app.core.partition import partition
from app.core.probes import probe_users
from app.core.ranking import Query, Ranker
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.submodel import train_sub_model
from app.core.synthetic import synthetic_rows

# Users, items, interactions, shards.
SHAPES = [
    (6_988, 10_677, 1_000_000, 5),
    (69_878, 10_677, 10_000_000, 50),
    (69_878, 100_000, 10_000_000, 50),
    (22_878, 300_000, 200_000, 10),
]
ERASURES = 5
QUERIES = 500


def measure(rows: Rows, recipe: Recipe) -> list[str]:
    assignment = partition(rows, recipe)
    shards = [rows.of_users(assignment == shard) for shard in range(recipe.shards)]
    sub_models = [train_sub_model(shard, recipe) for shard in shards]
    ensemble = Ensemble(sub_models, recipe)
    probe_ids = {shard.user_ids[user] for shard in shards for user in probe_users(shard, recipe)}
    is_probe = np.array([user in probe_ids for user in rows.user_ids])
    probes = rows.of_users(is_probe)

    stages = []
    for shard, before in enumerate(shards[:ERASURES]):
        erased = next(user for user in before.user_ids if user not in probe_ids)
        remaining = before.of_users(np.array(before.user_ids) != erased)
        times = [process_time()]
        sub_models[shard] = train_sub_model(remaining, recipe)
        times.append(process_time())
        ensemble = Ensemble(sub_models, recipe, ensemble)
        times.append(process_time())
        weights = fit_combiner(ensemble, probes, assignment[is_probe], recipe)
        times.append(process_time())
        ranker = Ranker(OverEnsemble(ensemble, weights, recipe), recipe)
        stages.append(np.diff([*times, process_time()]))

    queries = [Query(rows.history(user), int(assignment[user]), 10) for user in range(QUERIES)]
    started = process_time()
    ranker.rank(queries)
    query = (process_time() - started) / QUERIES
    size = sum(tensor.nbytes for sub in sub_models for tensor in sub.weights.values())
    return [
        *(f"{count:,}" for count in (rows.interactions, len(rows.item_ids), recipe.shards)),
        *(f"{seconds * 1e3:.0f} ms" for seconds in np.median(stages, axis=0)),
        f"{query * 1e3:.2f} ms",
        f"{size / 1e6:.0f} MB",
    ]


def main() -> None:
    columns = ["rows", "items", "shards", "train", "ensemble", "combiner", "ranker"]
    columns += ["one list", "sub-models"]
    print(f"| {' | '.join(columns)} |\n" + "|---" * len(columns) + "|")
    for users, items, interactions, shards in SHAPES:
        cells = measure(
            synthetic_rows(users, items, interactions, seed=0), Recipe(shards, model="svd")
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
