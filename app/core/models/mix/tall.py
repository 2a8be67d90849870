"""The products of pooling, a block of rows a thread.

The blocks follow from the matrix's shape, and their shares are added in order, so the bits are the
same on any number of cores.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor

from app.core.models.pooling import POWER_ITERATIONS, eigenrotation

MOST_BLOCKS = 4
# A smaller block is multiplied sooner than it is handed to a thread.
FEWEST_CELLS_A_BLOCK = 200_000
# As a share of the strongest direction's power. Below it lies rounding.
WEAKEST_WHITENED = 1e-6
_ALIGNMENT = 64


def large_zeros(rows: int, columns: int) -> Tensor:
    """Aligned as torch would, but made by numpy, whose huge pages cost far less to touch."""
    cells = np.zeros(rows * columns + _ALIGNMENT, np.float32)
    first = -cells.ctypes.data % _ALIGNMENT // cells.itemsize
    return torch.from_numpy(cells[first : first + rows * columns].reshape(rows, columns))


def leading_directions(
    rows: Tensor, seed: int, dimensions: int, has_diagonal: bool, threads: Executor
) -> Tensor:
    """As in `pooling`, but it whitens the basis, in a third of the time of a QR."""
    blocks = [_Block(block, has_diagonal) for block in _blocks(rows)]
    generator = torch.Generator().manual_seed(seed)
    directions = torch.randn(rows.shape[1], min(dimensions, *rows.shape), generator=generator)
    whitening = None
    for _ in range(1 + POWER_ITERATIONS):
        step = partial(_Block.step, directions=directions, whitening=whitening)
        gram, directions = _totals(threads, step, blocks)
        power, rotation = torch.linalg.eigh(gram.double())
        floor = max(float(power[-1]) * WEAKEST_WHITENED, torch.finfo(rows.dtype).tiny)
        whitening = (rotation * power.clamp(min=floor).rsqrt()).float()
        directions = directions @ whitening
    orthonormal: Tensor = torch.linalg.qr(directions).Q
    return orthonormal


def eigenpairs(factor: Tensor, diagonal: Tensor | None, threads: Executor) -> tuple[Tensor, Tensor]:
    """As in `pooling`. The vectors are followed by a row of zeros."""
    blocks = _blocks(factor)
    heights = [len(block) for block in blocks]
    weights = [None] * len(blocks) if diagonal is None else diagonal.split(heights)

    def grams(number: int) -> tuple[Tensor, Tensor]:
        block, weight = blocks[number], weights[number]
        gram = block.T @ block
        return gram, torch.zeros_like(gram) if weight is None else block.T @ (weight * block)

    power, rotation = eigenrotation(*_totals(threads, grams, range(len(blocks))))
    vectors = large_zeros(len(factor) + 1, len(power))
    places = vectors[:-1].split(heights)
    list(threads.map(lambda block, out: torch.mm(block, rotation, out=out), blocks, places))
    return power, vectors


class _Block:
    """Some rows of F, and theirs of a basis that turns to the leading eigenvectors of F Fᵀ."""

    def __init__(self, rows: Tensor, has_diagonal: bool) -> None:
        self._rows, self._has_diagonal = rows, has_diagonal
        self._basis = self._diagonal = torch.zeros(0)

    def step(self, directions: Tensor, whitening: Tensor | None) -> tuple[Tensor, Tensor]:
        """Its shares of the new basis's Gram matrix, and of Fᵀ times that basis."""
        basis = self._rows @ directions
        if self._has_diagonal and whitening is None:
            self._diagonal = torch.linalg.vector_norm(self._rows, dim=1, keepdim=True).square()
        elif self._has_diagonal and whitening is not None:
            basis.addmm_(self._basis.mul_(self._diagonal), whitening, alpha=-1)
        self._basis = basis
        return basis.T @ basis, self._rows.T @ basis


def _blocks(matrix: Tensor) -> Sequence[Tensor]:
    wanted = min(max(matrix.numel() // FEWEST_CELLS_A_BLOCK, 1), MOST_BLOCKS)
    # A power of two shares out evenly among most numbers of cores.
    return matrix.tensor_split(2 ** (wanted.bit_length() - 1))


def _totals(
    threads: Executor, shares: Callable[..., tuple[Tensor, Tensor]], blocks: Iterable[object]
) -> tuple[Tensor, Tensor]:
    firsts, seconds = zip(*threads.map(shares, blocks), strict=True)
    return reduce(torch.add, firsts), reduce(torch.add, seconds)
