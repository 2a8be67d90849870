"""What the combiner of `mix` learns from: a probe's history up to some point, and what followed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.events import DAY
from app.core.models.links import ranges
from app.core.models.mix.index.table import offsets_of
from app.core.models.mix.part import Counted, Situation
from app.core.models.mix.timeline import HELD_OUT_STEPS
from app.core.profile import Profile, profiles_of
from app.core.rows import Indices

# A return that lies further back met other trends than today's.
RECENT_DAYS = 120
# More long histories would not fit the processor's cache.
PROFILES_AT_ONCE = 64


class Example(NamedTuple):
    user: int
    profile: Profile
    wanted: Indices
    votes: NDArray[np.float64]
    # Whether some of them are in the profile.
    repeats: bool
    # The distinct ones that are not.
    unmet: Indices


def examples_of(
    probes: Counted, positions: Indices, now: int | None
) -> dict[Situation, list[Example]]:
    """`positions` has the place in the catalogue of each of the probes' items."""
    examples: dict[Situation, list[Example]] = {situation: [] for situation in Situation}
    events, held = probes.events, probes.held_out
    items = positions[events.items]
    starts = events.ends - events.lengths

    def profiles_before(cuts: Indices) -> Iterator[Profile]:
        for first in range(0, len(cuts), PROFILES_AT_ONCE):
            some = cuts[first : first + PROFILES_AT_ONCE]
            lengths = some - starts[events.users[some]]
            own, offsets = ranges(some - lengths, lengths), offsets_of(lengths).tolist()
            yield from profiles_of(items[own], events.stamps[own], events.weights[own], offsets)

    def add(situation: Situation, cuts: Indices) -> None:
        for cut, profile in zip(cuts.tolist(), profiles_before(cuts), strict=True):
            user = int(events.users[cut])
            wanted = items[cut : events.ends[user]]
            if situation == Situation.IN_A_VISIT:
                votes = 1 / np.arange(1, len(wanted) + 1)
            else:
                # Between one vote a user, as in the metrics, and one an event, which is less noisy.
                votes = np.full(len(wanted), len(wanted) ** -0.5)
            if len(profile.items):
                met = (profile.items[:, None] == wanted).any(axis=0)
                unmet = np.fromiter({*wanted[~met].tolist()}, np.int64)
                example = Example(user, profile, wanted, votes, bool(met.any()), unmet)
                examples[situation].append(example)

    def first_of_each_user(chosen: NDArray[np.bool_]) -> Indices:
        (cuts,) = chosen.nonzero()
        return cuts[np.diff(events.users[cuts], prepend=-1) > 0]

    add(Situation.UNORDERED, first_of_each_user(held & ~events.has_order[events.users]))
    steps = held & events.in_order & ~events.starts_visit & (events.remaining < HELD_OUT_STEPS)
    add(Situation.IN_A_VISIT, first_of_each_user(steps))
    if now is not None:
        recent = events.moments > now - RECENT_DAYS * DAY
        add(Situation.RETURNING, first_of_each_user(held & events.starts_visit & recent))
    return examples
