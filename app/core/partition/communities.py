"""Points at which users lie close if a walk over shared items leads from one to the other.

These are the walk's slowest directions. Each community, however large or small its taste, has one
of them, whereas the leading singular vectors would all go to the largest communities.
"""

import torch
from torch.nn.functional import normalize

from app.core.models.matrix import Matrix
from app.core.partition.sketch import Sketch

SAMPLED_ENTRIES_A_DIMENSION = 80_000
MOST_SAMPLED_ENTRIES = 3_000_000
MOST_SAMPLED_USERS = 150_000
ROUNDS = 8
STEPS_A_ROUND = 4
# Added to each user's shared items, so that a few users on their own count as no community.
LEAK = 0.05
# A lower one would let the strongest direction drown the others in rounding errors.
LOWEST_BOUND = 0.3
USERS_A_BLOCK = 50_000


def embed_communities(sketch: Sketch, dimensions: int, generator: torch.Generator) -> torch.Tensor:
    """One unit vector a user, or zeros for one who shares no item with the sample."""
    entries = min(SAMPLED_ENTRIES_A_DIMENSION * dimensions, MOST_SAMPLED_ENTRIES)
    sample = sketch.matrix(sketch.sample(entries, MOST_SAMPLED_USERS, generator))
    basis = _item_vectors(sample, dimensions, generator)
    points = torch.empty(len(sketch.user_ids), basis.shape[1])
    for start in range(0, len(points), USERS_A_BLOCK):
        block = slice(start, start + USERS_A_BLOCK)
        points[block] = normalize(sketch.matrix(block) @ basis, dim=1)
    return points


def _item_vectors(sample: Matrix, dimensions: int, generator: torch.Generator) -> torch.Tensor:
    """The mean of each item's users."""
    users = _slowest_directions(_shared_columns(sample), dimensions, generator)
    return (sample.transposed @ users).div_(sample.transposed.lengths[:, None].clamp(min=1))


def _shared_columns(sample: Matrix) -> Matrix:
    shared = torch.bincount(sample.indices, minlength=sample.width) > 1
    kept = shared[sample.indices]
    lengths = torch.bincount(sample.row_of_entry[kept], minlength=sample.height)
    columns = (shared.cumsum(0) - 1)[sample.indices[kept]]
    return Matrix.from_lengths(lengths.numpy(), columns.numpy(), int(shared.sum()))


def _slowest_directions(links: Matrix, count: int, generator: torch.Generator) -> torch.Tensor:
    """Subspace iteration on the walk from a user to another user of one of their items."""
    to_each_other = 1 / (links.transposed.lengths[:, None] - 1.0)
    to_self = links @ to_each_other
    scale = (links.lengths[:, None] + LEAK) ** -0.5

    def walk(vectors: torch.Tensor) -> torch.Tensor:
        scaled = scale * vectors
        arrived = links @ (links.transposed @ scaled).mul_(to_each_other)
        return arrived.addcmul_(to_self, scaled, value=-1).mul_(scale)

    vectors = torch.randn(links.height, min(count, links.height), generator=generator)
    for _ in range(ROUNDS):
        # Chebyshev's recurrence damps all that fades faster than the weakest of the vectors.
        before, vectors = vectors, walk(vectors)
        weakest = ((before * vectors).sum(0) / before.square().sum(0)).min().item()
        bound = max(weakest, LOWEST_BOUND)
        vectors /= bound
        for _ in range(STEPS_A_ROUND - 1):
            before, vectors = vectors, walk(vectors).mul_(2 / bound).sub_(before)
        vectors = torch.linalg.qr(vectors).Q.contiguous()
    return scale * vectors
