import gc
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.artifacts.model_file import checked_piece, encode_arrays
from app.core import groups, rows
from app.core.arrays import digest_arrays, digest_piece, encode_ids
from app.core.combine import mixer
from app.core.combine.mix_fit import Sample, fit_mixing
from app.core.events import Events, stamp
from app.core.indexing import Indexed, index_and_fit, shard_of_sub_model
from app.core.models.mix import PARTS, links, merging, pair_sums, transitions
from app.core.models.mix.index import pair_merge, reading, row_sums, segment, segment_merge, whole
from app.core.models.mix.index.numbering import Numbering, UnknownItemError
from app.core.models.mix.index.reading import Reading
from app.core.models.mix.index.whole import NO_INDEX
from app.core.models.mix.merging import Merged, merge
from app.core.models.mix.part import Counted
from app.core.models.mix.reader import Answers, Reader, pairs_from
from app.core.models.mix.taste_pools import pools_of
from app.core.models.mix.timeline import Timeline
from app.core.ranking import Query
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.submodel import train_sub_model
from app.core.threads import computing
from tests.core.samples import same_weights

SHARDS = 4
IDS = [str(number) for number in range(1000)]
NO_PROBES = Rows.from_pairs([]), np.zeros(0, np.int64)


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    """So that a few rows make several segments, groups, batches and blocks."""
    limits = [
        (segment, "ITEMS_OF_A_LONE_SEGMENT", 8),
        (segment, "SEGMENTS_BY_ROOT", 8),
        (segment_merge, "ENTRIES_AT_ONCE", 300),
        (row_sums, "ENTRIES_AT_ONCE", 50),
        (pair_merge, "FEWEST_ENTRIES_COMPARED", 4),
        (pair_sums, "PAIRS_AT_ONCE", 100),
        (pair_sums, "FEWEST_BLOCKS_A_THREAD", 2),
        (reading, "BYTES_HELD_WHILE_READING", 3000),
        (whole, "MOST_ITEMS_BY_ID", 30),
        (groups, "FEWEST_SHARDS_A_GROUP", 2),
    ]
    with ExitStack() as stack:
        for limit in limits:
            stack.enter_context(patch.object(*limit))
        yield


def histories(rng, users, items, day=0):
    """Each user's day, and their items in order, with repeats."""
    return {user: (day, rng.zipf(1.2, rng.integers(1, 14)) % items) for user in users}


def rows_of(by_user):
    events = [
        (user, item, day * 86_400 + 60 * at)
        for user, (day, items) in by_user.items()
        for at, item in enumerate(items)
    ]
    users, items, times = np.array(events, np.int64).reshape(-1, 3).T
    stamps = stamp(times.astype(float), times + 1.0)
    return Rows.from_codes(IDS, IDS, users, items, Events(stamps, 0 * items, [None]))


def shard_of(by_user, shard, recipe):
    own = {user: history for user, history in by_user.items() if user % SHARDS == shard}
    return shard_of_sub_model(train_sub_model(rows_of(own), recipe))


def index_of(by_user, recipe):
    return merge([shard_of(by_user, shard, recipe) for shard in range(SHARDS)], recipe)


def stored_piece(index, number):
    if number < len(index.segments):
        return index.segments[number].stored(index.numbering)
    return index.all_pools[number - len(index.segments)].stored()


def watch_summing(monkeypatch):
    """A list that gets the items whose rows are summed over all shards from now on."""
    summed_again = []
    whole_way = pair_merge.PairMerge.summed_again
    monkeypatch.setattr(
        pair_merge.PairMerge,
        "summed_again",
        lambda self, shards, items: summed_again.extend(items) or whole_way(self, shards, items),
    )
    return summed_again


def cells(index, name, pairs=None):
    everything = np.arange(len(index))
    offsets, targets, sums = pairs or Reader(index, Recipe(SHARDS)).pairs(name, everything)
    sources = everything.repeat(np.diff(offsets))
    entries = zip(index.ids(sources), index.ids(targets), *sums, strict=True)
    return {(int(i), int(j)): tuple(totals) for i, j, *totals in entries if totals[0]}


@pytest.mark.parametrize("fewest", [1, 2])
def test_the_merged_tables_are_the_sums_over_all_users(fewest):
    by_user = histories(np.random.default_rng(0), range(60), 300)
    index, cut = (
        index_of(by_user, Recipe(SHARDS, min_link_users=fewest, links_per_item=kept))
        for kept in (1000, 2)
    )
    sums, users = defaultdict(Counter), defaultdict(set)
    for user, (_, items) in by_user.items():
        for at, first in enumerate(items):
            for distance, second in enumerate(items[at + 1 :][: transitions.WINDOW], 1):
                sums[transitions.NAME][first, second] += round(transitions.UNIT / distance)
                users[transitions.NAME, first, second].add(user)
        for first in set(items):
            for second in set(items) - {first}:
                sums[links.NAME][first, second] += round(links.UNIT / len(set(items)))
                users[links.NAME, first, second].add(user)
    for name, expected in sums.items():
        shared = {
            cell: (total, len(users[name, *cell]))[: index.tables[name]]
            for cell, total in expected.items()
            if len(users[name, *cell]) >= fewest
        }
        assert 0 < len(shared) <= len(expected) - (fewest > 1)
        assert cells(index, name) == shared

        strongest = cells(cut, name)
        for source in {source for source, _ in shared}:
            row = sorted(t[0] for (first, _), t in shared.items() if first == source)
            assert (
                sorted(t[0] for (first, _), t in strongest.items() if first == source) == row[-2:]
            )


def test_a_long_history_links_each_item_to_a_window_and_keeps_its_total():
    others = {user: (0, [user + 500]) for user in range(4, 400, 4)}
    found = cells(index_of({0: (0, range(100)), **others}, Recipe(SHARDS)), links.NAME)
    assert {j for i, j in found if i == 3} == {*range(95, 100), 0, 1, 2, *range(4, 12)}
    assert sum(strength for strength, _ in found.values()) / links.UNIT == pytest.approx(99, 0.02)


CHANGES = st.tuples(
    st.sampled_from(["erase", "erase", "arrive", "reverse", "empty a shard", "erase an item"]),
    st.integers(0, 49),
    st.sampled_from([0, 1, 17, 400]),
)


def changed(by_user, change, rng, items):
    kind, user, day = change
    if kind == "arrive":
        return by_user | histories(rng, [user], 2 * items, day)
    if kind == "reverse":
        return {u: (d, h[::-1] if u == user else h) for u, (d, h) in by_user.items()}
    if kind == "erase an item":
        return {u: (d, h[h != user % 5]) for u, (d, h) in by_user.items()}
    modulus = SHARDS if kind == "empty a shard" else 1000
    return {u: history for u, history in by_user.items() if u % modulus != user % modulus}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    rounds=st.lists(st.lists(CHANGES, min_size=1, max_size=2), min_size=3, max_size=6),
    items=st.sampled_from([6, 40, 200]),
    fewest=st.sampled_from([1, 2]),
    kept=st.sampled_from([1, 3, 512]),
)
def test_any_sequence_of_releases_equals_one_built_from_scratch(rounds, items, fewest, kept):
    """Also as a replica follows them, which must then rank as one that has just started."""
    rng = np.random.default_rng(items)
    recipe = Recipe(SHARDS, min_link_users=fewest, links_per_item=kept)
    by_user = histories(rng, range(40), items)
    shards = [shard_of(by_user, shard, recipe) for shard in range(SHARDS)]
    earlier, replica = Merged(shards, merge(shards, recipe)), NO_INDEX
    for changes in rounds:
        hit = set()
        for change in changes:
            by_user = changed(by_user, change, rng, items)
            hit |= set(range(SHARDS)) if change[0] == "erase an item" else {change[1] % SHARDS}
        shards = [shard_of(by_user, s, recipe) if s in hit else shards[s] for s in range(SHARDS)]
        earlier = Merged(shards, merge(shards, recipe, earlier))
        amended = Indexed(earlier.index, fit_mixing(earlier, Sample.of(*NO_PROBES, recipe), recipe))
        scratch = index_and_fit(shards, *NO_PROBES, recipe)
        assert digest_arrays(amended.root) == digest_arrays(scratch.root)

        def fetch(number, digest, index=amended.index):
            assert digest_piece(stored_piece(index, number)) == digest
            return stored_piece(index, number)

        replica = Reading(replica).index(amended.root, in_turn(fetch), serving=True)
        queries = [Query((), None, 30, following=list(map(str, h))) for _, h in by_user.values()]
        expected = scratch.ranker(recipe).rank(queries[:3])
        assert Indexed(replica, amended.root).ranker(recipe).rank(queries[:3]) == expected


@pytest.mark.parametrize("fewest", [1, 2])
@pytest.mark.parametrize("spare", [0.25, 2])
def test_many_small_changes_to_full_rows_leave_the_bits_of_a_merge_from_scratch(
    fewest, spare, monkeypatch
):
    """Now and then the release is another worker's, and is read from its files."""
    monkeypatch.setattr(merging, "SPARE_SHARE", spare)
    rng, recipe = np.random.default_rng(1), Recipe(SHARDS, min_link_users=fewest, links_per_item=3)
    by_user = histories(rng, range(60), 60)
    shards = [shard_of(by_user, shard, recipe) for shard in range(SHARDS)]
    earlier = Merged(shards, merge(shards, recipe))
    for step in range(45):
        change = ("erase", "arrive", "reverse")[step % 3], int(rng.integers(60)), 0
        by_user, shards = changed(by_user, change, rng, 30), [*shards]
        shards[change[1] % SHARDS] = shard_of(by_user, change[1] % SHARDS, recipe)
        index = merge(shards, recipe, earlier, cores=3)
        assert digest_arrays(index.root()) == digest_arrays(merge(shards, recipe).root())
        if step % 20 == 19:
            fetch = fetch_few(index, count())
            index = Reading(earlier.index).index(index.root(), fetch, serving=False)
        earlier = Merged(shards, index)


@pytest.mark.parametrize("fewest", [1, 2])
def test_spare_pairs_save_erasures_from_reading_the_other_shards(fewest, monkeypatch):
    rng, recipe = np.random.default_rng(1), Recipe(SHARDS, min_link_users=fewest, links_per_item=16)
    by_user = {user: (0, rng.permutation(40)[:5]) for user in range(400)}
    shards = [shard_of(by_user, shard, recipe) for shard in range(SHARDS)]
    earlier = Merged(shards, merge(shards, recipe))
    summed_again = watch_summing(monkeypatch)
    left = {user: history for user, history in by_user.items() if user not in (0, 4, 8)}
    after = [shard_of(left, 0, recipe), *shards[1:]]
    amended = merge(after, recipe, earlier)
    assert summed_again == []
    without = merge(after, recipe, Merged(shards, replace(earlier.index, spares={})))
    assert summed_again != []
    assert amended.digests == without.digests


def test_an_erasure_builds_only_the_segments_of_its_items_and_the_pool_of_its_group(monkeypatch):
    recipe, rng = Recipe(SHARDS, combiner="mean"), np.random.default_rng(2)
    by_user = {user: (0, rng.integers(900, size=6)) for user in range(200)}
    shards = [shard_of(by_user, shard, recipe) for shard in range(SHARDS)]
    before = merge(shards, recipe)
    erased = by_user.pop(0)[1]
    summed_again = watch_summing(monkeypatch)
    after = merge([shard_of(by_user, 0, recipe), *shards[1:]], recipe, Merged(shards, before))
    built = [
        new for old, new in zip(before.segments, after.segments, strict=True) if new is not old
    ]
    assert 0 < len(built) <= len(erased) < len(after.segments) / 10
    assert summed_again == []
    assert [new is old for old, new in zip(before.pools, after.pools, strict=True)] == [False, True]


def test_a_replica_fetches_each_changed_piece_once_if_no_item_is_new():
    recipe, rng, fetched = Recipe(SHARDS), np.random.default_rng(2), []
    by_user = {user: (0, rng.integers(900, size=6)) for user in range(200)}
    before = index_of(by_user, recipe)
    replica = Reading(NO_INDEX).index(before.root(), fetch_few(before, count()), serving=True)
    del by_user[0]
    after = index_of(by_user, recipe)
    with patch.object(reading, "BYTES_HELD_WHILE_READING", 0):
        replica = Reading(replica).index(
            after.root(),
            in_turn(lambda number, _: fetched.append(number) or stored_piece(after, number)),
            serving=True,
        )
    digests = enumerate(zip(before.digests, after.digests, strict=True))
    assert fetched == [number for number, (old, new) in digests if old != new] != []
    assert cells(replica, transitions.NAME) == cells(after, transitions.NAME)


@pytest.mark.parametrize("warm", [False, True])
def test_a_reading_that_releases_keep_cutting_short_goes_on_where_it_was(warm):
    """Items go and come back meanwhile, since the releases take turns."""
    recipe, rng = Recipe(SHARDS), np.random.default_rng(2)
    by_user = {user: (0, rng.integers(300, size=6)) for user in range(60)}
    first = index_of({user: by_user[user] for user in range(40)}, recipe)
    releases = [
        index_of({user: own for user, own in by_user.items() if user != gone}, recipe)
        for gone in (None, 1, 2)
    ]
    assert len({len(release) for release in releases}) > 1
    loaded = Reading(NO_INDEX).index(first.root(), fetch_few(first, count()), serving=True)
    reader, replica = Reading(loaded if warm else NO_INDEX), None
    for step in range(200):
        release, left = releases[step % 3], iter(range(30))
        with suppress(LookupError), patch.object(reading, "BYTES_HELD_WHILE_READING", 0):
            replica = reader.index(release.root(), fetch_few(release, left), serving=True)
            break
    assert step > 1
    assert replica.digests[: len(replica.segments)] == release.digests[: len(release.segments)]
    for name in release.tables:
        assert cells(replica, name) == cells(release, name)
    for ours, theirs in zip(replica.pools, release.pools, strict=True):
        assert (replica.keys[replica.numbering.positions(ours.slots)] == theirs.keys).all()


def in_turn(fetch_one):
    return lambda digests: map(fetch_one, digests, digests.values())


def fetch_few(release, left):
    def fetch(number, _):
        if next(left, None) is None:
            raise LookupError
        return stored_piece(release, number)

    return in_turn(fetch)


def test_a_segment_leaves_the_garbage_collector_few_objects_to_visit():
    """Every request waits while it visits them all. These are itself, its tables and their dict."""
    built = index_of(histories(np.random.default_rng(0), range(200), 900), Recipe(SHARDS))

    def fetch(number, digest):
        return checked_piece(encode_arrays(stored_piece(built, number)), digest)

    loaded = Reading(NO_INDEX).index(built.root(), in_turn(fetch), serving=True)
    gc.collect()
    for index in (built, loaded):
        assert len(index.tables) == 2
        assert max(map(objects_visited, index.segments)) == 4


def objects_visited(held):
    if isinstance(held, type):
        return 0
    parts = [held.base] if isinstance(held, np.ndarray) else gc.get_referents(held)
    return gc.is_tracked(held) + sum(map(objects_visited, parts))


def test_an_id_that_takes_anothers_key_is_served_in_its_place():
    index = index_of({0: (0, [1, 2, 3])}, Recipe(SHARDS))
    (lone,) = index.segments
    changed = {0: replace(lone, encoded_ids=encode_ids(["twin", *lone.ids[1:]]))}
    after = index.following(index.numbering, index.sums, 1, changed, ([], []), index.facts)
    assert after.ids(np.arange(1)) == ["twin"]
    assert after.locate(["twin", lone.ids[0]]).tolist() == [0, -1]


def test_pooling_refuses_an_item_that_the_release_lacks():
    recipe, by_user = Recipe(1), {user: (0, range(user, user + 6)) for user in range(40)}
    shards = [shard_of(by_user, 0, recipe)]
    lacking = Numbering(shards[0].keys[::2].copy())
    with computing(1) as threads, pytest.raises(UnknownItemError):
        pools_of(shards, shards, [], lacking, np.ones(len(lacking.keys), int), recipe, threads)


def test_a_shards_bits_do_not_depend_on_the_cores():
    own = rows_of(histories(np.random.default_rng(6), range(90), 300))
    alone, shared = (train_sub_model(own, Recipe(1), cores).weights for cores in (1, 3))
    assert {"items", "link_targets", "transition_targets", "trend_days"} <= alone.keys()
    assert same_weights(alone, shared)


@pytest.mark.parametrize(("leavers", "is_amended"), [(1, True), (20, False)])
def test_a_shard_that_lost_many_rows_is_not_compared_with_its_old_self(leavers, is_amended):
    recipe, by_user = Recipe(SHARDS), {user: (0, range(user, user + 6)) for user in range(200)}
    shards = [shard_of(by_user, shard, recipe) for shard in range(SHARDS)]
    earlier = Merged(shards, merge(shards, recipe))
    left = {user: history for user, history in by_user.items() if user >= leavers * SHARDS}
    with patch.object(merging, "FEW_INTERACTIONS", 10):
        after = merge([shard_of(left, 0, recipe), *shards[1:]], recipe, earlier)
    assert (
        not {*map(id, after.segments)}.isdisjoint(map(id, earlier.index.segments))
    ) == is_amended


@pytest.mark.parametrize(("apart", "pools"), [(0, 1), (500, 2)])
def test_groups_share_one_pool_only_if_they_share_their_items(apart, pools):
    rng, recipe = np.random.default_rng(3), Recipe(SHARDS)
    by_user = {
        user: (0, apart * (user % SHARDS // 2) + 10 * (user // 4 % 2) + rng.permutation(10)[:6])
        for user in range(160)
    }
    shards = [shard_of(by_user, shard, recipe) for shard in range(SHARDS)]
    with patch.dict(PARTS, {"taste": PARTS["taste"]}, clear=True):
        indexed = index_and_fit(shards, *NO_PROBES, recipe)
        ranker = indexed.ranker(recipe)
    assert len(indexed.index.pools) == pools
    for first in (0, 10, apart, apart + 10):
        (listed,) = ranker.rank([Query(IDS[first : first + 3], None, 7)])
        assert set(listed.item_ids) == set(IDS[first + 3 : first + 10])


@pytest.mark.parametrize("fewest", [1, 2])
def test_a_probe_reads_the_pairs_of_a_release_that_never_saw_its_answers(fewest):
    recipe = Recipe(SHARDS, min_link_users=fewest)
    others = histories(np.random.default_rng(4), range(1, 90), 200)
    history, answers = [1, 2, 3, 150, 5, 6, 7, 8], [4, 9]
    probe = {0: (0, [*history, *answers])}
    index, unseen = index_of(others | probe, recipe), index_of(others, recipe)
    events = Timeline.of(rows_of(probe), recipe)
    counted = Counted(events, events.held_out(np.array([0])))
    reader, positions = Reader(index, recipe), index.locate(events.rows.item_ids)
    for part in (PARTS["links"], PARTS["transitions"]):
        own = Answers({part.name: part.own_pairs(counted, positions)[0]}, positions[:0])
        table = reader.table(part.name, [Answers({}, positions[:0]), own])
        other, read = (
            cells(index, part.name, pairs_from(table, user, np.arange(len(index))))
            for user in range(2)
        )
        assert other == cells(index, part.name)
        leading = [
            {cell: totals for cell, totals in found.items() if cell[1] in answers}
            for found in (read, cells(unseen, part.name), cells(index, part.name))
        ]
        assert leading[0] == leading[1] != leading[2]


def two_pools():
    rng = np.random.default_rng(5)
    by_user = {
        user: (user % 3, 500 * (user % SHARDS // 2) + rng.zipf(1.1, rng.integers(3, 20)) % 400)
        for user in range(400)
    }
    shards = [shard_of(by_user, shard, Recipe(SHARDS)) for shard in range(SHARDS)]
    return by_user, shards


def test_the_combiner_is_the_same_however_its_probes_are_shared_out():
    by_user, shards = two_pools()
    probes = rows_of(by_user)
    sample = probes, np.array([int(user) % SHARDS for user in probes.user_ids])
    recipe = Recipe(SHARDS)
    merged = Merged(shards, merge(shards, recipe, cores=3))
    together = fit_mixing(merged, Sample.of(*sample, recipe), recipe, cores=3)["coefficients"]
    with patch.object(mixer, "USERS_A_THREAD", 1):
        alone = index_and_fit(shards, *sample, Recipe(SHARDS)).root["coefficients"]
    priors = index_and_fit(shards, *NO_PROBES, Recipe(SHARDS)).root["coefficients"]
    assert together.tobytes() == alone.tobytes() != priors.tobytes()


@pytest.mark.parametrize("n", [10, 400])
def test_a_list_is_the_same_alone_and_among_others(n):
    by_user, shards = two_pools()
    indexed = index_and_fit(shards, *NO_PROBES, Recipe(SHARDS))
    assert len(indexed.index.pools) == 2
    histories = [[IDS[item] for item in by_user[user][1]] for user in range(70)]
    queries = [
        Query(
            history * (number % 3 > 0),
            None,
            n,
            types=["dislike" if number % 7 == at == 0 else None for at in range(len(history))]
            * (number % 3 > 0),
            following=history * (number % 3 == 0),
            include_seen=number % 5 == 0,
            admits=(lambda items: items % 50 == 0) if number % 2 else None,
        )
        for number, history in enumerate([[], indexed.index.ids(np.arange(300)), *histories])
    ]
    ranker = indexed.ranker(Recipe(SHARDS))
    together = ranker.rank(queries)
    assert together == [ranker.rank([query])[0] for query in queries]
    assert len({tuple(ranking.item_ids) for ranking in together}) > len(histories) / 2


def test_keys_are_found_in_bulk_even_if_they_crowd_together():
    spread = np.random.default_rng(0).integers(2**63, size=3000).astype(np.uint64)
    keys = np.unique(np.concatenate([spread, np.arange(0, 600, 2, dtype=np.uint64)]))
    asked = np.concatenate([keys, keys + np.uint64(1), [np.uint64(2**64 - 1)]])
    assert Numbering(keys).find(asked).tolist() == [*range(len(keys)), *[-1] * (len(keys) + 1)]


EDGY_KEYS = st.integers(0, 9) | st.integers(0, 2**64 - 1) | st.integers(2**64 - 9, 2**64 - 1)


@given(st.sets(EDGY_KEYS), st.lists(EDGY_KEYS))
def test_keys_are_found_at_both_ends_of_their_range(held, others):
    position_of = {key: position for position, key in enumerate(sorted(held))}
    asked = [*others, *held]
    found = Numbering(np.array([*position_of], np.uint64)).find(np.array(asked, np.uint64))
    assert found.tolist() == [position_of.get(key, -1) for key in asked]


def test_two_ids_with_one_key_train_as_the_first(monkeypatch):
    monkeypatch.setattr(rows, "keys_of", lambda ids: np.array([int(i) % 10 for i in ids], "u8"))
    by_user = {0: (0, [1, 2, 12]), 4: (0, [12, 3])}
    index = index_of(by_user, Recipe(SHARDS))
    assert index.ids(np.arange(len(index))) == ["1", "12", "3"]
