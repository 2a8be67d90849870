"""Entropic optimal transport, solved in the log domain."""

from typing import NamedTuple

import torch

# Terms this far below the largest cannot change a sum, and exp is many times slower on them.
NEGLIGIBLE_LOG = -60.0


class Transport(NamedTuple):
    log_plan: torch.Tensor
    potential: torch.Tensor


def sinkhorn(
    cost: torch.Tensor,
    mass: torch.Tensor,
    epsilon: float,
    steps: int,
    tolerance: float = 0.0,
    potential: torch.Tensor | None = None,
    shares: torch.Tensor | None = None,
) -> Transport:
    """Minimise Σ w c + ε Σ w (log w − 1) over plans w from N users to k shards.

    `cost` is k × N. `mass` has N positive entries that sum to 1. Returns log w (k × N) and the
    shards' potential f (k), which warm-starts a later call through `potential`. `shares` (k) sum
    to 1, and are equal unless given.

    The users' marginals hold after every step. The solver stops once each shard's mass is within
    the relative `tolerance` of its share, or after `steps` steps.
    """
    shards = len(cost)
    log_kernel = cost / -epsilon
    log_mass = mass.log()
    log_share = -torch.tensor(shards, dtype=cost.dtype).log() if shares is None else shares.log()
    # f and g are kept divided by ε.
    f = cost.new_zeros(shards) if potential is None else potential / epsilon
    g = log_mass - _logsumexp(log_kernel + f[:, None], dim=0)
    for _ in range(steps):
        updated = log_share - _logsumexp(log_kernel + g, dim=1)
        if (updated - f).abs().max() <= tolerance:
            break
        f = updated
        g = log_mass - _logsumexp(log_kernel + f[:, None], dim=0)
    return Transport(log_kernel.add_(f[:, None]).add_(g), f * epsilon)


def _logsumexp(scratch: torch.Tensor, dim: int) -> torch.Tensor:
    """Like `torch.logsumexp`, but overwrites its input."""
    peak = scratch.amax(dim, keepdim=True)
    total = scratch.sub_(peak).clamp_(min=NEGLIGIBLE_LOG).exp_().sum(dim)
    return total.log_() + peak.squeeze(dim)
