"""The logistic combiner of `mix`: the parts pick a shortlist, and their features order it."""

from dataclasses import replace

import numpy as np
import torch

from app.core.combine.base import Probes, ProfileScorer
from app.core.combine.evidence import SEEN, squashed
from app.core.combine.mix_examples import Example, examples_of
from app.core.combine.regression import fit_coefficients
from app.core.ensemble import Ensemble
from app.core.events import Floats
from app.core.models.base import Weights
from app.core.models.mix import PARTS, transitions
from app.core.models.mix.pair_table import table_in
from app.core.models.mix.part import TINY, Earlier, Feature, Situation
from app.core.models.mix.timeline import PAUSE
from app.core.models.mix.trend import now_in, wanted_now
from app.core.profile import Profile, profile_of
from app.core.recipe import Recipe
from app.core.rows import Indices
from app.core.selection import best_columns

SHORTLISTS = (200, 100, 200)
# The latest seen items join the shortlist when they may be listed.
SEEN_PLACES = 30
# Only decides among items that nothing else speaks for.
POPULARITY_RETRIEVAL_WEIGHT = 1e-3
# For each situation.
PRIOR_STRENGTHS = (5.0, 1.5, 5.0)
# With fewer repeats among the examples, a seen item is ranked like any other.
FEWEST_REPEATS = 10
# In log-odds, for the item that is most like a dislike. It is not learned: people go on to meet
# items like those that they disliked, so the data would speak for them.
DISLIKE_PENALTY = 3.0
STRONGEST_RATIO = 20

POPULARITY = (Feature("log popularity", (0, 0.1, 0.55), relative=False),)
REPEATS = tuple(
    Feature(name, (0, 0, 0), relative=False)
    for name in ("seen", "seen last", "seen lately", "log repeats")
)
REPEAT_RATES = np.array([[0], [1 / 0.7], [1 / 3]], np.float32)


class Mixing:
    def fit(
        self, ensemble: Ensemble, probes: Probes, recipe: Recipe, earlier: Earlier | None
    ) -> Weights:
        if not ensemble.item_ids:
            return {}
        merged: Weights = {}
        for part in PARTS.values():
            merged |= part.merge(ensemble, recipe, earlier)
        mixer = _Mixer(ensemble, merged, fitting=True)
        examples = examples_of(probes.rows, ensemble, recipe, now_in(merged))
        fitted = [_fit(mixer, situation, examples[situation]) for situation in Situation]
        return merged | {"coefficients": torch.stack(fitted)}

    def scorer(self, ensemble: Ensemble, weights: Weights, recipe: Recipe) -> ProfileScorer:
        if not weights:
            return lambda profile, shard, include_seen: np.zeros(0, np.float32)
        mixer, now = _Mixer(ensemble, weights, fitting=False), now_in(weights)
        coefficients = weights["coefficients"].numpy()[..., None]
        knows_order = table_in(weights, transitions.NAME) is not None
        for_strangers = wanted_now(weights)
        if for_strangers is None:
            for_strangers = ensemble.popularity

        def score(profile: Profile, shard: int, include_seen: bool) -> Floats:
            """Between 0 and 1 on the shortlist. The rest follow, from 0 down, by retrieval."""
            penalty = mixer.likeness_to_dislikes(profile) if len(profile.disliked) else None
            if not len(profile.items):
                return for_strangers if penalty is None else for_strangers - penalty
            if profile.anonymous and not knows_order:
                # Where no stored history has an order, a given one is not taken to have one either.
                profile = replace(profile, places=0 * profile.places, ordered=False)
            situation = _situation(profile, now)
            scores, items, features = mixer.shortlist(profile, situation, include_seen, penalty)
            logits = np.add.reduce(coefficients[situation, int(include_seen)] * features)
            if penalty is not None:
                logits -= DISLIKE_PENALTY * penalty[items]
            scores[items] = SEEN
            scores -= max(scores.max(), 0)
            if len(items):
                scores[items] = squashed(logits)
            return scores

        return score


def _situation(profile: Profile, now: int | None) -> Situation:
    if now is not None and profile.last_dated is not None and now - profile.last_dated >= PAUSE:
        return Situation.RETURNING
    return Situation.IN_A_VISIT if profile.ordered else Situation.UNORDERED


class _Mixer:
    def __init__(self, ensemble: Ensemble, merged: Weights, fitting: bool) -> None:
        signals = {name: part.signal(ensemble, merged, fitting) for name, part in PARTS.items()}
        self._signals = {name: signal for name, signal in signals.items() if signal}
        learned = [feature for name in self._signals for feature in PARTS[name].features]
        features = [*learned, *POPULARITY, *REPEATS]
        self.priors = torch.tensor([feature.priors for feature in features]).T.float()
        self._relative = np.array([[feature.relative] for feature in features])
        self._lowest = np.where(self._relative, -1, -STRONGEST_RATIO).astype(np.float32)
        self._logged = np.flatnonzero([feature.floor is not None for feature in features])
        self._floors = np.array([[f.floor] for f in features if f.floor], np.float32).reshape(-1, 1)
        self._log_counts = np.log1p(ensemble.trained_counts).astype(np.float32)
        self._tie_break = POPULARITY_RETRIEVAL_WEIGHT * self._log_counts / self._log_counts.max()

    def shortlist(
        self, profile: Profile, situation: Situation, include_seen: bool, penalty: Floats | None
    ) -> tuple[Floats, Indices, Floats]:
        """The retrieval over the catalogue, the shortlist's items, and features × places."""
        retrieval = self._tie_break.copy() if penalty is None else self._tie_break - penalty
        readings = [signal.read(profile, situation, retrieval) for signal in self._signals.values()]
        unseen = retrieval.copy()
        unseen[profile.seen] = SEEN
        items = best_columns(unseen[None], SHORTLISTS[situation])[0]
        items = items[unseen[items] > SEEN]
        new = len(items)
        if include_seen:
            latest = profile.places.argsort(kind="stable")[:SEEN_PLACES]
            items = np.concatenate([items, profile.items[latest]])
        place_of = np.full(len(retrieval), len(items))
        place_of[items] = np.arange(len(items))

        own = np.zeros((len(POPULARITY) + len(REPEATS), len(items)), np.float32)
        features = np.concatenate([*(describe(items, place_of) for describe in readings), own])
        best = features[:, :new].max(axis=1, keepdims=True, initial=0)
        features *= np.where(self._relative, (best > TINY) / np.maximum(best, TINY), 1)
        np.minimum(features, STRONGEST_RATIO, out=features)
        np.maximum(features, self._lowest, out=features)
        features[self._logged] = np.log(np.maximum(features[self._logged], 0) + self._floors)
        features[-len(own)] = self._log_counts[items]
        if include_seen:
            features[-len(REPEATS) : -1, new:] = np.exp(-REPEAT_RATES * profile.places[latest])
            features[-1, new:] = np.log(profile.repeats[latest])
        return retrieval, items, features

    def likeness_to_dislikes(self, profile: Profile) -> Floats:
        """Over the catalogue, from 0 to about 1: what the dislikes would retrieve as likes."""
        dislikes = profile_of(profile.disliked, None, profile.dislike_weights)
        likeness = np.zeros_like(self._tie_break)
        for signal in self._signals.values():
            signal.read(dislikes, Situation.UNORDERED, likeness)
        likeness[profile.disliked] = 0
        strength = np.sqrt(profile.dislike_weights.max())
        scaled: Floats = likeness.clip(min=0) * (strength / max(likeness.max(), 1))
        return scaled


def _fit(mixer: _Mixer, situation: Situation, examples: list[Example]) -> torch.Tensor:
    """2 × features: the coefficients without seen items, and with them."""
    prior, places = mixer.priors[situation], SHORTLISTS[situation]
    repeats = sum(example.repeats for example in examples) >= FEWEST_REPEATS
    places += SEEN_PLACES * repeats
    features = np.zeros((len(examples), len(prior), places), np.float32)
    votes, available = np.zeros((2, len(examples), places), np.float32)
    for row, (profile, wanted, weights, _) in enumerate(examples):
        _, items, described = mixer.shortlist(profile, situation, repeats, None)
        features[row, :, : len(items)], available[row, : len(items)] = described, 1
        votes[row, : len(items)] = (items[:, None] == wanted) @ weights

    def fitted(allowed: Floats) -> torch.Tensor:
        found = (votes * allowed).any(axis=1)
        if not found.any():
            return prior
        return fit_coefficients(
            torch.from_numpy(features[found]),
            torch.from_numpy((votes * allowed)[found]),
            torch.from_numpy(allowed[found] > 0),
            prior,
            PRIOR_STRENGTHS[situation],
        )

    unseen = fitted(available * (features[:, -len(REPEATS)] == 0))
    return torch.stack([unseen, fitted(available) if repeats else unseen])
