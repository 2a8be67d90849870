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

from app.artifacts.model_file import arrays_of
from app.core.arrays import digest_arrays
from app.core.combine import COMBINERS, fit_combiner, mixer, mixing
from app.core.combine.over_ensemble import OverEnsemble
from app.core.ensemble import Ensemble
from app.core.indexing import index_and_fit, shard_of_sub_model
from app.core.pipeline import train_all
from app.core.ranking import Query, Ranker
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.submodel import SubModel
from app.core.synthetic import synthetic_rows
from tests.core.samples import GROUPS, taste_groups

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
def training(recipe):
    return train_all(ROWS, MEMBERSHIP, recipe)


def trained(recipe):
    return training(recipe).ranker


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


@pytest.mark.parametrize("history", [QUERIES[0].history, []])
def test_a_page_is_full_of_what_is_admitted_however_deep_that_lies(ranker, history):
    whole = rank(ranker, Query(history, 0, EVERYTHING))
    wanted = whole.positions[[1, 150, 260, -2, -1]]
    page = rank(ranker, Query(history, 0, 4, 1, admits=lambda items: np.isin(items, wanted)))
    assert page.item_ids == ranker.items.ids(wanted[1:])
    assert page.scores == [whole.scores[place] for place in (150, 260, -2, -1)]


def test_similar_items_and_reasons_stay_within_a_group_of_taste(recipe):
    rows, _ = taste_groups(users=200, items=50)
    ranker = train_all(rows, np.arange(200) % 3, recipe).ranker
    similar = ranker.similar("i7", Query((), None, 9)).item_ids
    assert set(similar) == {f"i{item}" for item in range(2, 50, GROUPS)} - {"i7"}
    query = Query(["i0", "i5", "i1"], None, 10, include_seen=True)
    reasons = ranker.reasons(query, ranker.items.locate(["i10", "i6", "i0"]))
    assert list(map(sorted, reasons)) == [["i0", "i5"], ["i1"], ["i5"]]


def test_a_large_catalogue_is_ranked_from_candidates_as_it_is_in_whole(monkeypatch):
    ranker = trained(RECIPES[0])
    queries = [replace(query, n=EVERYTHING) for query in (*QUERIES, Query((), None, 0))]
    queries.append(replace(queries[0], types=["dislike", *[None] * len(queries[0].history[1:])]))
    rankings = []
    # Few enough for the parts to fill.
    monkeypatch.setattr(mixing, "SHORTLISTS", (30, 30, 30))
    for candidates in (40, len(ROWS.item_ids)):
        monkeypatch.setattr(mixer, "STANDING_CANDIDATES", candidates)
        rankings.append(ranker.rank(queries))
    for picked, whole in zip(*rankings, strict=True):
        assert picked.scores == pytest.approx(whole.scores, abs=1e-4)
        assert picked.item_ids[:20] == whole.item_ids[:20]
        assert set(picked.item_ids) == set(whole.item_ids)


def test_order_duplicates_and_unknown_items_in_a_history_do_not_matter(ranker):
    history = QUERIES[0].history
    messy = rank(ranker, QUERIES[0], history=[*reversed(history), "unknown", history[0]])
    assert messy.personal
    assert messy == rank(ranker, QUERIES[0])
    assert messy.item_ids != rank(ranker, QUERIES[1]).item_ids


def test_a_history_with_no_known_item_gets_popular_items(ranker):
    users = np.bincount(ROWS.indices)
    ranking = rank(ranker, Query(["unknown"], 0, 50))
    assert not ranking.personal
    assert [users[ROWS.item_ids.index(i)] for i in ranking.item_ids] == sorted(users)[:-51:-1]


@pytest.mark.parametrize("shard", [3, 99])
def test_an_empty_or_missing_own_shard_is_like_none(ranker, shard):
    assert rank(ranker, QUERIES[0], shard=shard) == rank(ranker, QUERIES[0], shard=None)


def test_a_result_depends_neither_on_its_batch_nor_on_other_threads(ranker):
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(lambda query: rank(ranker, query), QUERIES))
    assert ranker.rank(QUERIES) == alone
    assert ranker.rank(QUERIES[::-1] * 3) == alone[::-1] * 3


def refitted(sub_models, probes, probe_shards, recipe):
    """The digest of the combiner's file, and the ranker."""
    if recipe.is_indexed:
        shards = list(map(shard_of_sub_model, sub_models))
        indexed = index_and_fit(shards, probes, probe_shards, recipe)
        return digest_arrays(indexed.root), indexed.ranker(recipe)
    ensemble = Ensemble(sub_models, recipe)
    weights = fit_combiner(ensemble, probes, probe_shards, recipe)
    ranker = Ranker(OverEnsemble(ensemble, shifted(weights), recipe), recipe)
    return digest_arrays(arrays_of(weights)), ranker


def shifted(weights):
    return {
        name: torch.cat([tensor.flatten()[:1], tensor.flatten()])[1:].view(tensor.shape)
        for name, tensor in weights.items()
    }


def test_weights_read_from_a_file_at_any_address_fit_and_rank_the_same(recipe):
    subs = training(recipe).sub_models
    loaded = [SubModel(sub.item_ids, sub.counts, shifted(sub.weights)) for sub in subs]
    first, second = (refitted(one, ROWS, MEMBERSHIP, recipe) for one in (subs, loaded))
    assert (first[0], first[1].rank(QUERIES)) == (second[0], second[1].rank(QUERIES))


@pytest.mark.parametrize("pairs", [[], [("u", "unknown"), ("u", "other")], [("u", "i1")]])
def test_without_usable_probes_it_is_the_mean(recipe, pairs):
    recipe, probes = replace(recipe, model="svd"), Rows.from_pairs(pairs)
    given = training(recipe).sub_models, probes, np.zeros(len(probes.user_ids), int)
    ranker, mean = (refitted(*given, one)[1] for one in (recipe, replace(recipe, combiner="mean")))
    assert ranker.rank(QUERIES) == mean.rank(QUERIES)


def test_probes_may_hold_unknown_items_and_come_from_an_emptied_shard(recipe):
    probes = Rows.from_pairs([("u", item) for item in (*ROWS.item_ids[:30], "new", "newer")])
    digest, ranker = refitted(training(recipe).sub_models, probes, np.array([3]), recipe)
    assert (digest == digest_arrays({})) == (recipe.combiner == "mean")
    assert np.isfinite(rank(ranker, QUERIES[0]).scores).all()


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
