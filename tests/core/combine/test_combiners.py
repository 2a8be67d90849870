"""What every combiner must do, seen through the lists that it ranks."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from app.core.combine import COMBINERS, fit_combiner
from app.core.ensemble import Ensemble
from app.core.pipeline import train_all
from app.core.ranking import Query, Ranker
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.submodel import SubModel
from app.core.synthetic import synthetic_rows
from tests.core.samples import same_weights

ROWS = synthetic_rows(users=240, items=900, interactions=3000, seed=0)
MEMBERSHIP = np.arange(len(ROWS.user_ids)) % 3
QUERIES = [Query(ROWS.history(user), int(MEMBERSHIP[user]), 30) for user in range(12)]
EVERYTHING = 1_000_000


RECIPES = [Recipe(4, model=model, combiner=name) for model in ("mix", "svd") for name in COMBINERS]


@pytest.fixture(params=RECIPES, ids=lambda recipe: f"{recipe.model}-{recipe.combiner}")
def recipe(request):
    """The last shard is empty."""
    return request.param


@cache
def trained(recipe):
    return train_all(ROWS, MEMBERSHIP, recipe).ranker


@pytest.fixture
def ranker(recipe):
    return trained(recipe)


def rank(ranker, query, **changes):
    return ranker.rank([replace(query, **changes)])[0]


@pytest.mark.parametrize("history", [QUERIES[0].history, ROWS.item_ids[:1], ROWS.item_ids[9:], []])
def test_the_whole_list_is_every_unseen_item_once_in_finite_descending_order(ranker, history):
    whole = rank(ranker, Query(history, 0, EVERYTHING))
    assert sorted(whole.item_ids) == sorted(set(ROWS.item_ids) - set(history))
    assert np.isfinite(whole.scores).all()
    assert whole.scores == sorted(whole.scores, reverse=True)


@pytest.mark.parametrize("history", [QUERIES[0].history, []])
def test_pages_neither_overlap_nor_skip(ranker, history):
    whole = rank(ranker, Query(history, 0, EVERYTHING))
    pages = ranker.rank([Query(history, 0, 17, start) for start in range(0, 1000, 17)])
    assert [item for page in pages for item in page.item_ids] == whole.item_ids
    assert [score for page in pages for score in page.scores] == whole.scores


def test_filters_keep_the_order_of_what_they_leave(ranker):
    query = replace(QUERIES[0], n=EVERYTHING)
    whole = rank(ranker, query).item_ids
    wanted = [*reversed(whole[::3]), whole[0], "unknown", *query.history]
    assert rank(ranker, query, candidates=wanted).item_ids == whole[::3]
    assert rank(ranker, query, candidates=wanted, exclude=whole[:1], n=2).item_ids == whole[3:7:3]
    assert rank(ranker, query, candidates=[]).item_ids == []
    assert rank(ranker, query, exclude={*whole[:300], "unknown"}, n=5).item_ids == whole[300:305]
    assert rank(ranker, query, n=0).item_ids == []


def test_seen_items_are_listed_on_request_with_ordinary_scores(ranker):
    whole = rank(ranker, QUERIES[0], n=EVERYTHING, include_seen=True)
    assert sorted(whole.item_ids) == sorted(ROWS.item_ids)
    assert np.abs(whole.scores).max() < 1000


def test_a_view_hides_items_without_changing_the_ranker(ranker):
    query = replace(QUERIES[0], n=EVERYTHING)
    whole = rank(ranker, query).item_ids
    view = ranker.hiding([whole[0], "unknown", query.history[0]]).hiding(whole[1:2])
    assert rank(view, query).item_ids == rank(view, query, candidates=whole).item_ids == whole[2:]
    assert whole[0] not in rank(view, query, history=[]).item_ids
    assert rank(ranker, query).item_ids == whole


def test_order_duplicates_and_unknown_items_in_a_history_do_not_matter(ranker):
    history = QUERIES[0].history
    messy = rank(ranker, QUERIES[0], history=[*reversed(history), "unknown", history[0]])
    assert messy.personal
    assert messy == rank(ranker, QUERIES[0])
    assert messy.item_ids != rank(ranker, QUERIES[1]).item_ids


def test_a_history_with_no_known_item_gets_popular_items(ranker):
    by_count = np.argsort(-np.bincount(ROWS.indices), kind="stable")
    ranking = rank(ranker, Query(["unknown"], 0, 50))
    assert not ranking.personal
    assert ranking.item_ids == [ROWS.item_ids[item] for item in by_count[:50]]


@pytest.mark.parametrize("shard", [3, 99])
def test_an_empty_or_missing_own_shard_is_like_none(ranker, shard):
    assert rank(ranker, QUERIES[0], shard=shard) == rank(ranker, QUERIES[0], shard=None)


def test_a_result_depends_neither_on_its_batch_nor_on_other_threads(ranker):
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(lambda query: rank(ranker, query), QUERIES))
    assert ranker.rank(QUERIES) == alone
    assert ranker.rank(QUERIES[::-1] * 3) == alone[::-1] * 3


def test_weights_read_from_a_file_at_any_address_fit_and_rank_the_same(ranker, recipe):
    def shifted(weights):
        return {
            name: torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)
            for name, tensor in weights.items()
        }

    subs = [SubModel(s.item_ids, s.counts, shifted(s.weights)) for s in ranker.ensemble.sub_models]
    loaded = Ensemble(subs, recipe)
    rankings = Ranker(loaded, shifted(ranker.combiner_weights), recipe).rank(QUERIES)
    assert rankings == ranker.rank(QUERIES)
    fits = [fit_combiner(one, ROWS, MEMBERSHIP, recipe) for one in (loaded, ranker.ensemble)]
    assert same_weights(*fits)


@pytest.mark.parametrize("pairs", [[], [("u", "unknown"), ("u", "other")], [("u", "i1")]])
def test_without_usable_probes_it_is_the_mean(recipe, pairs):
    recipe = replace(recipe, model="svd")
    ranker = trained(recipe)
    probes = Rows.from_pairs(pairs)
    weights = fit_combiner(ranker.ensemble, probes, np.zeros(len(probes.user_ids), int), recipe)
    mean = Ranker(ranker.ensemble, {}, replace(recipe, combiner="mean"))
    assert Ranker(ranker.ensemble, weights, recipe).rank(QUERIES) == mean.rank(QUERIES)


def test_probes_may_hold_unknown_items_and_come_from_an_emptied_shard(ranker, recipe):
    probes = Rows.from_pairs([("u", item) for item in (*ROWS.item_ids[:30], "new", "newer")])
    weights = fit_combiner(ranker.ensemble, probes, np.array([3]), recipe)
    assert bool(weights) == (recipe.combiner != "mean")
    assert np.isfinite(rank(Ranker(ranker.ensemble, weights, recipe), QUERIES[0]).scores).all()


@pytest.mark.parametrize(
    "pairs",
    [
        [],
        [("u", "a")],
        [(f"u{user}", item) for user in range(40) for item in "abc"],
        [(f"u{n // 2}", f"i{n}") for n in range(80)],
    ],
    ids=["empty", "one interaction", "identical users", "no shared item"],
)
def test_degenerate_data_gives_whole_finite_lists(recipe, pairs):
    rows = Rows.from_pairs(pairs)
    ranker = train_all(rows, np.arange(len(rows.user_ids)) % 2, recipe).ranker
    for history in (rows.item_ids[:1], rows.item_ids):
        ranking = rank(ranker, Query(history, 0, EVERYTHING))
        assert len(ranking.item_ids) == len(rows.item_ids) - len(history)
        assert np.isfinite(ranking.scores).all()


def test_another_process_with_other_threads_and_string_hashes_ranks_the_same():
    script = (
        "from tests.core.combine.test_combiners import *\n"
        "print([trained(recipe).rank(QUERIES) for recipe in RECIPES])"
    )
    threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "4")
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[3],
        env=os.environ | threads | {"PYTHONHASHSEED": "7"},
        text=True,
    )
    here = [trained(recipe).rank(QUERIES) for recipe in RECIPES]
    assert printed.strip() == str(here)
