from collections import Counter

import numpy as np
import pytest

from app.core.models.mix.retrieval import (
    add,
    add_summed,
    best,
    best_of,
    collected,
    list_of,
    listed_among,
    pick,
    retrieving,
    start,
    turns_of,
)

ITEMS = 300


@pytest.mark.parametrize("seed", range(5))
def test_the_best_candidates_are_those_of_plain_sums_with_ties_to_the_earlier_item(seed):
    rng = np.random.default_rng(seed)
    seen, targets = rng.integers(ITEMS, size=20), rng.integers(ITEMS, size=400)
    scores, penalised = rng.integers(3, size=400).astype("f"), rng.permutation(ITEMS)[:200]
    standing = rng.integers(2, size=ITEMS).astype("f")
    totals = Counter()
    for target, score in zip(targets, scores, strict=True):
        totals[target] += score * (target not in seen)
    with retrieving(ITEMS) as retrieval:
        start(retrieval, seen)
        add(retrieval, penalised, np.full(200, -2, "f"))
        add_summed(retrieval, turns_of(retrieval, targets), scores, float(max(totals.values())))
        items, values = best(retrieval, ITEMS, standing)
        assert best(retrieval, 7, standing)[0].tolist() == items[:7].tolist()
    expected = sorted(
        (2 * (item in penalised) - totals[item] - standing[item], item)
        for item in {*targets, *penalised} - {*seen}
    )
    assert [*zip(-values, items, strict=True)] == expected
    assert values[0] > 0 > values[-1]


@pytest.mark.parametrize("count", [1, 20, 200, 9_000])
@pytest.mark.parametrize("distinct_values", [3, 2**20])
def test_the_best_few_of_thousands_are_the_first_of_a_full_sort(count, distinct_values):
    rng = np.random.default_rng(count)
    named = rng.permutation(10_000)[:5_000]
    seen, unseen = named[:50], named[50:]
    scores, standing = rng.integers(distinct_values, size=(2, 10_000)).astype("f")
    with retrieving(10_000) as retrieval:
        start(retrieval, seen)
        totals = add_summed(retrieval, turns_of(retrieval, named), scores[named], 0.0)
        by_sums = best(retrieval, count, -standing)[0]
        by_totals = best_of(retrieval, count, totals, standing + 1)[0]
    assert by_sums.tolist() == sorted(unseen, key=lambda item: (standing[item], item))[:count]
    scaled = scores * (standing + 1)
    expected = sorted(unseen[scores[unseen] > 0], key=lambda item: (-scaled[item], item))
    assert by_totals.tolist() == expected[:count]


def test_a_shortlist_finds_its_pairs_and_its_totals():
    with retrieving(ITEMS) as retrieval:
        start(retrieval, np.array([9]))
        turns = turns_of(retrieval, np.array([4, 9, 7, 4]))
        totals = add_summed(retrieval, turns, np.array([1, 2, 4, 8], "f"), 1.0)
        turns_of(retrieval, np.array([5]))
        listed = list_of(retrieval, np.array([5, 4, 9]))
    pairs, firsts = listed_among(listed, turns, np.array([0, 3, 3, 4]))
    assert (pairs.tolist(), firsts.tolist()) == ([0, 1, 3], [0, 2, 2, 3])
    pick(listed, totals, picked := np.ones(3, "f"))
    assert picked.tolist() == [0, 9, 2]


@pytest.mark.parametrize("item", [-1, ITEMS])
def test_an_item_outside_the_catalogue_is_refused_before_any_unchecked_loop(item):
    with pytest.raises(IndexError), retrieving(ITEMS) as retrieval:
        turns_of(retrieval, np.array([6, item]))


def test_a_retrieval_leaves_nothing_to_the_next_even_if_it_fails():
    one = np.ones(1, "f")
    with retrieving(ITEMS) as retrieval:
        add(retrieval, np.array([5]), one)
    with pytest.raises(IndexError), retrieving(ITEMS) as retrieval:
        turns_of(retrieval, np.array([6, 10**9]))
    with retrieving(ITEMS) as retrieval:
        add(retrieval, np.array([6, 5]), np.append(one, one))
        assert [part.tolist() for part in collected(retrieval)] == [[6, 5], [1, 1]]
