import numpy as np
import pytest
import torch

from app.core.models.mix import tall
from app.core.models.mix.strips import Strip
from app.core.threads import computing, one_thread

RANK, HEIGHT, WIDTH = 8, 503, 40


@pytest.fixture
def matrix(monkeypatch):
    """Near a low rank, in two strips whose rows are shuffled, and in blocks of unequal heights."""
    one_thread()
    monkeypatch.setattr(tall, "FEWEST_CELLS_A_BLOCK", 1_000)
    rng = np.random.default_rng(0)
    cells, halves = np.zeros((HEIGHT, WIDTH), np.float32), []
    for columns in np.split(cells, 2, axis=1):
        rows = rng.permutation(HEIGHT)[:300]
        own = rng.normal(size=(300, RANK // 2)) @ rng.normal(size=(RANK // 2, WIDTH // 2))
        columns[rows] = own + 0.1 * rng.normal(size=own.shape)
        halves.append(Strip(columns[rows], rows))
    scale = rng.uniform(0.5, 1, HEIGHT).astype(np.float32)
    return halves, scale, torch.from_numpy(cells * scale[:, None])


def pooled(matrix, weights, cores, searched=HEIGHT):
    with computing(cores) as threads:
        return tall.leading_eigenpairs(*matrix[:2], weights, searched, RANK, 0, threads)


def assert_leading(matrix, weights, searched, rtol):
    rows = matrix[2] if weights is None else matrix[2] * weights.T
    gram = (rows @ rows.T).double()
    exact_power, exact = torch.linalg.eigh(gram - (weights is None) * gram.diag().diag())
    power, vectors = map(torch.from_numpy, pooled(matrix, weights, 2, searched))
    torch.testing.assert_close(power, exact_power.flip(0)[:RANK].float(), rtol=rtol, atol=0)
    assert (vectors[:-1] * exact.flip(1)[:, :RANK]).sum(dim=0).abs().min() > 0.995
    assert not vectors[-1].any()


@pytest.mark.parametrize("searched", [HEIGHT, 400])
@pytest.mark.parametrize("weights", [None, torch.linspace(0.5, 2, WIDTH)[:, None]])
def test_blocks_find_the_leading_eigenpairs(matrix, weights, searched):
    assert_leading(matrix, weights, searched, rtol=5e-3)


@pytest.mark.parametrize("has_diagonal", [False, True])
def test_one_full_strip_gives_them_more_closely(monkeypatch, has_diagonal):
    one_thread()
    monkeypatch.setattr(tall, "FEWEST_CELLS_A_BLOCK", 1_000)
    torch.manual_seed(0)
    rows = torch.randn(HEIGHT, RANK) @ torch.randn(RANK, WIDTH) + 0.1 * torch.randn(HEIGHT, WIDTH)
    whole = [Strip(rows.numpy(), np.arange(HEIGHT))], np.ones(HEIGHT, np.float32), rows
    assert_leading(whole, None if has_diagonal else torch.ones(WIDTH, 1), HEIGHT, rtol=3e-3)


def test_the_bits_do_not_depend_on_the_cores(matrix):
    for alone, shared in zip(pooled(matrix, None, 1), pooled(matrix, None, 3), strict=True):
        assert np.array_equal(alone, shared)


def test_nor_on_where_the_vectors_lie(matrix):
    def moved(vectors):
        content = bytes(4) + vectors.tobytes()
        return np.frombuffer(content, np.float32, offset=4).reshape(vectors.shape)

    elsewhere = [Strip(moved(vectors), rows) for vectors, rows in matrix[0]], matrix[1]
    for here, there in zip(pooled(matrix, None, 1), pooled(elsewhere, None, 1), strict=True):
        assert np.array_equal(here, there)


def test_rows_beyond_the_last_are_left_out(matrix):
    halves, scale, cells = matrix
    assert_leading((halves, scale[:450], cells[:450]), None, 450, rtol=5e-3)


@pytest.mark.parametrize("spoil", [np.asfortranarray, np.float64])
def test_vectors_that_lie_otherwise_are_refused(matrix, spoil):
    spoiled = [Strip(spoil(vectors), rows) for vectors, rows in matrix[0]], matrix[1]
    with pytest.raises(ValueError, match="contiguous"):
        pooled(spoiled, None, 1)
