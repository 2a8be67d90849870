import numpy as np

from app.core import probes
from app.core.probes import held_out, probe_users
from app.core.recipe import Recipe
from app.core.rows import Rows
from app.core.synthetic import synthetic_rows

ROWS = synthetic_rows(users=2000, items=300, interactions=30_000, seed=0)


def test_the_mean_has_no_probe_users():
    assert len(probe_users(ROWS, Recipe(shards=1, combiner="mean"))) == 0


def test_a_shards_share_of_the_sample_shrinks_as_shards_multiply():
    sizes = [len(probe_users(ROWS, Recipe(shards, model="svd"))) for shards in (5, 50, 5000)]
    assert sizes == [probes.PROBES_IN_ALL // 5, probes.PROBES_IN_ALL // 50, 1]


def test_long_histories_make_a_sample_of_fewer_users():
    rows = Rows.from_pairs([(f"u{user}", f"i{item}") for user in range(200) for item in range(240)])
    assert len(probe_users(rows, Recipe(50, model="svd"))) * 240 * 50 == 24_000


def test_mix_reads_the_probes_of_a_bounded_spread_of_shards():
    assert probes.probed_shards(Recipe(3)) == [0, 1, 2]
    assert probes.probed_shards(Recipe(960)) == list(range(0, 960, 30))
    assert len(probe_users(ROWS, Recipe(960))) == len(probe_users(ROWS, Recipe(32))) > 1


def test_users_with_one_interaction_are_never_probes():
    rows = Rows.from_pairs([(f"u{user}", "i") for user in range(100)])
    assert len(probe_users(rows, Recipe(shards=1))) == 0


def test_a_fifth_of_a_probe_users_history_is_held_out_and_nothing_else():
    users = probe_users(ROWS, Recipe(shards=5))
    expected = np.zeros(len(ROWS.user_ids))
    expected[users] = np.ceil(ROWS.lengths[users] / 5)
    hidden = np.bincount(ROWS.row_users[held_out(ROWS, users, 0)], minlength=len(expected))
    assert np.array_equal(hidden, expected)


def test_the_split_follows_from_the_users_own_history_and_the_seed():
    users = probe_users(ROWS, Recipe(shards=5))
    in_shard = held_out(ROWS, users, 0)
    for user in users[:10]:
        alone = ROWS.of_users(np.arange(len(ROWS.user_ids)) == user)
        assert np.array_equal(held_out(alone, np.array([0]), 0), in_shard[ROWS.row_users == user])
    assert not np.array_equal(held_out(ROWS, users, 1), in_shard)
