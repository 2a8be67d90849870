"""Fitting the logistic combiner of `mix`. Each probe is ranked as if its answers were unknown."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple, Self

import numpy as np
import torch

from app.core.arrays import Arrays
from app.core.combine.mix_examples import Example, examples_of
from app.core.combine.mixer import REPEATS, SEEN_PLACES, Mixer, Order
from app.core.combine.regression import fit_coefficients
from app.core.events import Floats
from app.core.models.mix import PARTS
from app.core.models.mix.index.shard import Shard
from app.core.models.mix.merging import MOST_THREADS, Merged
from app.core.models.mix.pair_sums import PairSums
from app.core.models.mix.part import Counted, Situation
from app.core.models.mix.reader import Answers, OwnPairs, Reader
from app.core.models.mix.timeline import Timeline
from app.core.models.mix.trend import now_in
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows
from app.core.threads import computing, one_thread

# For each situation. A return is judged by a trend that has seen its day, so it teaches less.
PRIOR_STRENGTHS = (12.0, 1.5, 50.0)
# Divided by the number of examples, a least strength. A weak prior would overfit a few.
STRENGTHS_FOR_ONE_EXAMPLE = (0, 500, 0)
# With no order, the first half of a shortlist teaches as much as all of it.
FITTED_PLACES = (100, 100, 200)
# After a Newton step this small, the error is about its square.
TOLERANCE = 0.05
# With fewer repeats among the examples, a seen item is ranked like any other.
FEWEST_REPEATS = 10


class Sample(NamedTuple):
    """The probes, as far as they can be prepared with no index."""

    counted: Counted | None
    shard_of: dict[str, int]

    @classmethod
    def of(cls, probes: Rows, probe_shards: Indices, recipe: Recipe) -> Self:
        """`probe_shards` is parallel to `probes.user_ids`."""
        liked, counted = probes.liked(recipe), None
        if liked.interactions:
            events = Timeline.of(liked, recipe)
            counted = Counted(events, events.held_out(np.arange(len(liked.user_ids))))
        return cls(counted, dict(zip(probes.user_ids, probe_shards.tolist(), strict=True)))


def fit_mixing(merged: Merged, sample: Sample, recipe: Recipe, cores: int = 1) -> Arrays:
    """The combiner's file."""
    one_thread()
    index, (counted, shard_of) = merged.index, sample
    if not len(index):
        return index.root()
    reader = Reader(index, recipe)
    if counted is None:
        priors = Mixer(reader, None).priors
        return index.root() | {"coefficients": torch.stack([priors] * 2, 1).numpy()}
    positions = index.numbering.find(counted.events.rows.item_keys)
    homes = [merged.shards[shard_of[user_id]] for user_id in counted.events.rows.user_ids]
    with computing(min(cores, MOST_THREADS)) as threads:
        counting = threads.submit(_own_pairs, counted, positions, homes)
        mixer, examples = Mixer(reader, counted), examples_of(counted, positions, now_in(index))
        own = counting.result()
        fitted = [_fit(mixer, threads, kind, examples[kind], own) for kind in Situation]
    return index.root() | {"coefficients": torch.stack(fitted).numpy()}


def _own_pairs(
    probes: Counted, positions: Indices, homes: Sequence[Shard]
) -> list[dict[str, OwnPairs]]:
    """For each probe, by table. It has added only to those that its shard keeps."""
    own: list[dict[str, OwnPairs]] = [{} for _ in homes]
    for part in PARTS.values():
        if isinstance(part, PairSums) and any(home.has_table(part.name) for home in homes):
            for user, pairs in enumerate(part.own_pairs(probes, positions)):
                if homes[user].has_table(part.name):
                    own[user][part.name] = pairs
    return own


def _fit(
    mixer: Mixer,
    threads: Executor,
    situation: Situation,
    examples: list[Example],
    own: Sequence[dict[str, OwnPairs]],
) -> torch.Tensor:
    """2 × features: the coefficients without seen items, and with them."""
    prior, places = mixer.priors[situation], FITTED_PLACES[situation]
    repeats = sum(example.repeats for example in examples) >= FEWEST_REPEATS
    places += SEEN_PLACES * repeats
    features = np.zeros((len(examples), len(prior), places), np.float32)
    votes, available = np.zeros((2, len(examples), places), np.float32)
    kind = situation, FITTED_PLACES[situation], repeats
    orders = [Order(e.profile, *kind, without=Answers(own[e.user], e.unmet)) for e in examples]
    for row, (items, described, *_) in enumerate(mixer.shortlists(orders, threads)):
        features[row, :, : len(items)], available[row, : len(items)] = described, 1
        votes[row, : len(items)] = (items[:, None] == examples[row].wanted) @ examples[row].votes

    def fitted(allowed: Floats) -> torch.Tensor:
        found = (votes * allowed).any(axis=1)
        if not found.any():
            return prior
        return fit_coefficients(
            torch.from_numpy(features[found]),
            torch.from_numpy((votes * allowed)[found]),
            torch.from_numpy(allowed[found] > 0),
            prior,
            _strengths(situation, len(prior), int(found.sum())),
            TOLERANCE,
        )

    unseen = fitted(available * (features[:, -len(REPEATS)] == 0))
    return torch.stack([unseen, fitted(available) if repeats else unseen])


def _strengths(situation: Situation, features: int, examples: int) -> torch.Tensor:
    """Of each feature's prior. The repeats have no known values to stay near."""
    strengths = torch.full((features,), PRIOR_STRENGTHS[situation])
    strengths[: -len(REPEATS)].clamp_(min=STRENGTHS_FOR_ONE_EXAMPLE[situation] / examples)
    return strengths
