"""What OBC and BKM share, so that they differ only in how they assign users to centroids."""

import numpy as np
import torch

from app.core.recipe import MassName
from app.core.rows import Indices


def user_mass(lengths: Indices, mass: MassName) -> Indices:
    return lengths if mass == "interactions" else np.ones(len(lengths), np.int64)


def squared_distances(centroids: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """k × N, from k centroids and N points."""
    distances = torch.addmm(points.square().sum(1), centroids, points.T, alpha=-2)
    return distances.add_(centroids.square().sum(1, keepdim=True)).clamp_(min=0)


def initial_centroids(points: torch.Tensor, count: int, generator: torch.Generator) -> torch.Tensor:
    """Random users. Seeding by distance would favour outliers, which cannot fill a shard."""
    order = torch.randperm(len(points), generator=generator)
    return points[order[torch.arange(count) % len(points)]]
