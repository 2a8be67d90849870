from collections import Counter, defaultdict

import numpy as np
import pytest

from app.core.ensemble import Ensemble
from app.core.events import Events, stamp
from app.core.models.mix import links, pair_table, transitions
from app.core.models.mix.pair_table import UNIT, merge_tables, table_in
from app.core.models.mix.part import Earlier
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.submodel import train_sub_model
from tests.core.samples import same_weights

SHARDS = 3


def histories(rng, users, items):
    """Items in order, with repeats."""
    return {user: rng.zipf(1.2, rng.integers(1, 14)) % items for user in users}


def sub_model(by_user, shard, recipe):
    own = {user: items for user, items in by_user.items() if user % SHARDS == shard}
    users = np.array([user for user, items in own.items() for _ in items], np.int64)
    items = np.array([item for items in own.values() for item in items], np.int64)
    times = np.arange(len(items), dtype=float)
    events = Events(stamp(times, times + 1), 0 * items, [None])
    ids = [str(number) for number in range(1000)]
    return train_sub_model(Rows.from_codes(ids, ids, users, items, events), recipe)


def cells(ensemble, merged, name):
    table, ids = table_in(merged, name), ensemble.item_ids
    sources = np.arange(len(ids)).repeat(np.diff(table.offsets))
    entries = zip(sources, table.targets, table.strengths, strict=True)
    return {(int(ids[i]), int(ids[j])): strength / UNIT for i, j, strength in entries}


@pytest.mark.parametrize("fewest", [1, 2])
@pytest.mark.parametrize("cells_a_sort", [2**32, 0])
def test_the_merged_tables_are_the_sums_over_all_users(fewest, cells_a_sort, monkeypatch):
    monkeypatch.setattr(pair_table, "_CELLS_A_SORT", cells_a_sort)
    monkeypatch.setattr(pair_table, "_ENTRIES_A_MERGE", 200)
    by_user = histories(np.random.default_rng(0), range(60), 300)
    recipe = Recipe(SHARDS, combiner="mean", min_link_users=fewest)
    ensemble = Ensemble([sub_model(by_user, shard, recipe) for shard in range(SHARDS)], recipe)
    sums, users = defaultdict(Counter), defaultdict(set)
    for user, items in by_user.items():
        for at, first in enumerate(items):
            for distance, second in enumerate(items[at + 1 :][: transitions.WINDOW], 1):
                sums[transitions.NAME][first, second] += 1 / distance
                users[transitions.NAME, first, second].add(user)
        for first in set(items):
            for second in set(items) - {first}:
                sums[links.NAME][first, second] += 1 / len(set(items))
                users[links.NAME, first, second].add(user)
    for name, expected in sums.items():
        shared = {c: total for c, total in expected.items() if len(users[name, *c]) >= fewest}
        assert 0 < len(shared) <= len(expected) - (fewest > 1)
        merged = cells(ensemble, merge_tables(name, ensemble, 1000, fewest, None), name)
        assert merged == pytest.approx(shared, rel=0.01)

        strongest = cells(ensemble, merge_tables(name, ensemble, 2, fewest, None), name)
        for source in {source for source, _ in merged}:
            row = sorted(total for (first, _), total in merged.items() if first == source)
            assert sorted(t for (first, _), t in strongest.items() if first == source) == row[-2:]


@pytest.mark.parametrize("name", [links.NAME, transitions.NAME])
@pytest.mark.parametrize("fewest", [1, 2])
def test_merging_only_what_changed_gives_the_bits_of_a_merge_from_scratch(name, fewest):
    rng, recipe = np.random.default_rng(1), Recipe(SHARDS, min_link_users=fewest)
    by_user = histories(rng, range(60), 200)
    subs, earlier, changes = [None] * SHARDS, None, 0
    for step in range(40):
        user = int(rng.integers(70))
        if step == 30:
            by_user = {u: items for u, items in by_user.items() if u % SHARDS != user % SHARDS}
        elif step % 3 == 0:
            by_user |= histories(rng, [user], 400)
        elif step % 3 == 1 and user in by_user:
            by_user[user] = by_user[user][::-1]
        else:
            by_user.pop(user, None)
        for shard in range(SHARDS) if step == 0 else [user % SHARDS]:
            subs[shard] = sub_model(by_user, shard, recipe)
        ensemble = Ensemble(subs, recipe, earlier and earlier.shards)
        merged = merge_tables(name, ensemble, 3, fewest, earlier)
        assert same_weights(merged, merge_tables(name, Ensemble(subs, recipe), 3, fewest, None))
        changes += bool(earlier) and not same_weights(merged, earlier.merged)
        earlier = Earlier(ensemble, merged)
    assert changes > 10
