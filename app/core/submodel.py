"""One shard's trained model: a pure function of the shard's rows and the recipe."""

from dataclasses import dataclass

import numpy as np
import torch

from app.core.alignment import aligned
from app.core.models import MODELS
from app.core.models.base import Weights
from app.core.models.mix import Mix
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.threads import one_thread
from app.errors import UnavailableError


@dataclass(frozen=True, eq=False)
class SubModel:
    """Holds no user id, no vector of a user and no interaction. An empty shard has no weights.

    `counts` is parallel to `item_ids`, and so is `weights["trained_counts"]`, which leaves out the
    probe users' held-out interactions. The model's own weights cover the items where it is not 0.
    """

    item_ids: tuple[str, ...]
    counts: torch.Tensor
    weights: Weights

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", aligned(self.weights))


def lacks_its_gpu(recipe: Recipe) -> bool:
    return recipe.trains_on == "cuda" and not torch.cuda.is_available()


def train_sub_model(rows: Rows, recipe: Recipe, cores: int = 1) -> SubModel:
    """The cores change no bit."""
    if lacks_its_gpu(recipe):
        raise UnavailableError(
            f"The model {recipe.model} is set to train with CUDA, but torch finds no GPU. Give"
            " every worker one, or restart them with UNLEARND_DEVICE=cpu and run `unlearnd train`."
        )
    one_thread()
    liked = rows.liked(recipe)
    if not liked.interactions:
        return SubModel((), torch.zeros(0, dtype=torch.int64), {})
    liked = liked.in_key_order() if recipe.reads_events else liked
    counts = torch.from_numpy(np.bincount(liked.indices))
    model = MODELS[recipe.model]
    if isinstance(model, Mix):
        return SubModel(liked.item_ids, counts, model.train(liked, recipe, cores))
    return SubModel(liked.item_ids, counts, model.train(liked, recipe))
