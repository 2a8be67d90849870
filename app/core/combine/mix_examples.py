"""What the combiner of `mix` learns from: a probe's history up to some point, and what followed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.ensemble import Ensemble
from app.core.events import DAY
from app.core.models.mix.part import Situation
from app.core.models.mix.timeline import HELD_OUT_STEPS, Timeline
from app.core.profile import Profile, profile_of
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows

# A return that lies further back met other trends than today's.
RECENT_DAYS = 120


class Example(NamedTuple):
    profile: Profile
    wanted: Indices
    votes: NDArray[np.float64]
    # Whether some of them are in the profile.
    repeats: bool


def examples_of(
    probes: Rows, ensemble: Ensemble, recipe: Recipe, now: int | None
) -> dict[Situation, list[Example]]:
    examples: dict[Situation, list[Example]] = {situation: [] for situation in Situation}
    liked = probes.liked(recipe)
    if not liked.interactions:
        return examples
    events = Timeline.of(liked, recipe)
    items = ensemble.locate(liked.item_ids)[events.items]
    starts = events.ends - events.lengths

    def add(situation: Situation, cuts: Indices) -> None:
        for cut in cuts.tolist():
            user = events.users[cut]
            before, wanted = slice(starts[user], cut), items[cut : events.ends[user]]
            profile = profile_of(items[before], events.stamps[before], events.weights[before])
            if situation == Situation.IN_A_VISIT:
                votes = 1 / np.arange(1, len(wanted) + 1)
            else:
                # Between one vote a user, as in the metrics, and one an event, which is less noisy.
                votes = np.full(len(wanted), len(wanted) ** -0.5)
            if len(profile.items):
                repeats = bool((profile.items[:, None] == wanted).any())
                examples[situation].append(Example(profile, wanted, votes, repeats))

    def first_of_each_user(chosen: NDArray[np.bool_]) -> Indices:
        (cuts,) = chosen.nonzero()
        return cuts[np.diff(events.users[cuts], prepend=-1) > 0]

    held = events.held_out(np.arange(len(liked.user_ids)))
    add(Situation.UNORDERED, first_of_each_user(held & ~events.has_order[events.users]))
    steps = held & events.in_order & ~events.starts_visit & (events.remaining < HELD_OUT_STEPS)
    add(Situation.IN_A_VISIT, first_of_each_user(steps))
    if now is not None:
        recent = events.moments > now - RECENT_DAYS * DAY
        add(Situation.RETURNING, first_of_each_user(held & events.starts_visit & recent))
    return examples
