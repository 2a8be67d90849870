import numpy as np
import torch

from app.artifacts.model_file import tensors_of
from app.core.combine.over_ensemble import OverEnsemble
from app.core.models import pooling, svd
from app.core.pipeline import train_all
from app.core.ranking import Query, Ranker
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.synthetic import synthetic_rows


def test_pooled_shards_have_the_eigenvectors_of_the_unsharded_gram_matrix():
    rows = synthetic_rows(users=150, items=80, interactions=2500, seed=0)
    ensemble = train_all(
        rows, np.arange(150) % 3, Recipe(3, combiner="mean", model="svd")
    ).ranker.items
    matrix = np.zeros((150, len(rows.item_ids)))
    matrix[rows.row_users, rows.indices] = 1
    matrix *= (matrix.sum(axis=0) + 1) ** -pooling.ITEM_DAMPING
    matrix *= rows.lengths[:, None] ** -svd.USER_DAMPING
    gram = matrix.T @ matrix
    np.fill_diagonal(gram, 0)
    power, vectors = np.linalg.eigh(gram)

    pooled = pooling.pool(ensemble, seed=0)
    np.testing.assert_allclose(pooled["power"][:5], power[::-1][:5], rtol=1e-2)
    cosines = (pooled["vectors"][:, :3].numpy() * vectors[:, ::-1][:, :3]).sum(axis=0)
    np.testing.assert_allclose(abs(cosines), 1, atol=1e-2)


def test_items_too_rare_for_the_pool_are_reached_by_their_links(monkeypatch):
    monkeypatch.setattr(pooling, "MAX_ITEMS", 200)
    background = synthetic_rows(users=300, items=2000, interactions=2400, seed=0)
    pairs = [(f"u{user}", item) for user in range(300) for item in background.history(user)]
    rows = Rows.from_pairs([*pairs, ("x", "rare"), ("x", "rare too"), ("y", "lonely")])
    recipe = Recipe(shards=2, model="svd")
    trained = train_all(rows, np.arange(302) % 2, recipe)
    ranker, weights = trained.ranker, tensors_of(trained.combiner)
    pooled = [rows.item_ids[item] for item in weights["items"]]
    assert len(pooled) == 200
    assert "rare too" not in pooled
    assert ranker.rank([Query(["rare"], None, 1)])[0].item_ids == ["rare too"]

    # Even a combiner that dislikes popularity falls back on it when nothing else is known.
    weights |= {"coefficients": torch.tensor([1, 1, 1, 1, -1.0])}
    ranker = Ranker(OverEnsemble(ranker.items, weights, recipe), recipe)
    lonely, stranger = ranker.rank([Query(["lonely"], None, 20), Query([], None, 20)])
    assert lonely.item_ids == stranger.item_ids
