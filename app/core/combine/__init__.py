"""Stage III: how the sub-models' scores become one score."""

from app.core.alignment import aligned
from app.core.combine.attention import Attention
from app.core.combine.base import Combiner, Probes, ProfileScorer
from app.core.combine.logistic import Logistic
from app.core.combine.mean import Mean
from app.core.combine.over_pairs import OverPairs
from app.core.ensemble import Ensemble
from app.core.models.base import Weights
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows
from app.core.threads import one_thread

COMBINERS: dict[str, Combiner] = {
    "logistic": OverPairs(Logistic()),
    "attention": OverPairs(Attention()),
    "mean": OverPairs(Mean()),
}
# By model and combiner: those that add the sub-models up before they score.
SUMMING: dict[tuple[str, str], Combiner] = {
    ("svd", "logistic"): OverPairs(Logistic(pooled=True)),
}


def fit_combiner(
    ensemble: Ensemble,
    probes: Rows,
    probe_shards: Indices,
    recipe: Recipe,
) -> Weights:
    """Fit on the probe users' full histories; `probe_shards` is parallel to `probes.user_ids`."""
    one_thread()
    return aligned(_combiner(recipe).fit(ensemble, Probes(probes, probe_shards), recipe))


def make_scorer(ensemble: Ensemble, weights: Weights, recipe: Recipe) -> ProfileScorer:
    return _combiner(recipe).scorer(ensemble, aligned(weights), recipe)


def _combiner(recipe: Recipe) -> Combiner:
    return SUMMING.get((recipe.model, recipe.combiner), COMBINERS[recipe.combiner])
