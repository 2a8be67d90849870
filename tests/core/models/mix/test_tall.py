import numpy as np
import pytest
import torch

from app.core.models.mix import strips, tall
from app.core.models.mix.strips import Dense, Sparse, Strip, form_for
from app.core.threads import computing, one_thread

RANK, HEIGHT, WIDTH = 8, 503, 40


@pytest.fixture(params=[Dense, Sparse])
def matrix(request, monkeypatch):
    """Near a low rank, in two strips whose rows are shuffled, and in blocks of unequal heights."""
    one_thread()
    monkeypatch.setattr(tall, "FEWEST_CELLS_A_BLOCK", 1_000)
    monkeypatch.setattr(strips, "MOST_FILLED_SHARE", int(request.param is Sparse))
    rng = np.random.default_rng(0)
    cells, halves = np.zeros((HEIGHT, WIDTH), np.float32), []
    for columns in np.split(cells, 2, axis=1):
        rows = rng.permutation(HEIGHT)[:300]
        own = rng.normal(size=(300, RANK // 2)) @ rng.normal(size=(RANK // 2, WIDTH // 2))
        columns[rows] = own + 0.1 * rng.normal(size=own.shape)
        halves.append(Strip(columns[rows], rows))
    assert form_for(halves, HEIGHT) is request.param
    scale = rng.uniform(0.5, 1, HEIGHT).astype(np.float32)
    return halves, scale, torch.from_numpy(cells * scale[:, None])


def pooled(matrix, weights, cores, searched=HEIGHT):
    with computing(cores) as threads:
        return tall.leading_eigenpairs(*matrix[:2], weights, searched, RANK, 0, threads)


def assert_leading(matrix, weights, searched, rtol):
    rows = matrix[2] if weights is None else matrix[2] * weights.T
    gram = (rows @ rows.T).double()
    exact_power, exact = torch.linalg.eigh(gram - (weights is None) * gram.diag().diag())
    power, vectors = pooled(matrix, weights, 2, searched)
    torch.testing.assert_close(power, exact_power.flip(0)[:RANK].float(), rtol=rtol, atol=0)
    assert (vectors[:-1] * exact.flip(1)[:, :RANK]).sum(dim=0).abs().min() > 0.995
    assert not vectors[-1].any()


@pytest.mark.parametrize("searched", [HEIGHT, 400])
@pytest.mark.parametrize("weights", [None, torch.linspace(0.5, 2, WIDTH)[:, None]])
def test_blocks_find_the_leading_eigenpairs(matrix, weights, searched):
    assert_leading(matrix, weights, searched, rtol=5e-3)


@pytest.mark.parametrize("form", [Dense, Sparse])
@pytest.mark.parametrize("has_diagonal", [False, True])
def test_one_full_strip_gives_them_more_closely(monkeypatch, form, has_diagonal):
    one_thread()
    monkeypatch.setattr(tall, "FEWEST_CELLS_A_BLOCK", 1_000)
    monkeypatch.setattr(strips, "MOST_FILLED_SHARE", int(form is Sparse))
    torch.manual_seed(0)
    rows = torch.randn(HEIGHT, RANK) @ torch.randn(RANK, WIDTH) + 0.1 * torch.randn(HEIGHT, WIDTH)
    whole = [Strip(rows.numpy(), np.arange(HEIGHT))], np.ones(HEIGHT, np.float32), rows
    assert form_for(whole[0], HEIGHT) is form
    assert_leading(whole, None if has_diagonal else torch.ones(WIDTH, 1), HEIGHT, rtol=3e-3)


def test_the_bits_do_not_depend_on_the_cores(matrix):
    for alone, shared in zip(pooled(matrix, None, 1), pooled(matrix, None, 3), strict=True):
        assert torch.equal(alone, shared)
