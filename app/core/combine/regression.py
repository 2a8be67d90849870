"""Multinomial logistic regression: which item of a shortlist did the user choose?"""

from collections.abc import Callable

import torch

PRIOR_STRENGTH = 3.0
NEWTON_STEPS = 7
MOST_HALVINGS = 8


def fit_coefficients(
    features: torch.Tensor,
    chosen: torch.Tensor,
    available: torch.Tensor,
    prior: torch.Tensor,
    strength: float | torch.Tensor = PRIOR_STRENGTH,
    tolerance: float | None = None,
) -> torch.Tensor:
    """Maximise Σ chosen · log softmax(w · features) − strength ‖w − prior‖² / 2.

    `features` is users × features × places. `chosen` and `available` are users × places, and each
    user has an available place. The softmax runs over a user's available places, so it needs no
    intercept for how active the user is. `strength` may have a value for each feature.

    With a `tolerance` it works in single precision, stops at a step that small, and halves any
    other until it gains. Among many like features, whole steps can swing back and forth for ever.
    """
    precision = torch.float64 if tolerance is None else torch.float32
    features, chosen, prior = (part.to(precision) for part in (features, chosen, prior))
    totals = chosen.sum(dim=1, keepdim=True)
    flat = features.transpose(0, 1).flatten(1)
    penalty = strength * torch.eye(len(prior), dtype=precision)
    coefficients = prior.clone()

    def objective(at: torch.Tensor) -> torch.Tensor:
        logits = (at @ flat).view_as(chosen).masked_fill(~available, -torch.inf)
        likelihood = (chosen * logits.log_softmax(dim=1).masked_fill(~available, 0)).sum()
        return likelihood - (at - prior) @ penalty @ (at - prior) / 2

    for _ in range(NEWTON_STEPS):
        logits = (coefficients @ flat).view_as(chosen).masked_fill(~available, -torch.inf)
        shares = logits.softmax(dim=1)
        expected = (shares * totals).flatten()
        means = (features * shares[:, None]).sum(dim=2)
        gradient = flat @ (chosen.flatten() - expected) - penalty @ (coefficients - prior)
        curvature = (flat * expected) @ flat.T - (means * totals).T @ means + penalty
        step = torch.linalg.solve(curvature, gradient)
        # A full Newton step can overshoot while far from the optimum.
        step /= step.abs().max().clamp(min=1)
        if tolerance is None:
            coefficients += step
        elif step.abs().max() < tolerance:
            coefficients += step
            break
        else:
            coefficients = _uphill(objective, coefficients, step)
    return coefficients.float()


def _uphill(
    objective: Callable[[torch.Tensor], torch.Tensor], start: torch.Tensor, step: torch.Tensor
) -> torch.Tensor:
    height = objective(start)
    tried = (start + step / 2**halvings for halvings in range(MOST_HALVINGS + 1))
    return next((point for point in tried if objective(point) > height), start)
