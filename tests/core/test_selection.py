import numpy as np
import pytest

from app.core.selection import best_columns, contenders, narrowed


@pytest.mark.parametrize("width", [1, 7, 511, 512, 5003])
@pytest.mark.parametrize("count", [1, 7, 200])
@pytest.mark.parametrize("levels", [2, 10**6])
def test_the_best_columns_are_those_of_a_full_stable_sort(width, count, levels):
    scores = np.random.default_rng(0).integers(levels, size=(3, width)).astype(np.float32)
    expected = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    assert np.array_equal(best_columns(scores, count), expected)


def test_few_contenders_are_left_to_sort():
    scores = np.random.default_rng(0).random((1, 100_000), np.float32)
    assert 200 <= len(contenders(scores, 200)) < 300


@pytest.mark.parametrize(("every", "tested"), [(1, 100), (2, 100), (10, 10)])
def test_a_second_test_sees_only_what_a_narrow_first_one_passed(every, tested):
    items, asked = np.arange(100), []

    def thirds(some):
        asked.extend(some)
        return some % 3 == 0

    both = narrowed(items % every == 0, items, thirds)
    assert (items[both].tolist(), len(asked)) == (list(range(0, 100, 3 * every)), tested)
