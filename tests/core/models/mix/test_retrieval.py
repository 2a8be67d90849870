from collections import Counter

import numpy as np
import pytest

from app.core.models.mix.retrieval import retrieving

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
    with retrieving(ITEMS, seen) as retrieval:
        retrieval.add(penalised, np.full(200, -2, "f"))
        retrieval.add_summed(retrieval.turns_of(targets), scores, max(totals.values()))
        items, values = retrieval.best(ITEMS, standing)
        assert retrieval.best(7, standing)[0].tolist() == items[:7].tolist()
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
    with retrieving(10_000, seen) as retrieval:
        totals = retrieval.add_summed(retrieval.turns_of(named), scores[named], 0)
        by_sums = retrieval.best(count, -standing)[0]
        by_totals = retrieval.best_of(count, totals, standing + 1)[0]
    assert by_sums.tolist() == sorted(unseen, key=lambda item: (standing[item], item))[:count]
    scaled = scores * (standing + 1)
    expected = sorted(unseen[scores[unseen] > 0], key=lambda item: (-scaled[item], item))
    assert by_totals.tolist() == expected[:count]


def test_a_shortlist_finds_its_pairs_and_its_totals():
    with retrieving(ITEMS, np.array([9])) as retrieval:
        turns = retrieval.turns_of(np.array([4, 9, 7, 4]))
        totals = retrieval.add_summed(turns, np.array([1, 2, 4, 8], "f"), 1)
        retrieval.turns_of(np.array([5]))
        listed = retrieval.listed(np.array([5, 4, 9]))
    assert listed.among(turns).tolist() == [0, 1, 3]
    assert listed.pick(totals).tolist() == [0, 9, 2]


@pytest.mark.parametrize("item", [-1, ITEMS])
def test_an_item_outside_the_catalogue_is_refused_before_any_unchecked_loop(item):
    with pytest.raises(IndexError), retrieving(ITEMS) as retrieval:
        retrieval.turns_of(np.array([6, item]))


def test_a_retrieval_leaves_nothing_to_the_next_even_if_it_fails():
    one = np.ones(1, "f")
    with retrieving(ITEMS) as retrieval:
        retrieval.add(np.array([5]), one)
    with pytest.raises(IndexError), retrieving(ITEMS) as retrieval:
        retrieval.turns_of(np.array([6, 10**9]))
    with retrieving(ITEMS) as retrieval:
        retrieval.add(np.array([6, 5]), np.append(one, one))
        assert [part.tolist() for part in retrieval.collected()] == [[6, 5], [1, 1]]
