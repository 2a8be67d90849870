import gc
import pickle
import weakref

import numpy as np
import pytest
import torch

from app.core.ensemble import NO_SHARD, Ensemble, Histories
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.submodel import train_sub_model

RECIPE = Recipe(shards=3)


def sub_model(*items):
    return train_sub_model(Rows.from_pairs([("user", item) for item in items]), RECIPE)


def test_the_catalogue_is_the_sorted_union_with_summed_counts():
    ensemble = Ensemble([sub_model("b", "é"), sub_model(), sub_model("10", "9", "b")], RECIPE)
    assert ensemble.item_ids == ("10", "9", "b", "é")
    assert ensemble.counts.tolist() == [1, 1, 2, 1]
    assert ensemble.live_shards == (0, 2)
    assert ensemble.locate(["é", "other", "10"]).tolist() == [3, -1, 0]


@pytest.mark.parametrize("items", ["bd", "b", "bcdef", "d", "abdz", "acz", ""])
def test_building_on_the_previous_ensemble_changes_nothing(items):
    previous = Ensemble([sub_model(*"de"), sub_model(*"bd"), sub_model(*"cf")], RECIPE)
    sub_models = [previous.sub_models[0], sub_model(*items), previous.sub_models[2]]
    quick, fresh = Ensemble(sub_models, RECIPE, previous), Ensemble(sub_models, RECIPE)
    assert quick.item_ids == fresh.item_ids == tuple(sorted({*"cdef", *items}))
    assert np.array_equal(quick.counts, fresh.counts)
    assert np.array_equal(quick.trained_counts, fresh.trained_counts)
    assert np.array_equal(quick.local, fresh.local)
    assert previous.counts.tolist() == [1, 1, 2, 1, 1]
    for sub, positions in zip(sub_models, quick.positions, strict=True):
        assert tuple(quick.item_ids[position] for position in positions) == sub.item_ids


def test_nothing_of_a_replaced_sub_model_lingers():
    previous = Ensemble([sub_model("a"), sub_model("a", "erased-item")], RECIPE)
    assert b"erased-item" in pickle.dumps(previous)
    replaced = weakref.ref(previous.sub_models[1])
    ensemble = Ensemble([previous.sub_models[0], sub_model("a")], RECIPE, previous)
    del previous
    gc.collect()
    assert replaced() is None
    assert b"erased-item" not in pickle.dumps(ensemble)


def test_a_shard_scores_only_its_own_items_from_only_the_items_it_knows():
    ensemble = Ensemble([sub_model("a", "b"), sub_model("c", "d")], RECIPE)
    histories = Histories(np.array([0, 0, 2]), np.array([0, 1, 3]), np.full(2, NO_SHARD))
    scores = ensemble.weighted_scores(histories, torch.tensor([[1.0, 1.0], [2.0, 0.0]]))
    assert (scores[0] > 0).tolist() == [True, True, False, False]
    torch.testing.assert_close(scores[1], 2 * scores[0])
