"""What every part of `mix` provides: a sum over a shard's users, and features from the index."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

import numpy as np

from app.core.arrays import Arrays
from app.core.compiled import FloatGrid, helper, kernel
from app.core.events import Floats
from app.core.items import Mask
from app.core.models.mix.reader import Answers, Reader
from app.core.models.mix.retrieval import Retrieval
from app.core.models.mix.timeline import Timeline
from app.core.profile import Profile
from app.core.recipe import Recipe
from app.core.rows import Indices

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
    """Some users' events, and which of them the probes among those users hold out."""

    events: Timeline
    held_out: Mask


class History(NamedTuple):
    """A profile's liked items, as kernels take them."""

    items: Indices
    weights: Floats
    places: Floats


class Histories(NamedTuple):
    """Several, end to end."""

    items: Indices
    weights: Floats
    places: Floats
    offsets: Indices


class Batch(NamedTuple):
    """Profiles that are ranked in one call, which changes no bit of any."""

    profiles: Sequence[Profile]
    histories: Histories
    situation: Situation
    # The pool of taste that suits them all.
    pool: int
    # One for each profile, if they are probes.
    without: Sequence[Answers]


class Signal(Protocol):
    """Its module has two helpers for `shortlist.py`, which are given what `given` returns.

    `read` adds to a retrieval whatever speaks for an item. `describe` fills in zeros: a row for
    each feature, with a value for each item of the shortlist.
    """

    def given(self, batch: Batch) -> tuple[Any, ...]: ...

    def add_likeness(self, item: Indices, retrieval: Retrieval) -> None:
        """Add how like this one item others are, whatever their popularity."""

    def support(self, profile: Profile, items: Indices) -> Floats | None:
        """The profile's items × these: how much each speaks for each, on any scale."""


class Part(Protocol):
    @property
    def features(self) -> tuple[Feature, ...]: ...

    def count(self, shard: Counted, recipe: Recipe, cores: int = 1) -> Arrays: ...

    def signal(self, reader: Reader, probes: Counted | None) -> Signal | None:
        """None if the data gave it nothing. With `probes`, it must not know what they hold out."""


@helper
def history_of(histories: Histories, user: int) -> History:
    items, weights, places, offsets = histories
    own = slice(offsets[user], offsets[user + 1])
    return History(items[own], weights[own], places[own])


@kernel
def latest_of(places: Floats, count: int) -> Indices:
    """The first `count` of a stable sort."""
    order, held = np.empty(count + 1, np.int64), 0
    for number, place in enumerate(places):
        at = held
        while at and places[order[at - 1]] > place:
            order[at], at = order[at - 1], at - 1
        order[at], held = number, min(held + 1, count)
    return order[:held]


@helper
def recency(places: Floats, weights: Floats, rates: Floats) -> FloatGrid:
    """Rates × items: their weights, which fade by e every 1 / rate places from the end."""
    faded = np.empty((len(rates), len(places)), np.float32)
    for row, rate in enumerate(rates):
        for at, place in enumerate(places):
            faded[row, at] = weights[at] * np.exp(max(-rate * place, np.float32(LEAST_EXPONENT)))
    return faded
