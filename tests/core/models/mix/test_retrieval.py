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


def test_a_retrieval_leaves_nothing_to_the_next_even_if_it_fails():
    one = np.ones(1, "f")
    with retrieving(ITEMS) as retrieval:
        retrieval.add(np.array([5]), one)
    with pytest.raises(IndexError), retrieving(ITEMS) as retrieval:
        retrieval.turns_of(np.array([6, 10**9]))
    with retrieving(ITEMS) as retrieval:
        retrieval.add(np.array([6, 5]), np.append(one, one))
        assert [part.tolist() for part in retrieval.collected()] == [[6, 5], [1, 1]]
