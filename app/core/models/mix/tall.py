"""The products of pooling, a block of rows a thread.

The blocks follow from the matrix's shape, and their shares are added in order, so the bits are the
same on any number of cores.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from app.core.compiled import FloatGrid, long_kernel, vector_helper
from app.core.events import Floats
from app.core.models.mix.strips import (
    Strip,
    Strips,
    add_squared_lengths,
    add_times,
    add_transposed_times,
)
from app.core.models.pooling import POWER_ITERATIONS, eigenrotation
from app.core.products import (
    add_product,
    add_transposed_product,
    aligned_zeros,
    padded,
    padded_width,
)

MOST_BLOCKS = 4
# A smaller block is multiplied sooner than it is handed to a thread.
FEWEST_CELLS_A_BLOCK = 200_000
# As a share of the strongest direction's power. Below it lies rounding.
WEAKEST_WHITENED = 1e-6
# They stay in the processor's cache through every product of a step.
_ROWS_AT_ONCE = 128
_NO_DIAGONAL = np.zeros(0, np.float32)

Span = tuple[int, int]


def leading_eigenpairs(
    strips: Sequence[Strip],
    scale: Floats,
    weights: Tensor | None,
    searched: int,
    dimensions: int,
    seed: int,
    threads: Executor,
) -> tuple[Floats, FloatGrid]:
    """Of F Fᵀ, as in `pooling`, sought in the first rows. The vectors end with a row of zeros.

    F has a row for each of `scale`, and is multiplied by it and by its columns' `weights`. With no
    weights, F Fᵀ loses its diagonal.
    """
    matrix = Strips.of(strips, len(scale))
    found = _leading_directions(matrix, scale[:searched], weights, seed, dimensions, threads)
    directions, rank = _weighed(found, weights), found.shape[1]
    factor = aligned_zeros(len(scale) + 1, directions.shape[1])
    project = partial(_project, matrix, scale, weights is None, directions, factor)
    spans = _spans(len(scale), rank)
    gram, weighed = _totals(threads, project, spans)
    power, rotation = eigenrotation(gram[:rank, :rank], weighed[:rank, :rank])
    list(threads.map(partial(_rotate, factor, padded(rotation.numpy())), *zip(*spans, strict=True)))
    return power.numpy(), np.ascontiguousarray(factor[:, : len(power)])


def _leading_directions(
    matrix: Strips,
    scale: Floats,
    weights: Tensor | None,
    seed: int,
    dimensions: int,
    threads: Executor,
) -> Tensor:
    """It whitens the basis, in a third of the time of a QR."""
    shape = len(scale), int(matrix.columns[-1])
    rank, generator = min(dimensions, *shape), torch.Generator().manual_seed(seed)
    directions, whitening = torch.randn(shape[1], rank, generator=generator), torch.zeros(0, rank)
    basis = aligned_zeros(len(scale), padded_width(rank))
    diagonal = np.zeros_like(scale) if weights is None else _NO_DIAGONAL
    for _ in range(1 + POWER_ITERATIONS):
        turned = _weighed(directions, weights), padded(whitening.numpy())
        step = partial(_step, matrix, scale, diagonal, *turned, basis)
        gram, back = _totals(threads, step, _spans(*shape))
        power, rotation = torch.linalg.eigh(gram[:rank, :rank].double())
        floor = max(float(power[-1]) * WEAKEST_WHITENED, torch.finfo(gram.dtype).tiny)
        whitening = (rotation * power.clamp(min=floor).rsqrt()).float()
        directions = torch.from_numpy(_weighed(back, weights))[:, :rank] @ whitening
    orthonormal: Tensor = torch.linalg.qr(directions).Q
    return orthonormal


def _weighed(directions: Tensor, weights: Tensor | None) -> FloatGrid:
    return padded((directions if weights is None else weights * directions).numpy())


def _spans(rows: int, columns: int) -> list[Span]:
    wanted = min(max(rows * columns // FEWEST_CELLS_A_BLOCK, 1), MOST_BLOCKS)
    # A power of two shares out evenly among most numbers of cores.
    count = 2 ** (wanted.bit_length() - 1)
    return list(pairwise(rows * n // count for n in range(count + 1)))


def _totals(
    threads: Executor, shares: Callable[..., tuple[FloatGrid, FloatGrid]], spans: Sequence[Span]
) -> list[Tensor]:
    each = zip(*threads.map(shares, *zip(*spans, strict=True)), strict=True)
    return [torch.tensor(reduce(np.add, own)) for own in each]


@vector_helper
def _scale_rows(cells: FloatGrid, scale: Floats, out: FloatGrid) -> None:
    for row in range(min(len(cells), len(scale), len(out))):
        for column in range(min(cells.shape[1], out.shape[1])):
            out[row, column] = scale[row] * cells[row, column]


@long_kernel
def _step(
    matrix: Strips,
    scale: Floats,
    diagonal: Floats,
    directions: FloatGrid,
    whitening: FloatGrid,
    basis: FloatGrid,
    start: int,
    stop: int,
) -> tuple[FloatGrid, FloatGrid]:
    """Turns these rows of the basis towards the leading eigenvectors.

    Returns their shares of its Gram matrix, and of Fᵀ times it. The first step, which has no
    whitening, fills in the diagonal if there is one.
    """
    width = basis.shape[1]
    gram, back = np.zeros((width, width), np.float32), np.zeros_like(directions)
    for first in range(start, stop, _ROWS_AT_ONCE):
        span = slice(first, min(first + _ROWS_AT_ONCE, stop))
        own, scaled = basis[span], np.zeros_like(basis[span])
        add_times(matrix, first, directions, scaled)
        if len(diagonal) and len(whitening):
            _scale_rows(own, -diagonal[span] * scale[span], own)
            add_product(own, whitening, scaled)
        elif len(diagonal):
            add_squared_lengths(matrix, first, diagonal[span])
        _scale_rows(scaled, scale[span], own)
        add_transposed_product(own, own, gram)
        _scale_rows(own, scale[span], scaled)
        add_transposed_times(matrix, first, scaled, back)
    return gram, back


@long_kernel
def _project(
    matrix: Strips,
    scale: Floats,
    has_diagonal: bool,
    directions: FloatGrid,
    factor: FloatGrid,
    start: int,
    stop: int,
) -> tuple[FloatGrid, FloatGrid]:
    """Fills these rows of zeros. Returns their shares of the two matrices of `eigenrotation`."""
    width = factor.shape[1]
    gram, weighed = np.zeros((width, width), np.float32), np.zeros((width, width), np.float32)
    for first in range(start, stop, _ROWS_AT_ONCE):
        span = slice(first, min(first + _ROWS_AT_ONCE, stop))
        own = factor[span]
        add_times(matrix, first, directions, own)
        _scale_rows(own, scale[span], own)
        add_transposed_product(own, own, gram)
        if has_diagonal:
            squares, scaled = np.zeros(len(own), np.float32), np.empty_like(own)
            add_squared_lengths(matrix, first, squares)
            _scale_rows(own, squares * scale[span] * scale[span], scaled)
            add_transposed_product(own, scaled, weighed)
    return gram, weighed


@long_kernel
def _rotate(factor: FloatGrid, rotation: FloatGrid, start: int, stop: int) -> None:
    """The result takes the place of the first columns."""
    for first in range(start, stop, _ROWS_AT_ONCE):
        own = factor[first : min(first + _ROWS_AT_ONCE, stop)]
        turned = np.zeros((len(own), rotation.shape[1]), np.float32)
        add_product(own, rotation, turned)
        _scale_rows(turned, np.ones(len(own), np.float32), own)
