"""The leading directions of taste in all shards together, from the `svd` sub-models alone.

Set side by side, the shards' item vectors make a matrix F with F Fᵀ ≈ the Gram matrix of all the
data. Its leading eigenvectors are therefore nearly those that unsharded training would find.
"""

import numpy as np
import torch

from app.core.models.base import Shards, Weights
from app.core.rows import Indices

DIMENSIONS = 96
ITEM_DAMPING = 0.4
# Rarer items have too few interactions for a useful vector, and are left to the links.
MAX_ITEMS = 16_384
# The directions are sought in this many cells of F, the rows of the most popular items.
SEARCHED_CELLS = 3_200_000
MIN_SEARCHED_ITEMS = 1024
POWER_ITERATIONS = 2
NEGLIGIBLE_POWER = 1e-5
# The ridge penalty follows the data: it is a share of the eigenvalue at this rank.
RIDGE_RANK = 10
RIDGE = 0.3


def pool(ensemble: Shards, seed: int) -> Weights:
    """Eigenvectors and eigenvalues of C F Fᵀ C without its diagonal; C damps popular items.

    `items` holds the catalogue position of each row of `vectors`, and `power` descends. The
    diagonal only says that an item occurs with itself, and would pass for a taste.
    """
    items = np.sort(np.argsort(-ensemble.trained_counts, kind="stable")[:MAX_ITEMS])
    widths = [ensemble.item_vectors(shard).shape[1] for shard in ensemble.live_shards]
    searched = max(SEARCHED_CELLS // sum(widths), MIN_SEARCHED_ITEMS)
    head = items[np.argsort(-ensemble.trained_counts[items], kind="stable")[:searched]]
    head_rows = torch.cat([_rows(ensemble, shard, head) for shard in ensemble.live_shards], dim=1)
    directions = _leading_directions(head_rows.mul_(item_scale(ensemble, head)), seed)

    projected = torch.zeros(len(items), directions.shape[1])
    diagonal = torch.zeros(len(items), 1)
    for shard, part in zip(ensemble.live_shards, directions.split(widths), strict=True):
        rows = _rows(ensemble, shard, items)
        projected.addmm_(rows, part)
        diagonal += torch.linalg.vector_norm(rows, dim=1, keepdim=True).square()
    scale = item_scale(ensemble, items)
    factor, diagonal = projected.mul_(scale), diagonal * scale**2
    power, rotation = eigenrotation(factor.T @ factor, factor.T @ (diagonal * factor))
    return {"items": torch.from_numpy(items), "vectors": factor @ rotation, "power": power}


def item_scale(ensemble: Shards, items: Indices) -> torch.Tensor:
    """The diagonal of C, as a column."""
    return torch.from_numpy(ensemble.trained_counts[items] + 1)[:, None] ** -ITEM_DAMPING


def shrinkage(power: torch.Tensor) -> torch.Tensor:
    """What ridge regression leaves of each pooled dimension."""
    return power / (power + RIDGE * power[: RIDGE_RANK + 1][-1])


def _rows(ensemble: Shards, shard: int, items: Indices) -> torch.Tensor:
    """The shard's vectors of these items, and zeros for those that it has never seen."""
    local = torch.from_numpy(ensemble.local[shard, items])
    rows = ensemble.item_vectors(shard).index_select(0, local.clamp(min=0))
    return rows.mul_((local >= 0).float()[:, None])


def _leading_directions(rows: torch.Tensor, seed: int) -> torch.Tensor:
    """An orthonormal basis, columns × dimensions, of the leading right singular subspace."""
    generator = torch.Generator().manual_seed(seed)
    diagonal = torch.linalg.vector_norm(rows, dim=1, keepdim=True).square()
    start = torch.randn(rows.shape[1], min(DIMENSIONS, *rows.shape), generator=generator)
    basis: torch.Tensor = rows @ start
    for _ in range(POWER_ITERATIONS):
        basis = torch.linalg.qr(basis).Q
        basis = rows @ (rows.T @ basis) - diagonal * basis
    directions: torch.Tensor = torch.linalg.qr(rows.T @ torch.linalg.qr(basis).Q).Q
    return directions


def eigenrotation(gram: torch.Tensor, weighed: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From Fᵀ F and Fᵀ D F: the positive eigenvalues of F Fᵀ − D within the span of F.

    With them comes the matrix that takes F to their eigenvectors.
    """
    power, rotation = torch.linalg.eigh(gram.double())
    floor = NEGLIGIBLE_POWER * power[-1]
    kept = power > floor
    whitening = rotation[:, kept] / power[kept].sqrt()
    own = whitening.T @ weighed.double() @ whitening
    power, rotation = torch.linalg.eigh(power[kept].diag() - own)
    power, rotation = power.flip(0), rotation.flip(1)
    kept = power > floor
    return power[kept].float(), (whitening @ rotation[:, kept]).float()
