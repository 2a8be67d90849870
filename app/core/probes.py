"""The users that the combiner learns from, and the interactions that it is asked to find.

A shard does not train on its probe users' held-out interactions. Otherwise the combiner would
learn to trust a user's own shard alone, which has seen the answers. The sums of `mix` count them,
and a probe's own share is taken away while it is ranked.
"""

import numpy as np
from numpy.typing import NDArray

from app.core.events import DATED, DAY, FLAG_BITS, UNORDERED
from app.core.hashing import hash_ids, scramble
from app.core.recipe import Recipe
from app.core.rows import Indices, Rows

PROBES_IN_ALL = 600
# They cost `mix` less, because only its taste loses what they hold out.
MIX_PROBES_IN_ALL = 1000
MOST_PROBED_SHARDS = 32
# `mix` draws its probes from the most recent users, who meet the trends of today.
RECENT_USERS_A_PROBE = 2
# The logistic combiner has a handful of coefficients, and an erasure waits while its rows are read.
LOGISTIC_INTERACTIONS_IN_ALL = 24_000
# A probe costs `mix` more where it also has links or transitions to read.
COST_OF_PAIRS = 2
# Held-out interactions are lost to training, which a small data set cannot afford.
USERS_A_PROBE = 8
HELD_OUT_SHARE = 0.2


def probed_shards(recipe: Recipe) -> list[int]:
    """The shards whose probes the combiner reads. Of many, an even spread is enough for `mix`."""
    count = min(recipe.shards, MOST_PROBED_SHARDS) if recipe.is_indexed else recipe.shards
    return [recipe.shards * number // count for number in range(count)]


def probe_users(rows: Rows, recipe: Recipe) -> Indices:
    """Positions in `rows.user_ids`, ascending, of one shard's probe users."""
    if recipe.combiner == "mean":
        return np.zeros(0, np.int64)
    if (liked := rows.liked(recipe)) is not rows:
        chosen_ids = {liked.user_ids[user] for user in probe_users(liked, recipe).tolist()}
        return np.flatnonzero([user_id in chosen_ids for user_id in rows.user_ids])
    has_two = rows.lengths >= 2
    if recipe.reads_events and rows.events:
        # Leaving out those who only come back to one item would hide how often people do.
        stamps, pairs = rows.events.stamps >> FLAG_BITS, rows.event_pairs
        some_moment = np.empty(rows.interactions, np.int64)
        some_moment[pairs] = stamps
        has_two[rows.row_users[pairs[stamps != some_moment[pairs]]]] = True
    eligible, probed = np.flatnonzero(has_two), len(probed_shards(recipe))
    wanted = min(
        -(-(MIX_PROBES_IN_ALL if recipe.is_indexed else PROBES_IN_ALL) // probed),
        len(eligible) // USERS_A_PROBE,
    )
    draws = hash_ids([rows.user_ids[user] for user in eligible.tolist()], recipe.seed, "probe")
    ranked = eligible[np.argsort(draws, kind="stable")]
    if recipe.reads_events and wanted:
        last_days = _last_days(rows)[ranked]
        ranked = ranked[last_days >= np.sort(last_days)[-RECENT_USERS_A_PROBE * wanted]]
    chosen = ranked[:wanted]
    if recipe.combiner == "logistic":
        has_pairs = recipe.is_indexed and (rows.is_sparse or _has_times(rows))
        lengths = rows.lengths[chosen] * (COST_OF_PAIRS if has_pairs else 1)
        chosen = chosen[lengths.cumsum() - lengths < LOGISTIC_INTERACTIONS_IN_ALL / probed]
    return np.sort(chosen)


def _has_times(rows: Rows) -> bool:
    return rows.events is not None and bool(rows.events.stamps.max() >> FLAG_BITS > UNORDERED)


def _last_days(rows: Rows) -> Indices:
    """Each user's latest dated event. Users who have none count as recent."""
    last = np.full(len(rows.user_ids), UNORDERED)
    if rows.events:
        dated = rows.events.stamps & DATED > 0
        users = rows.row_users[rows.event_pairs[dated]]
        np.maximum.at(last, users, (rows.events.stamps[dated] >> FLAG_BITS) // DAY)
    return np.where(last == UNORDERED, last.max(), last)


def held_out(rows: Rows, users: Indices, seed: int) -> NDArray[np.bool_]:
    """A mask parallel to `rows.indices` of the interactions that these users hold out.

    A user's part of it depends only on the user's id, the history's length and the seed.
    """
    lengths = rows.lengths[users]
    owner = np.repeat(np.arange(len(users)), lengths)
    place = np.arange(len(owner)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    keys = hash_ids([rows.user_ids[user] for user in users.tolist()], seed, "held-out")
    shuffled = np.lexsort((scramble(keys[owner] + place.astype(np.uint64)), owner))
    wanted = np.minimum(np.ceil(lengths * HELD_OUT_SHARE), lengths - 1)
    chosen = shuffled[place < wanted[owner]]
    mask = np.zeros(rows.interactions, np.bool_)
    mask[rows.indptr[users][owner[chosen]] + place[chosen]] = True
    return mask
