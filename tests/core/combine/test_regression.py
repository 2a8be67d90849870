import pytest
import torch

from app.core.combine.regression import fit_coefficients

PRIOR = torch.tensor([0.3, 0.3])


def test_the_fit_recovers_the_coefficients_behind_the_choices():
    features = torch.randn(2000, 2, 30, generator=torch.Generator().manual_seed(0))
    available = torch.arange(30).expand(2000, 30) < 20
    truth = torch.tensor([2.0, -1.0])
    chosen = (truth @ features).masked_fill(~available, -torch.inf).softmax(dim=1)
    fitted = fit_coefficients(features, chosen, available, PRIOR)
    torch.testing.assert_close(fitted, truth, atol=0.03, rtol=0)


def test_without_a_choice_the_prior_stands():
    features, available = torch.arange(24.0).view(3, 2, 4), torch.ones(3, 4, dtype=torch.bool)
    assert torch.equal(fit_coefficients(features, torch.zeros(3, 4), available, PRIOR), PRIOR)


def test_the_fit_settles_among_many_like_features():
    """One place in a hundred has them all, and half of the users choose it."""
    features = torch.zeros(30, 16, 100)
    features[:, :, 0] = 3
    chosen, available = torch.zeros(30, 100), torch.ones(30, 100, dtype=torch.bool)
    chosen[:15, 0] = chosen[15:, 1] = 1
    fitted = fit_coefficients(features, chosen, available, torch.full((16,), 0.3), 1.5, 0.001)
    assert (fitted @ features).softmax(dim=1)[0, 0].item() == pytest.approx(0.5, abs=0.01)


def test_each_feature_may_have_its_own_strength():
    features = torch.randn(200, 2, 30, generator=torch.Generator().manual_seed(0))
    chosen = (torch.tensor([1.0, 1.0]) @ features).softmax(dim=1)
    available, strengths = torch.ones(200, 30, dtype=torch.bool), torch.tensor([1e6, 0.01])
    fitted = fit_coefficients(features, chosen, available, PRIOR, strengths, 0.001)
    torch.testing.assert_close(fitted, torch.tensor([0.3, 1.0]), atol=0.1, rtol=0)
