"""The quality of the served ensemble on held-out interactions."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from app.core import pipeline
from app.core.ensemble import NO_SHARD
from app.core.metrics import CUTOFF, UserMetrics
from app.core.rows import Rows
from app.db.rows import read_all
from app.db.state import read_state
from app.errors import InvalidInputError
from app.services.deployment import Deployment
from app.services.lists.offline import load_served
from app.services.training.assignment import read_assignment

# Where each group of users by history length starts.
ACTIVITY_STARTS = (0, 1, 5, 20, 50, 200)


class Quality(BaseModel, serialize_by_alias=True):
    users: int
    recall: float = Field(serialization_alias=f"recall@{CUTOFF}")
    ndcg: float = Field(serialization_alias=f"ndcg@{CUTOFF}")
    hit_rate: float = Field(serialization_alias=f"hit_rate@{CUTOFF}")


class ShardQuality(Quality):
    shard: int | None


class ActivityQuality(Quality):
    min_history: int
    max_history: int | None


class Report(Quality):
    coverage: float = Field(serialization_alias=f"coverage@{CUTOFF}")
    release: int
    interactions: int
    # Test interactions that the user's history holds too. No list can contain them.
    already_stored: int
    by_shard: list[ShardQuality]
    by_activity: list[ActivityQuality]


def evaluate(
    deployment: Deployment, test: Rows, progress: Callable[[int], None] | None = None
) -> Report:
    """Every user of `test` counts, and gets the list that the API would give."""
    if not test.interactions:
        raise InvalidInputError("The file holds no interactions to evaluate on.")
    served = load_served(deployment)
    with deployment.database.read() as db:
        revision = read_state(db).revision
    stored = read_all(deployment.database, revision)
    shard_of = read_assignment(deployment)
    assignment = np.array([shard_of.get(user, NO_SHARD) for user in stored.user_ids], np.int64)
    result = pipeline.evaluate(served.visible, stored, assignment, test, progress=progress)
    metrics, lengths = result.metrics, result.history_lengths
    return Report(
        **_means(metrics, np.ones(len(lengths), np.bool_)),
        coverage=result.coverage,
        release=served.release,
        interactions=test.interactions,
        already_stored=_in_both(stored, test),
        by_shard=[
            ShardQuality(
                shard=None if shard == NO_SHARD else shard,
                **_means(metrics, result.shards == shard),
            )
            for shard in np.unique(result.shards).tolist()
        ],
        by_activity=[
            ActivityQuality(
                min_history=start, max_history=stop - 1 if stop else None, **_means(metrics, group)
            )
            for start, stop in [*pairwise(ACTIVITY_STARTS), (ACTIVITY_STARTS[-1], None)]
            if (group := (lengths >= start) & (lengths < (stop or np.inf))).any()
        ],
    )


def _means(metrics: UserMetrics, group: NDArray[np.bool_]) -> dict[str, Any]:
    return {
        "users": int(group.sum()),
        "recall": metrics.recall[group].mean(),
        "ndcg": metrics.ndcg[group].mean(),
        "hit_rate": metrics.hit[group].mean(),
    }


def _in_both(stored: Rows, test: Rows) -> int:
    position_of = {user: position for position, user in enumerate(stored.user_ids)}
    return sum(
        len(set(test.history(position)).intersection(stored.history(position_of[user])))
        for position, user in enumerate(test.user_ids)
        if user in position_of
    )
