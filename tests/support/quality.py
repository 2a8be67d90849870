"""The real data sets that quality is held to, for the tests and the benchmark alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from app.core.partition import partition
from app.core.pipeline import Evaluation, evaluate, train_all
from app.core.recipe import Recipe
from app.core.rows import Rows
from tests.support.splits import read_split


@dataclass(frozen=True)
class Case:
    folder: str
    # The NDCG@20 to reach at each number of shards. None stands for the default number, and for
    # SHARE_OF_ALS of the baseline.
    targets: dict[int | None, float | None]
    training_share: float = 1.0

    def read(self, data: Path) -> tuple[Rows, Rows]:
        train, test = read_split(data / self.folder)
        kept = np.random.default_rng(0).random(train.interactions) < self.training_share
        return train.select(kept), test


CASES = {
    "ml-1m": Case("ml-1m", {10: 0.355, 50: 0.335}),
    "ml-100k": Case("ml-100k", {None: None, 10: None}),
    "ml-1m-thinned": Case("ml-1m", {10: None}, training_share=0.1),
    "amazon-music": Case("amazon-music", {10: None}),
}


def quality(train: Rows, test: Rows, recipe: Recipe) -> Evaluation:
    assignment = partition(train, recipe)
    return evaluate(train_all(train, assignment, recipe).ranker, train, assignment, test)
