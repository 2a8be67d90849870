import pytest
import torch

from app.core.models.mix import tall
from app.core.threads import computing, one_thread

RANK = 8


def pooled(rows, has_diagonal, cores):
    diagonal = rows.square().sum(dim=1, keepdim=True) if has_diagonal else None
    with computing(cores) as threads:
        directions = tall.leading_directions(rows, 0, RANK, has_diagonal, threads)
        return tall.eigenpairs(rows @ directions, diagonal, threads)


@pytest.fixture
def rows(monkeypatch):
    """Near a low rank, and cut into blocks of unequal heights."""
    one_thread()
    monkeypatch.setattr(tall, "FEWEST_CELLS_A_BLOCK", 1_000)
    torch.manual_seed(0)
    return torch.randn(503, RANK) @ torch.randn(RANK, 40) + 0.1 * torch.randn(503, 40)


@pytest.mark.parametrize("has_diagonal", [False, True])
def test_blocks_find_the_leading_eigenpairs(rows, has_diagonal):
    gram = (rows @ rows.T).double()
    exact_power, exact = torch.linalg.eigh(gram - has_diagonal * gram.diag().diag())
    power, vectors = pooled(rows, has_diagonal, cores=2)
    torch.testing.assert_close(power, exact_power.flip(0)[:RANK].float(), rtol=3e-3, atol=0)
    assert (vectors[:-1] * exact.flip(1)[:, :RANK]).sum(dim=0).abs().min() > 0.995
    assert not vectors[-1].any()


def test_the_bits_do_not_depend_on_the_cores(rows):
    for alone, shared in zip(pooled(rows, True, 1), pooled(rows, True, 3), strict=True):
        assert torch.equal(alone, shared)
