"""The products of pooling, a block of rows a thread.

The blocks follow from the matrix's shape, and their shares are added in order, so the bits are the
same on any number of cores.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from app.core.events import Floats
from app.core.models.mix.strips import (
    Dense,
    Sparse,
    Strip,
    add_rows,
    form_for,
    large_zeros,
    squared_lengths,
)
from app.core.models.pooling import POWER_ITERATIONS, eigenrotation

MOST_BLOCKS = 4
# A smaller block is multiplied sooner than it is handed to a thread.
FEWEST_CELLS_A_BLOCK = 200_000
# As a share of the strongest direction's power. Below it lies rounding.
WEAKEST_WHITENED = 1e-6


def leading_eigenpairs(
    strips: Sequence[Strip],
    scale: Floats,
    weights: Tensor | None,
    searched: int,
    dimensions: int,
    seed: int,
    threads: Executor,
) -> tuple[Tensor, Tensor]:
    """Of F Fᵀ, as in `pooling`, sought in the first rows. The vectors end with a row of zeros.

    F has a row for each of `scale`, and is multiplied by it and by its columns' `weights`. With no
    weights, F Fᵀ loses its diagonal.
    """
    directions = _leading_directions(strips, scale[:searched], weights, seed, dimensions, threads)
    directions = directions if weights is None else weights * directions
    factor, squares = large_zeros(len(scale), directions.shape[1]), np.zeros_like(scale)
    parts = directions.split([strip.vectors.shape[1] for strip in strips])

    def project(span: slice) -> tuple[Tensor, Tensor]:
        block = factor[span]
        for strip, part in zip(strips, parts, strict=True):
            own, rows = strip.within(span.start, span.stop)
            add_rows((own @ part).numpy(), rows, scale[span], block.numpy(), 0)
            if weights is None:
                squares[span][rows] += squared_lengths(own).numpy()[:, 0]
        gram = block.T @ block
        if weights is not None:
            return gram, torch.zeros_like(gram)
        diagonal = torch.from_numpy(squares[span] * scale[span] ** 2)
        return gram, block.T @ (diagonal[:, None] * block)

    spans = _spans(*factor.shape)
    power, rotation = eigenrotation(*_totals(threads, project, spans))
    vectors = large_zeros(len(factor) + 1, len(power))
    list(threads.map(lambda span: torch.mm(factor[span], rotation, out=vectors[span]), spans))
    return power, vectors


def _leading_directions(
    strips: Sequence[Strip],
    scale: Floats,
    weights: Tensor | None,
    seed: int,
    dimensions: int,
    threads: Executor,
) -> Tensor:
    """It whitens the basis, in a third of the time of a QR."""
    shape = len(scale), sum(strip.vectors.shape[1] for strip in strips)
    form, spans = form_for(strips, len(scale)), _spans(*shape)
    rows = threads.map(lambda span: form(strips, span.start, scale[span]), spans)
    blocks = [_Block(own, weights) for own in rows]
    generator = torch.Generator().manual_seed(seed)
    directions = torch.randn(shape[1], min(dimensions, *shape), generator=generator)
    whitening = None
    for _ in range(1 + POWER_ITERATIONS):
        step = partial(_Block.step, directions=directions, whitening=whitening)
        gram, directions = _totals(threads, step, blocks)
        power, rotation = torch.linalg.eigh(gram.double())
        floor = max(float(power[-1]) * WEAKEST_WHITENED, torch.finfo(gram.dtype).tiny)
        whitening = (rotation * power.clamp(min=floor).rsqrt()).float()
        directions = directions @ whitening
    orthonormal: Tensor = torch.linalg.qr(directions).Q
    return orthonormal


class _Block:
    """Some rows of F, and theirs of a basis that turns to the leading eigenvectors of F Fᵀ."""

    def __init__(self, rows: Dense | Sparse, weights: Tensor | None) -> None:
        self._rows, self._weights = rows, weights
        self._basis = self._diagonal = torch.zeros(0)

    def step(self, directions: Tensor, whitening: Tensor | None) -> tuple[Tensor, Tensor]:
        """Its shares of the new basis's Gram matrix, and of Fᵀ times that basis."""
        if self._weights is not None:
            basis = self._rows.times(self._weights * directions)
            return basis.T @ basis, self._weights * self._rows.transposed_times(basis)
        basis = self._rows.times(directions)
        if whitening is None:
            self._diagonal = self._rows.squared_lengths()
        else:
            basis.addmm_(self._basis.mul_(self._diagonal), whitening, alpha=-1)
        self._basis = basis
        return basis.T @ basis, self._rows.transposed_times(basis)


def _spans(rows: int, columns: int) -> list[slice]:
    wanted = min(max(rows * columns // FEWEST_CELLS_A_BLOCK, 1), MOST_BLOCKS)
    # A power of two shares out evenly among most numbers of cores.
    count = 2 ** (wanted.bit_length() - 1)
    return [slice(*ends) for ends in pairwise(rows * n // count for n in range(count + 1))]


def _totals(
    threads: Executor, shares: Callable[..., tuple[Tensor, Tensor]], blocks: Iterable[object]
) -> tuple[Tensor, Tensor]:
    firsts, seconds = zip(*threads.map(shares, blocks), strict=True)
    return reduce(torch.add, firsts), reduce(torch.add, seconds)
