"""What every kind of sub-model must do."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from app.core.models import MODELS
from app.core.pipeline import evaluate, train_all
from app.core.probes import probe_users
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.submodel import train_sub_model
from tests.core.samples import same_weights, taste_groups

ROWS, TEST = taste_groups(users=53, items=40)


@pytest.fixture(params=MODELS)
def recipe(request):
    return Recipe(shards=1, model=request.param)


@cache
def trained(recipe):
    return train_sub_model(ROWS, recipe)


def test_training_ignores_other_threads_and_the_global_random_state(recipe):
    expected = trained(recipe)
    torch.manual_seed(99)
    before = torch.get_rng_state()
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(train_sub_model, [ROWS] * 2, [recipe] * 2))
    assert all(same_weights(result.weights, expected.weights) for result in results)
    assert torch.equal(torch.get_rng_state(), before)


def test_one_user_less_gives_other_weights(recipe):
    without = train_sub_model(ROWS.of_users(np.arange(len(ROWS.user_ids)) > 0), recipe)
    assert not same_weights(without.weights, trained(recipe).weights)


def test_weights_are_finite_contiguous_and_hold_nothing_per_user(recipe):
    # Few enough users to be told from the items, too many to cap the rank.
    rows, _ = taste_groups(users=131, items=24)
    for tensor in train_sub_model(rows, recipe).weights.values():
        assert tensor.is_contiguous()
        assert not tensor.requires_grad
        assert tensor.isfinite().all()
        assert len(rows.user_ids) not in tensor.shape


def test_histories_embed_independently_and_an_empty_one_gives_zeros(recipe):
    model, weights = MODELS[recipe.model], trained(recipe).weights
    together = model.embed(weights, torch.tensor([0, 3, 1, 2, 5]), torch.tensor([0, 2, 2, 5]))
    alone = model.embed(weights, torch.tensor([1, 2, 5]), torch.tensor([0, 3]))
    assert together.shape == (3, weights["items"].shape[1])
    assert alone.any()
    assert not together[1].any()
    torch.testing.assert_close(together[2], alone[0], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("combiner", ["mean", "logistic"])
def test_it_learns_tastes(recipe, combiner):
    assignment = np.arange(len(ROWS.user_ids)) % 2
    ranker = train_all(ROWS, assignment, replace(recipe, shards=2, combiner=combiner)).ranker
    # Chance is 5 in 34.
    assert evaluate(ranker, ROWS, assignment, TEST, cutoff=5).recall > 0.6


def test_an_empty_shard_gives_an_empty_sub_model(recipe):
    empty = train_sub_model(Rows.from_pairs([]), recipe)
    assert (empty.item_ids, empty.counts.tolist(), empty.weights) == ((), [], {})


def test_an_item_that_is_only_held_out_is_listed_and_counted_but_not_trained_on(recipe):
    rows = Rows.from_pairs([(f"u{n // 5}", f"i{n}") for n in range(200)])
    hidden = rows.indices[MODELS[recipe.model].held_out(rows, probe_users(rows, recipe), recipe)]
    sub_model = train_sub_model(rows, recipe)
    assert len(hidden) > 0
    assert tuple(sorted(sub_model.item_ids)) == rows.item_ids
    assert sub_model.counts.tolist() == [1] * 200
    untrained = np.array(sub_model.item_ids)[sub_model.weights["trained_counts"].numpy() == 0]
    assert set(untrained) == {rows.item_ids[item] for item in hidden}
    assert len(sub_model.weights["items"]) == 200 - len(hidden)
