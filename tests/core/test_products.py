import numpy as np
import pytest

from app.core.products import add_product, add_transposed_product, aligned_zeros, padded

SHAPES = [(0, 3, 5), (1, 1, 1), (3, 0, 48), (7, 5, 49), (8, 32, 96), (13, 97, 144)]


def whole_numbers(*shape):
    """Their products are exact."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("rows", "inner", "columns"), SHAPES)
def test_a_product_is_added_to_its_rows_and_no_others(rows, inner, columns, transposed):
    left, right = whole_numbers(rows, inner), padded(whole_numbers(inner, columns))
    out = whole_numbers(rows + 9, right.shape[1])
    expected = out.copy()
    expected[1 : rows + 1] += left @ right
    if transposed:
        add_transposed_product(left.T.copy(), right, out[1 : rows + 1])
    else:
        add_product(left, right, out[1 : rows + 1])
    assert np.array_equal(out, expected)


def test_a_row_has_the_same_bits_among_any_others():
    left, right = np.split(np.random.default_rng(0).random((61, 48), np.float32), [13])
    together, alone = aligned_zeros(13, 48), aligned_zeros(13, 48)
    add_product(left, right, together)
    for row in range(13):
        add_product(left[row : row + 1], right, alone[row : row + 1])
    assert np.array_equal(together, alone)


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3), (4, 48), (2, 48)],
        [(2, 3), (3, 48), (1, 48)],
        [(2, 3), (3, 48), (2, 96)],
        [(2, 3), (3, 47), (2, 47)],
    ],
)
def test_factors_that_do_not_fit_are_refused(shapes):
    left, right, out = (whole_numbers(*shape) for shape in shapes)
    with pytest.raises(ValueError, match="do not fit"):
        add_product(left, right, out)
    with pytest.raises(ValueError, match="do not fit"):
        add_transposed_product(left.T.copy(), right, out)
