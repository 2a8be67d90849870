"""Quality on real data, which the licences keep out of the repository."""

import numpy as np
import pytest

from app.core.recipe import Recipe
from tests.support.data import real_data
from tests.support.quality import CASES, quality


def read(name, every_nth_user=1):
    train, test = CASES[name].read(real_data(CASES[name].folder).parent)
    return train, test.of_users(np.arange(len(test.user_ids)) % every_nth_user == 0)


def test_ten_shards_of_movielens_1m_match_unsharded_models():
    result = quality(*read("ml-1m"), Recipe(shards=10))
    assert result.ndcg >= 0.355
    assert result.recall >= 0.246


@pytest.mark.parametrize(("name", "every_nth_user"), [("ml-100k", 2), ("ml-1m-thinned", 10)])
def test_the_logistic_combiner_is_well_above_the_mean(name, every_nth_user):
    train, test = read(name, every_nth_user)
    logistic = quality(train, test, Recipe(shards=10))
    assert logistic.ndcg > 1.03 * quality(train, test, Recipe(shards=10, combiner="mean")).ndcg
