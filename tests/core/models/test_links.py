import numpy as np
import pytest
import torch

from app.core.combine import link_index
from app.core.combine.link_index import LinkIndex
from app.core.ensemble import NO_SHARD, Histories
from app.core.models.links import count_links
from app.core.pipeline import train_all
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.synthetic import synthetic_rows


def links_of(rows, budget):
    return count_links(rows, budget, torch.Generator().manual_seed(0))


@pytest.mark.parametrize("shards", [1, 3])
def test_the_shards_links_add_up_to_the_co_occurrence_of_all_rows(shards):
    rows = synthetic_rows(users=60, items=900, interactions=400, seed=0)
    matrix = np.zeros((60, len(rows.item_ids)))
    matrix[rows.row_users, rows.indices] = 1
    expected = matrix.T @ (matrix / np.sqrt(rows.lengths)[:, None])
    np.fill_diagonal(expected, 0)
    expected /= np.sqrt(matrix.sum(axis=0))[:, None]

    ranker = train_all(
        rows, np.arange(60) % shards, Recipe(shards, combiner="mean", model="svd")
    ).ranker
    items = len(rows.item_ids)
    each_item = Histories(np.arange(items), np.arange(items + 1), np.full(items, NO_SHARD))
    scores = LinkIndex(ranker.items, list(range(shards))).scores(each_item)
    np.testing.assert_allclose(scores, expected, rtol=5e-3)


def test_a_long_history_keeps_its_total_strength_within_the_budget():
    others = [(f"u{user}", f"own{user}") for user in range(20)]
    rows = Rows.from_pairs([("u", f"i{item}") for item in range(100)] + others)
    links = links_of(rows, budget=2000)
    assert len(links["link_targets"]) == 1600
    assert links["link_strengths"].sum().item() == pytest.approx(100 * 99 / 10, rel=1e-3)
    assert links_of(rows, budget=100) == {}


def test_a_history_over_its_budget_reads_only_its_rarest_items(monkeypatch):
    monkeypatch.setattr(link_index, "LINKS_A_HISTORY", 1)
    rows = Rows.from_pairs(list(zip("xxxyy", "abcde", strict=True)))
    ranker = train_all(rows, np.array([0, 0]), Recipe(shards=1, model="svd")).ranker
    histories = Histories(np.array([0, 3, 0]), np.array([0, 2, 3]), np.full(2, NO_SHARD))
    reached = LinkIndex(ranker.items, [0]).scores(histories) > 0
    assert reached.tolist() == [[0, 0, 0, 0, 1], [0, 1, 1, 0, 0]]


def test_a_dense_shard_has_no_links():
    assert links_of(synthetic_rows(users=100, items=50, interactions=1500, seed=0), 10**6) == {}
