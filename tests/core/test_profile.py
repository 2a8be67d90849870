import numpy as np
import pytest

from app.core.events import DATED, FLAG_BITS, LATEST, UNORDERED
from app.core.profile import profiles_of


def as_lists(profile):
    return [np.asarray(field).tolist() for field in profile]


def test_a_profile_has_the_liked_items_and_how_many_steps_follow_each():
    items, moments, weights = zip(
        (7, 1, 1), (3, 2, 2), (7, 5, 1), (4, 5, 1), (-1, 6, 1), (9, 7, 1), (9, 0, -3), strict=True
    )
    stamps = (np.array(moments) << FLAG_BITS) + DATED
    (profile,) = profiles_of(np.array(items), stamps, np.array(weights, np.float32), [0, 7])
    assert dict(zip(profile._fields, as_lists(profile), strict=True)) == {
        "items": [3, 4, 7],
        "weights": [2, 1, 1],
        "places": [1.5, 0, 0],
        "repeats": [1, 1, 2],
        "ordered": True,
        "anonymous": False,
        "last_dated": 5,
        "seen": [7, 3, 7, 4, 9, 9],
        "disliked": [9],
        "dislike_weights": [3],
    }


@pytest.mark.parametrize("longest", [6, 400])
@pytest.mark.parametrize("weights", [[1, 2], [1, 1, 2, 0, -1]])
def test_a_profile_is_the_same_alone_and_among_others(longest, weights):
    rng = np.random.default_rng(0)
    offsets = [0, 0, *rng.integers(longest, size=50).cumsum().tolist()]
    events = (
        rng.integers(min(0, *weights), longest, offsets[-1]),
        rng.choice([UNORDERED, 1, 2, 3, LATEST], offsets[-1]) << FLAG_BITS,
        rng.choice(weights, offsets[-1]).astype(np.float32),
    )
    for profile, start, stop in zip(
        profiles_of(*events, offsets), offsets, offsets[1:], strict=False
    ):
        (alone,) = profiles_of(*(column[start:stop] for column in events), [0, stop - start])
        assert as_lists(profile) == as_lists(alone)
