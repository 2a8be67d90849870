"""What every part of `mix` provides: a sum over a shard's users, its merge, and its features."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from app.core.events import Floats
from app.core.models.base import Shards, Weights
from app.core.models.mix.timeline import Timeline
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices

TINY = 1e-12
# Far smaller numbers are subnormal, and many times slower to multiply.
LEAST_EXPONENT = -20


class Situation(IntEnum):
    """Each has coefficients of its own."""

    UNORDERED = 0
    IN_A_VISIT = 1
    RETURNING = 2


class Feature(NamedTuple):
    name: str
    # For each situation: where the fit starts, and what a small sample stays near.
    priors: tuple[float, float, float]
    # Whether it is divided by its best value on the shortlist.
    relative: bool = True
    # If given, it enters as log(value + floor).
    floor: float | None = None


@dataclass(frozen=True)
class Counted:
    """One shard's events: all of them, and those that no probe holds out."""

    everything: Timeline
    trained: Timeline


class Earlier(NamedTuple):
    """Another release of the same recipe, and its merged weights. It only saves work."""

    shards: Shards
    merged: Weights


# The shortlist's items, and each catalogue item's place on it or else its length -> one row for
# each feature, with one value for each place.
Describe = Callable[[Indices, Indices], Floats]


class Signal(Protocol):
    def read(self, profile: Profile, situation: Situation, retrieval: Floats) -> Describe:
        """Add to `retrieval`, over the catalogue, whatever speaks for an item in this profile."""


class Part(Protocol):
    """Its tensors' names start with its own."""

    @property
    def features(self) -> tuple[Feature, ...]: ...

    def count(self, shard: Counted, recipe: Recipe) -> Weights: ...

    def merge(self, shards: Shards, recipe: Recipe, earlier: Earlier | None) -> Weights: ...

    def signal(self, shards: Shards, merged: Weights, fitting: bool) -> Signal | None:
        """None if the data gave it nothing. While `fitting`, it must not know held-out events."""


def recency(profile: Profile, chosen: Indices | slice, rates: Floats) -> Floats:
    """Rates × chosen items: their weights, which fade by e every 1 / rate places from the end."""
    exponents = np.maximum(-rates[:, None] * profile.places[chosen], LEAST_EXPONENT)
    faded: Floats = np.exp(exponents) * profile.weights[chosen]
    return faded
