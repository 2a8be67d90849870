"""The first of two levels: OBC into the groups of shards, each with mass in proportion.

It transports cells of like users, not single users. That problem is small enough to solve to the
end, and only a finished plan keeps a community together: an unfinished one scatters the rest.
"""

from math import ceil

import numpy as np
import torch

from app.core.groups import groups_of
from app.core.partition.centroids import squared_distances, user_mass
from app.core.partition.communities import embed_communities
from app.core.partition.obc import SAMPLED_USERS_PER_SHARD, fit_centroids, transport
from app.core.partition.rounding import round_plan
from app.core.partition.sketch import Sketch
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.threads import one_thread

CELLS_A_GROUP = 6
CANDIDATES_A_CELL = 8
STEPS_PER_ROUND = 300
FINAL_STEPS = 3_000
USERS_A_BLOCK = 50_000


def group_users(sketch: Sketch, recipe: Recipe) -> Indices:
    """The group of each of `sketch.user_ids`, as a position in `groups_of(recipe.shards)`."""
    if not sketch.user_ids:
        return np.zeros(0, np.int64)
    one_thread()
    sizes = np.array([len(group) for group in groups_of(recipe.shards)])
    shares = torch.from_numpy(sizes / recipe.shards).float()
    generator = torch.Generator().manual_seed(recipe.seed)
    points = embed_communities(sketch, len(sizes), generator)
    mass = user_mass(sketch.lengths, recipe.mass)
    weights = torch.from_numpy(mass).float()

    cell_of = _cells(points, weights, len(sizes), generator)
    cell_mass = torch.bincount(cell_of, weights)
    sums = torch.zeros(len(cell_mass), points.shape[1])
    cells = sums.index_add_(0, cell_of, points.mul_(weights[:, None])) / cell_mass[:, None]
    centroids = cells[torch.arange(len(sizes)) % len(cells)]
    centroids, potential = fit_centroids(centroids, cells, cell_mass, STEPS_PER_ROUND, shares)
    plan = transport(centroids, cells, cell_mass, FINAL_STEPS, potential, shares)
    return _deal(plan.log_plan.log_softmax(0), cell_of.numpy(), mass, sizes)


def _cells(
    points: torch.Tensor, weights: torch.Tensor, groups: int, generator: torch.Generator
) -> torch.Tensor:
    """Each user's nearest landmark, numbered without gaps."""
    sampled = torch.randperm(len(points), generator=generator)[: SAMPLED_USERS_PER_SHARD * groups]
    landmarks = _landmarks(points[sampled], weights[sampled], CELLS_A_GROUP * groups, generator)
    nearest = [
        squared_distances(block, landmarks).argmin(1) for block in points.split(USERS_A_BLOCK)
    ]
    cell_of: torch.Tensor = torch.cat(nearest).unique(return_inverse=True)[1]
    return cell_of


def _landmarks(
    points: torch.Tensor, weights: torch.Tensor, count: int, generator: torch.Generator
) -> torch.Tensor:
    """Greedy k-means++, which leaves no community without one."""
    nearest = torch.full((len(points),), 4.0)
    chosen = []
    for _ in range(count):
        odds = weights * (nearest + 1e-6)
        candidates = torch.multinomial(odds, CANDIDATES_A_CELL, True, generator=generator)
        with_each = squared_distances(points[candidates], points).minimum(nearest)
        best = (with_each @ weights).argmin()
        nearest = with_each[best]
        chosen.append(points[candidates[best]])
    return torch.stack(chosen)


def _deal(log_shares: torch.Tensor, cell_of: Indices, mass: Indices, sizes: Indices) -> Indices:
    """Cut each cell into the shares that its column gives the groups, then even out the cuts."""
    group_of = np.zeros(len(mass), np.int64)
    for cell, shares in enumerate(log_shares.T.exp().numpy()):
        members = np.flatnonzero(cell_of == cell)
        middles = (mass[members].cumsum() - mass[members] / 2) / mass[members].sum()
        group_of[members] = shares.cumsum()[:-1].searchsorted(middles)
    # Every block gets the same mix of groups and of light and heavy users.
    order = np.lexsort((mass, group_of))
    blocks = ceil(len(mass) / USERS_A_BLOCK)
    for block in (order[first::blocks] for first in range(blocks)):
        preferences = log_shares.numpy()[:, cell_of[block]]
        preferences[group_of[block], np.arange(len(block))] = 1
        group_of[block] = round_plan(preferences, mass[block], sizes)
    return group_of
